/*
 * Dividing one core's run in time. A second machine takes a later slice, starting with empty first levels.
 * Under LRU, whatever hits there truly hits. Once a set has filled, whatever misses in it truly misses. That
 * leaves each set's first few misses in doubt, and the true machine judges those when it gets there.
 *
 * The true machine has only ever had one core.
 * Both machines take probes, and put off their second levels. Built only for wide vectors.
 */
#pragma once

#include "analysis/cache/model/core.h"

/* How the first levels stood at the end of such a slice. */
struct ending {
    uint32_t clock;
    uint64_t tags[HINTED_SLOT_LIMIT]; /* by the slots of the core's arrays */
    uint32_t lru_times[HINTED_SLOT_LIMIT];
};

/* Its observer needs only `exchange_page`, and its results are not completed. */
struct machine *machine_for_slices(const struct geometry *geometry, struct machine_observer observer);

/* Leaves it empty again. False if the slice was too long for the clock, or if the machine has never run
 * anything. */
bool machine_end_slice(struct machine *machine, struct ending *ending);

/* The rest is for the true machine, which runs nothing else on the core from beginning to end. A line lies
 * in the same way there as on the second machine, from its first use on. */
struct splice {
    struct core *core;
    uint32_t clock;
    uint32_t open_tlb_sets;             /* of the data side, that still have doubts */
    uint16_t doubts[HINTED_SLOT_LIMIT]; /* by a set's first slot: how many more of its misses may be hits */
};

/* Whether these results, if they come next on the core that machine_enter gave, tell all that would happen
 * there. They do not if one is in a shared mapping, which the second machine did not know of. */
bool results_hold(struct core *core, const struct access_result *results, size_t count);

void splice_begin(struct splice *splice, struct core *core);

/* After machine_enter. `sites` translates the second machine's. */
void splice_results(struct splice *splice, const struct access_result *results, size_t count,
                    const uint32_t *sites);

/* With the ending of as much as has been spliced. */
void splice_end(const struct splice *splice, const struct ending *ending);
