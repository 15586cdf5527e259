/*
 * The direct way: the decoder's generated code runs the machine, and no requests are written. It takes one
 * thread at a time, so it serves while only one runs, or while those that do leave each other's lines alone.
 *
 * The decoding thread borrows the machine for it, and gives it back if most of the work goes by batches.
 */
#pragma once

#include "sim/probing.h"
#include "sim/scouts.h"

/* Contention ends any but the first. In the last, only what is fresh counts as contention. */
enum turn_kind { TURN_ALONE, TURN_AMONG_OTHERS, TURN_STEADY };

struct direct {
    struct probing probing;
    struct scouts scouts;
    struct simulation *simulation;
    bool is_on;
    bool has_met_contention;    /* since the caller cleared it */
    int64_t credit;             /* instructions that went directly, less a multiple of those that did not */
    uint64_t pause, pause_left; /* in instructions: how long it stays off */
    /* In instructions: how long turns are once all has been calm for long. They then depend only on the
     * thread's own log, so a scout can tell where they will end. */
    uint64_t steady_turn;
    enum turn_kind turn_kind;   /* of the latest turn, or TURN_AMONG_OTHERS once that is over */
    struct machine *understudy; /* for retelling.c; or NULL */
};

/* NULL if the simulation's options, or the run, rule it out. */
struct direct *direct_create(struct simulation *simulation);
void direct_destroy(struct direct *direct);

/* Tells it of instructions that went by a batch. It may then turn itself on or off. */
void direct_weigh_batch(struct direct *direct, uint64_t instructions);

/* Likewise for those that went directly. */
void direct_add_credit(struct direct *direct, uint64_t instructions);

/* For the machine's observer. */
void direct_note_contention(struct direct *direct, bool is_fresh);

struct turn {
    const struct strand *strand; /* from interleaver_make_way */
    uint64_t clock;
    uint64_t instruction_limit, tsc_limit; /* it ends at the first stamp that reaches either, if not before */
    enum turn_kind kind;
};

/* After tap_peek, while it is on. Moves the turn's clock on, and returns the time that the thread reached. */
uint64_t direct_take_turn(struct direct *direct, struct memtick_reader *reader, struct turn *turn);
