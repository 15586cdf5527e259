#include "sim/sortie.h"

#include "base/memory.h"
#include "sim/patterns.h"
#include "sim/probing.h"

#include <stdlib.h>

enum { STAMP_SIZE = 1 + sizeof(uint64_t) };

struct scout {
    struct probing probing;
    struct deputy *deputy;
    struct geometry geometry;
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
    scout->geometry = *geometry;
    scout->geometry.levels[LEVEL_LL] = geometry->levels[LEVEL_L1D]; /* it is never reached */
    scout->geometry.levels[LEVEL_LL].inclusive = false;
    scout->counts_runs = counts_runs;
    scout->player = (struct player){scout, keep_pattern, do_nothing};
    encoder_init(&scout->encoder, &scout->script, NULL, (struct extent){0});
    scout->encoder.player = &scout->player;
    return scout;
}

void scout_destroy(struct scout *scout) {
    if (scout->machine)
        machine_destroy(scout->machine);
    encoder_free(&scout->encoder);
    arrfree(scout->glossary.sites);
    arrfree(scout->glossary.patterns);
    free(scout);
}

static void set_out(struct scout *scout, struct sortie *sortie) {
    const struct loan *loan = &sortie->loan;
    scout->sortie = sortie;
    sortie->glossary = &scout->glossary;
    if (!scout->machine) {
        scout->machine =
            machine_create(&scout->geometry, &(struct machine_observer){scout, turn_page, do_nothing});
        probing_init(&scout->probing, scout->machine, &scout->encoder, scout->counts_runs);
        probes_mark_stamps(&scout->probing.probes);
    }
    machine_flush(scout->machine); /* to turn to this sortie's page */
    scout->machine->recent.stays = &sortie->stays;
    scout->strand = (struct strand){.space = loan->thread.space, .thread = loan->thread.number};
    machine_enter(scout->machine, &scout->strand);
    scout->left_in_window = sortie->window;
    deputy_borrow(scout->deputy, loan);
}

static struct passage *add_passage(struct scout *scout) {
    struct sortie *sortie = scout->sortie;
    arrput(sortie->passages, ((struct passage){.outcome_end = sortie->outcome_count +
                                                              (uint32_t)machine_outcome_count(scout->machine),
                                               .mark_end = (uint32_t)arrlenu(sortie->marks),
                                               .pattern_end = (uint32_t)arrlenu(sortie->patterns)}));
    return &arrlast(sortie->passages);
}

static void take_turn(struct scout *scout) {
    struct sortie *sortie = scout->sortie;
    struct probing *probing = &scout->probing;
    uint32_t first_tick = scout->machine->clock + 1;
    arrsetcap(sortie->marks, arrlenu(sortie->marks) + LOG_PIECE_LIMIT / STAMP_SIZE);
    probing->probes.next_mark = sortie->marks + arrlenu(sortie->marks);
    const struct memtick_batch *batch = deputy_read(
        scout->deputy, probing_begin_turn(probing, &scout->strand, scout->left_in_window, UINT64_MAX));
    stbds_header(sortie->marks)->length = (size_t)(probing->probes.next_mark - sortie->marks);
    struct passage *passage = add_passage(scout);
    passage->has_turn = true;
    passage->duration = probing_end_turn(probing, batch);
    passage->work = probing->work;
    passage->first_tick = first_tick;
    passage->end_tsc = batch->end_tsc;
    if (passage->duration < scout->left_in_window) {
        scout->left_in_window -= passage->duration;
    } else { /* as recent_replay_window needs */
        recent_forget_all(&scout->machine->recent);
        scout->left_in_window = sortie->window;
    }
}

static void take_event(struct scout *scout, const struct memtick_event *event) {
    struct sortie *sortie = scout->sortie;
    bool is_after_turn = arrlenu(sortie->passages) && !arrlast(sortie->passages).has_event;
    struct passage *passage = is_after_turn ? &arrlast(sortie->passages) : add_passage(scout);
    passage->has_event = true;
    passage->event_kind = event->kind;
    passage->first_value = keep_values(&sortie->values, event);
    passage->value_count = event->value_count;
    passage->end_tsc = event->tsc;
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
    set_out(scout, sortie);
    while (place = deputy_peek(scout->deputy), !sortie->has_failed && place < DEPUTY_AT_END) {
        const struct memtick_event *event = NULL;
        if (place == DEPUTY_AT_CODE)
            take_turn(scout);
        else if ((event = deputy_read(scout->deputy, NULL)->event))
            take_event(scout, event);
    }
    machine_flush(scout->machine);
    sortie->has_failed |= !machine_end_stretch(scout->machine, &sortie->ending) || place != DEPUTY_AT_END;
    hand_over_runs(scout);
}
