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

static void drain(const struct direct *direct) {
    if (direct->ways.current->bulk)
        bulk_drain(direct->ways.current->bulk);
}

static void run_draft(struct encoder *encoder, struct draft *draft) {
    struct direct *direct = draft->context;
    struct strand strand = *direct->strand;
    size_t first = draft->stretch.first, count = encoder->page->request_count - first;
    strand.requests = encoder->page->requests + first;
    strand.sites = encoder->page->sites + first;
    if (direct->ways.current->bulk && encoder->site_count <= QUEUED_SITE_LIMIT) {
        bulk_add(direct->ways.current->bulk, &strand, count);
        return;
    }
    drain(direct);
    machine_run(direct->machine, &strand, count, count);
}

static void take_steps(struct tap *tap, const struct memtick_batch *batch) {
    struct direct *direct = ((struct probes *)tap)->owner;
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
    struct ways *ways = &direct->ways;
    ways_init(ways, machine, !options->skips_work_by_code);
    struct probes *all[] = {&ways->by_keys, &ways->in_bulk, &ways->with_lent_code};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i]->tap.take_steps = take_steps;
        all[i]->owner = direct;
    }
    direct->machine = machine;
    direct->simulation = simulation;
    direct->pause = SHORTEST_PAUSE;
    return direct;
}

void direct_destroy(struct direct *direct) {
    if (direct)
        ways_free(&direct->ways);
    free(direct);
}

static void turn_on(struct direct *direct) {
    struct simulation *simulation = direct->simulation;
    encoder_play_here(&simulation->encoder, &simulation->runner.player);
    machine_feed(direct->machine, simulation->reuse);
    simulation->runner.feeds_reuse = direct->is_on = direct->has_met_contention = true;
    direct->credit = 0;
}

static void turn_off(struct direct *direct) {
    direct->simulation->runner.feeds_reuse = direct->is_on = false;
    machine_take_code_back(direct->machine);
    machine_feed(direct->machine, NULL);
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
        direct->ways.current->tap.instruction_limit = 0;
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
    direct->strand =
        interleaver_make_way(simulation->runner.interleavers, turn->thread, turn->space, (double)turn->clock);
    struct probes *probes = ways_begin_turn(&direct->ways, direct->strand);
    machine_advance_reuse(direct->machine, turn->clock);
    uint64_t left_in_window = reuse_window_end(simulation->reuse) - turn->clock;
    probes->tap.instruction_limit =
        left_in_window < turn->instruction_limit ? left_in_window : turn->instruction_limit;
    probes->tap.tsc_limit = turn->tsc_limit;
    probes->accesses = probes->element_reads = probes->element_writes = direct->repeats = direct->steps = 0;
    direct->is_alone = turn->is_alone;
    direct->work = (struct work){0};

    const struct memtick_batch *batch = tap_read(reader, turn->thread, &probes->tap);
    drain(direct);
    work_add(&direct->work, &(struct work){batch->instruction_count,
                                           probes->accesses % (1 << READ_COUNT_BITS) + probes->element_reads,
                                           (probes->accesses >> READ_COUNT_BITS) + probes->element_writes});
    ways_end_turn(&direct->ways, direct->work.reads + direct->work.writes);
    runner_add_work(&simulation->runner, turn->thread, &direct->work);
    turn->clock += (batch->instruction_count ?: direct->steps) + direct->repeats;
    add_credit(direct, batch->instruction_count);
    return batch->end_tsc;
}
