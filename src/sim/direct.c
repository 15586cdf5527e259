#include "sim/direct.h"

#include "base/memory.h"
#include "sim/simulation.h"

#include <stdlib.h>

enum {
    BATCH_WEIGHT = 2, /* a batch loses about this much more here than a direct instruction gains */
    CREDIT_LIMIT = 1 << 23,
    SHORTEST_PAUSE = 1 << 23,
    LONGEST_PAUSE = 1 << 29,
    STEADY_TURN = 1 << 14,
};

struct direct *direct_create(struct simulation *simulation) {
    const struct simulation_options *options = &simulation->options;
    struct machine *machine = simulation->runner.interleavers[0].machine;
    if (options->only_batches || options->order != ORDER_PARALLEL || options->geometry_count > 1 ||
        options->wants_timeline || options->extent.skip || options->extent.warm_up || options->extent.limit ||
        !machine_takes_probes(machine))
        return NULL;
    struct direct *direct = allocate(1, sizeof *direct);
    probing_init(&direct->probing, machine, &simulation->encoder, !options->skips_work_by_code);
    scouts_init(&direct->scouts, options->spare_cores, options->geometries, !options->skips_work_by_code);
    direct->simulation = simulation;
    direct->pause = SHORTEST_PAUSE;
    direct->steady_turn = STEADY_TURN;
    return direct;
}

void direct_destroy(struct direct *direct) {
    if (!direct)
        return;
    scouts_free(&direct->scouts);
    probes_free(&direct->probing.probes);
    if (direct->understudy) {
        void *page = direct->understudy->observer.context;
        machine_destroy(direct->understudy);
        free(page);
    }
    free(direct);
}

static void turn_on(struct direct *direct) {
    struct simulation *simulation = direct->simulation;
    encoder_play_here(&simulation->encoder, &simulation->runner.player);
    machine_feed(direct->probing.probes.machine, simulation->reuse);
    simulation->runner.feeds_reuse = direct->is_on = direct->has_met_contention = true;
    direct->credit = 0;
}

static void turn_off(struct direct *direct) {
    direct->simulation->runner.feeds_reuse = direct->is_on = false;
    machine_feed(direct->probing.probes.machine, NULL);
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

void direct_note_contention(struct direct *direct, bool is_fresh) {
    if (!direct->is_on || (direct->turn_kind == TURN_STEADY && !is_fresh))
        return;
    direct->has_met_contention = true;
    if (direct->turn_kind != TURN_ALONE)
        direct->probing.probes.tap.instruction_limit = 0;
}

void direct_add_credit(struct direct *direct, uint64_t instructions) {
    direct->credit += (int64_t)instructions;
    if (direct->credit > CREDIT_LIMIT) {
        direct->credit = CREDIT_LIMIT;
        direct->pause = SHORTEST_PAUSE;
    }
}

uint64_t direct_take_turn(struct direct *direct, struct memtick_reader *reader, struct turn *turn) {
    struct simulation *simulation = direct->simulation;
    uint32_t thread = turn->strand->thread;
    machine_advance_reuse(direct->probing.probes.machine, turn->clock);
    uint64_t left_in_window = reuse_window_end(simulation->reuse) - turn->clock;
    bool ends_with_window = turn->kind != TURN_STEADY && left_in_window < turn->instruction_limit;
    uint64_t limit = ends_with_window ? left_in_window : turn->instruction_limit;
    direct->turn_kind = turn->kind;
    const struct memtick_batch *batch =
        tap_read(reader, thread, probing_begin_turn(&direct->probing, turn->strand, limit, turn->tsc_limit));
    direct->turn_kind = TURN_AMONG_OTHERS;
    turn->clock += probing_end_turn(&direct->probing, batch);
    runner_add_work(&simulation->runner, thread, &direct->probing.work);
    direct_add_credit(direct, batch->instruction_count);
    return batch->end_tsc;
}
