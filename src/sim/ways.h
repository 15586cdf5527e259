/* The direct way has three kinds of generated code. This picks the cheapest, by counts and not by time. */
#pragma once

#include "sim/probes.h"

/* Since the machine began. */
struct tallies {
    uint64_t accesses, outcomes, tlb_misses, keyless_fetches;
    struct bulk_effort bulk;
};

struct ways {
    struct probes by_keys, in_bulk, with_lent_code;
    bool prefers_bulk, may_lend;
    uint64_t tlb_misses_at_turn;
    struct tallies now, before;         /* the second is from the start of this period */
    uint64_t bulk_handicap;             /* what bulk cost beyond its usual, lately, in a period */
    uint32_t lending_pause, pause_left; /* in periods */
    struct probes *current;
};

/* The machine must take probes. The caller sets each tap's `take_steps`. */
void ways_init(struct ways *ways, struct machine *machine, bool counts_runs);
void ways_free(struct ways *ways);

/* Enters the machine, and returns the probes for a turn of the strand. */
struct probes *ways_begin_turn(struct ways *ways, const struct strand *strand);
void ways_end_turn(struct ways *ways, uint64_t accesses);
