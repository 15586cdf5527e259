#include "sim/sortie.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "sim/probing.h"

#include <stdlib.h>

enum { STAMP_SIZE = 1 + sizeof(uint64_t) };

struct scout {
    struct probing probing;
    struct deputy *deputy;
    struct cursor *cursor; /* NULL until its first sortie */
    const struct geometry *geometry;
    struct machine *machine; /* NULL until its first sortie */
    struct encoder encoder;
    bool counts_runs;
    struct sortie *sortie;
    struct strand strand;
    uint64_t left_in_window;
    _Alignas(64) struct glossary glossary; /* the true machine's thread writes this */
};

static struct outcome *turn_page(void *context, size_t count) {
    struct sortie *sortie = ((struct scout *)context)->sortie;
    sortie->has_failed |= sortie->outcome_count + count > SORTIE_OUTCOME_LIMIT;
    sortie->outcome_count += sortie->has_failed ? 0 : (uint32_t)count;
    return sortie->outcomes + sortie->outcome_count;
}

static void keep_definition(void *context, const struct path_definition *definition) {
    arrput(((struct scout *)context)->sortie->patterns, *definition);
}

static void run_requests(void *context, const request *requests, const uint32_t *sites, size_t count) {
    struct scout *scout = context;
    scout->strand.requests = requests;
    scout->strand.sites = sites;
    machine_run(scout->machine, &scout->strand, count);
}

struct scout *scout_create(struct deputy *deputy, const struct geometry *geometry, bool counts_runs) {
    struct scout *scout = allocate_aligned(1, sizeof *scout);
    scout->deputy = deputy;
    scout->geometry = geometry;
    scout->counts_runs = counts_runs;
    scout->encoder.client = (struct encoder_client){scout, keep_definition, run_requests};
    return scout;
}

void scout_destroy(struct scout *scout) {
    if (scout->machine)
        machine_destroy(scout->machine);
    cursor_destroy(scout->cursor);
    probes_free(&scout->probing.probes);
    encoder_free(&scout->encoder);
    arrfree(scout->glossary.sites);
    arrfree(scout->glossary.patterns);
    arrfree(scout->glossary.news);
    free(scout);
}

static void set_out(struct scout *scout, struct sortie *sortie) {
    const struct loan *loan = &sortie->loan;
    scout->sortie = sortie;
    sortie->glossary = &scout->glossary;
    if (!scout->machine) {
        scout->machine = machine_for_stretches(scout->geometry, (struct machine_observer){scout, turn_page});
        probing_init(&scout->probing, scout->machine, &scout->encoder, scout->counts_runs);
        probes_mark_stamps(&scout->probing.probes);
    }
    machine_flush(scout->machine); /* to turn to this sortie's page */
    scout->machine->recent.stays = &sortie->stays;
    if (scout->strand.thread != loan->thread.number) {
        cursor_destroy(scout->cursor);
        scout->cursor = cursor_create(scout->deputy, loan);
    }
    scout->strand = (struct strand){.space = loan->thread.space, .thread = loan->thread.number};
    scout->probing.probes.tap.runs_to_limit = false; /* the interpreter leaves no marks */
    scout->left_in_window = sortie->window;
}

static void add_passage(struct scout *scout, struct passage passage) {
    struct sortie *sortie = scout->sortie;
    passage.outcome_end = sortie->outcome_count + (uint32_t)machine_outcome_count(scout->machine);
    passage.mark_end = (uint32_t)arrlenu(sortie->marks);
    arrput(sortie->passages, passage);
}

static void take_turn(struct scout *scout) {
    struct sortie *sortie = scout->sortie;
    struct probing *probing = &scout->probing;
    uint32_t first_tick = scout->machine->clock + 1;
    arrsetcap(sortie->marks, arrlenu(sortie->marks) + LOG_PIECE_LIMIT / STAMP_SIZE);
    probing->probes.next_mark = sortie->marks + arrlenu(sortie->marks);
    struct tap *tap = probing_begin(probing, &scout->strand, scout->left_in_window, UINT64_MAX);
    struct timed_work done = probing_end(probing, cursor_read(scout->cursor, tap));
    stbds_header(sortie->marks)->length = (size_t)(probing->probes.next_mark - sortie->marks);
    add_passage(scout, (struct passage){done, first_tick});
    if (done.duration < scout->left_in_window) {
        scout->left_in_window -= done.duration;
    } else { /* as recent_replay_window needs */
        recent_forget_all(&scout->machine->recent);
        scout->left_in_window = sortie->window;
    }
}

static void read_piece(struct scout *scout, const struct queued_piece *piece) {
    struct sortie *sortie = scout->sortie;
    cursor_start(scout->cursor, piece);
    while (!cursor_is_done(scout->cursor) && !sortie->has_failed && !sortie->is_called_off) {
        struct tap_view view;
        const struct memtick_event *event = NULL;
        if (cursor_peek(scout->cursor, &view))
            take_turn(scout);
        else if ((event = cursor_read(scout->cursor, NULL)->event))
            add_passage(scout, (struct passage){.is_event = true, keep_event(event, &sortie->values)});
    }
    sortie->has_failed |= deputy_met_damage(scout->deputy) || !cursor_is_done(scout->cursor);
}

static void hand_over_runs(const struct scout *scout) {
    for (uint32_t i = 0; scout->counts_runs && i < arrlenu(scout->encoder.patterns); i++) {
        struct pattern *pattern = scout->encoder.patterns[i];
        if (pattern->runs) {
            arrput(scout->sortie->runs, ((struct pattern_runs){i, pattern->runs}));
            pattern->runs = 0;
        }
    }
}

void scout_carry_out(struct scout *scout, struct sortie *sortie) {
    set_out(scout, sortie);
    for (const struct queued_piece *piece = sortie->loan.first; !sortie->has_failed; piece = piece->next) {
        read_piece(scout, piece);
        if (piece == sortie->loan.last)
            break;
    }
    machine_flush(scout->machine);
    sortie->has_failed |= !machine_end_stretch(scout->machine, &sortie->ending);
    hand_over_runs(scout);
}
