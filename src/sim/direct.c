#include "sim/direct.h"

#include "base/memory.h"
#include "cachesim/core.h"
#include "sim/patterns.h"
#include "sim/simulation.h"

#include <stdlib.h>

enum {
    BATCH_WEIGHT = 2, /* a batch loses about this much more here than a direct instruction gains */
    CREDIT_LIMIT = 1 << 23,
    SHORTEST_PAUSE = 1 << 23,
    LONGEST_PAUSE = 1 << 29,
};

static void run_draft(struct encoder *encoder, struct draft *draft) {
    struct direct *direct = draft->context;
    struct strand strand = *direct->strand;
    size_t first = draft->stretch.first, count = encoder->page->request_count - first;
    strand.requests = encoder->page->requests + first;
    strand.sites = encoder->page->sites + first;
    machine_run(direct->probes.machine, &strand, count, count);
}

static void take_steps(struct tap *tap, const struct memtick_batch *batch) {
    struct direct *direct = (struct direct *)tap;
    struct encoder *encoder = &direct->simulation->encoder;
    struct draft draft = {batch,
                          {direct->strand->space, (uint32_t)encoder->page->request_count},
                          .finish_part = run_draft,
                          .context = direct};
    put_steps(encoder, &draft);
    run_draft(encoder, &draft);
    work_add(&direct->work, &draft.stretch.work);
    direct->repeats += draft.repeats;
    direct->steps += batch->step_count;
    tap->instruction_limit -= draft.repeats < tap->instruction_limit ? draft.repeats : tap->instruction_limit;
}

struct direct *direct_create(struct simulation *simulation) {
    const struct simulation_options *options = &simulation->options;
    struct machine *machine = simulation->runner.interleavers[0].machine;
    if (options->only_batches || options->order != ORDER_PARALLEL || options->geometry_count > 1 ||
        options->wants_timeline || options->extent.skip || options->extent.warm_up || options->extent.limit ||
        !machine_takes_probes(machine))
        return NULL;
    struct direct *direct = allocate(1, sizeof *direct);
    probes_init(&direct->probes, machine, !options->skips_work_by_code);
    direct->probes.tap.take_steps = take_steps;
    direct->simulation = simulation;
    direct->pause = SHORTEST_PAUSE;
    return direct;
}

void direct_destroy(struct direct *direct) {
    free(direct);
}

static void turn_on(struct direct *direct) {
    struct simulation *simulation = direct->simulation;
    encoder_play_here(&simulation->encoder, &simulation->runner.player);
    machine_feed(direct->probes.machine, simulation->reuse);
    simulation->runner.feeds_reuse = direct->is_on = direct->has_met_contention = true;
    direct->credit = 0;
}

static void turn_off(struct direct *direct) {
    direct->simulation->runner.feeds_reuse = direct->is_on = false;
    machine_feed(direct->probes.machine, NULL);
    encoder_play_here(&direct->simulation->encoder, NULL);
    direct->pause_left = direct->pause;
    direct->pause *= direct->pause < LONGEST_PAUSE ? 2 : 1;
}

void direct_weigh_batch(struct direct *direct, uint64_t instructions) {
    if (direct->is_on) {
        direct->credit -= BATCH_WEIGHT * (int64_t)instructions;
        if (direct->credit < -CREDIT_LIMIT)
            turn_off(direct);
    } else if (direct->pause_left > instructions) {
        direct->pause_left -= instructions;
    } else if (reuse_has_settled(direct->simulation->reuse)) {
        turn_on(direct);
    }
}

void direct_note_contention(struct direct *direct) {
    if (!direct->is_on)
        return;
    direct->has_met_contention = true;
    if (!direct->is_alone)
        direct->probes.tap.instruction_limit = 0;
}

static void add_credit(struct direct *direct, uint64_t instructions) {
    direct->credit += (int64_t)instructions;
    if (direct->credit > CREDIT_LIMIT) {
        direct->credit = CREDIT_LIMIT;
        direct->pause = SHORTEST_PAUSE;
    }
}

uint64_t direct_take_turn(struct direct *direct, struct memtick_reader *reader, struct turn *turn) {
    struct simulation *simulation = direct->simulation;
    struct probes *probes = &direct->probes;
    direct->strand =
        interleaver_make_way(simulation->runner.interleavers, turn->thread, turn->space, (double)turn->clock);
    machine_advance_reuse(probes->machine, turn->clock);
    uint64_t left_in_window = reuse_window_end(simulation->reuse) - turn->clock;
    probes->tap.instruction_limit =
        left_in_window < turn->instruction_limit ? left_in_window : turn->instruction_limit;
    probes->tap.tsc_limit = turn->tsc_limit;
    probes->core = machine_enter(probes->machine, direct->strand);
    probes->accesses = probes->element_reads = probes->element_writes = direct->repeats = direct->steps = 0;
    direct->is_alone = turn->is_alone;
    direct->work = (struct work){0};

    const struct memtick_batch *batch = tap_read(reader, turn->thread, &probes->tap);
    work_add(&direct->work, &(struct work){batch->instruction_count,
                                           probes->accesses % (1 << READ_COUNT_BITS) + probes->element_reads,
                                           (probes->accesses >> READ_COUNT_BITS) + probes->element_writes});
    runner_add_work(&simulation->runner, turn->thread, &direct->work);
    turn->clock += (batch->instruction_count ?: direct->steps) + direct->repeats;
    add_credit(direct, batch->instruction_count);
    return batch->end_tsc;
}
