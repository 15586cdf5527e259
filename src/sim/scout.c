#include "sim/sortie.h"

#include "base/memory.h"
#include "sim/patterns.h"
#include "sim/probing.h"

#include <stdlib.h>

enum { STAMP_SIZE = 1 + sizeof(uint64_t) };

struct scout {
    struct probing probing;
    struct deputy *deputy;
    const struct geometry *geometry;
    struct machine *machine; /* NULL until its first sortie */
    struct relay script;
    struct encoder encoder;
    struct player player;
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

static void keep_pattern(void *context, const struct page *page, const uint64_t *values,
                         const struct cue *cue) {
    (void)page, (void)values;
    arrput(((struct scout *)context)->sortie->patterns, *cue);
}

static void do_nothing(void *context) {
    (void)context;
}

struct scout *scout_create(struct deputy *deputy, const struct geometry *geometry, bool counts_runs) {
    struct scout *scout = allocate_aligned(1, sizeof *scout);
    scout->deputy = deputy;
    scout->geometry = geometry;
    scout->counts_runs = counts_runs;
    scout->player = (struct player){scout, keep_pattern, do_nothing};
    encoder_init(&scout->encoder, &scout->script, NULL, (struct extent){0});
    scout->encoder.player = &scout->player;
    return scout;
}

void scout_destroy(struct scout *scout) {
    if (scout->machine)
        machine_destroy(scout->machine);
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
    scout->strand = (struct strand){.space = loan->thread.space, .thread = loan->thread.number};
    machine_begin_stretch(scout->machine, &scout->strand, sortie->guarded_for);
    scout->probing.probes.tap.runs_to_limit = sortie->guarded_for; /* the interpreter leaves no marks */
    scout->left_in_window = sortie->window;
    deputy_borrow(scout->deputy, loan);
}

static void add_passage(struct scout *scout, struct passage passage) {
    struct sortie *sortie = scout->sortie;
    passage.outcome_end = sortie->outcome_count + (uint32_t)machine_outcome_count(scout->machine);
    passage.mark_end = (uint32_t)arrlenu(sortie->marks);
    passage.stay_end = (uint32_t)arrlenu(sortie->stays);
    arrput(sortie->passages, passage);
}

static void take_turn(struct scout *scout, struct tap_view start) {
    struct sortie *sortie = scout->sortie;
    struct probing *probing = &scout->probing;
    uint32_t first_tick = scout->machine->clock + 1;
    uint64_t limit = sortie->guarded_for ? sortie->steady_turn : scout->left_in_window;
    arrsetcap(sortie->marks, arrlenu(sortie->marks) + LOG_PIECE_LIMIT / STAMP_SIZE);
    probing->probes.next_mark = sortie->marks + arrlenu(sortie->marks);
    const struct memtick_batch *batch =
        deputy_read(scout->deputy, probing_begin_turn(probing, &scout->strand, limit, UINT64_MAX));
    uint64_t duration = probing_end_turn(probing, batch);
    if (!sortie->guarded_for)
        stbds_header(sortie->marks)->length = (size_t)(probing->probes.next_mark - sortie->marks);
    add_passage(scout, (struct passage){start, batch->end_tsc, duration, probing->work, first_tick});
    if (duration < limit && !sortie->guarded_for) {
        scout->left_in_window -= duration;
    } else { /* as recent_replay_window needs, and other threads' turns */
        recent_forget_all(&scout->machine->recent);
        scout->left_in_window = sortie->window;
    }
}

static void take_event(struct scout *scout, const struct memtick_event *event) {
    add_passage(scout, (struct passage){.end_tsc = event->tsc,
                                        .is_event = true,
                                        event->kind,
                                        keep_values(&scout->sortie->values, event),
                                        event->value_count});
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
    enum deputy_place place;
    struct tap_view view;
    set_out(scout, sortie);
    while (place = deputy_peek(scout->deputy, &view),
           !sortie->has_failed && !sortie->is_called_off && place < DEPUTY_AT_END) {
        const struct memtick_event *event = NULL;
        if (place == DEPUTY_AT_CODE)
            take_turn(scout, view);
        else if ((event = deputy_read(scout->deputy, NULL)->event))
            take_event(scout, event);
    }
    machine_flush(scout->machine);
    sortie->has_failed |= !machine_end_stretch(scout->machine, &sortie->ending) || place != DEPUTY_AT_END;
    hand_over_runs(scout);
}
