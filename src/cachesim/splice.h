/*
 * Dividing one core's run in time. A second machine takes a later stretch, starting with empty first levels.
 * Under LRU, whatever hits there truly hits. Once a set has filled, whatever misses in it truly misses. That
 * leaves each set's first few misses in doubt, and the true machine judges those when it gets there.
 *
 * Both machines take probes, and only ever had one core: see struct lower. Built for AVX2 alone.
 */
#pragma once

#include "cachesim/core.h"

/* How the first levels stood at the end of such a stretch. */
struct ending {
    uint32_t clock;
    uint64_t tags[HINTED_SLOT_LIMIT]; /* by the slots of the core's arrays */
    uint32_t ranks[HINTED_SLOT_LIMIT];
};

static inline bool machine_can_splice(const struct machine *machine) {
    return machine->lends_lower;
}

/* For the second machine, which it leaves empty again. False if the stretch was too long for the clock. */
bool machine_end_stretch(struct machine *machine, struct ending *ending);

/* The rest is for the true machine, after machine_enter. It runs nothing else from beginning to end. */
struct splice {
    struct core *core;
    uint32_t clock;
    uint16_t doubts[HINTED_SLOT_LIMIT]; /* by a set's first slot: how many more of its misses may be hits */
};

/* The second machine knows nothing of shared mappings, so its outcomes hold only if this is false. */
bool touches_shared_mapping(struct core *core, const struct outcome *outcomes, size_t count);

void splice_begin(struct splice *splice, struct core *core);

/* `sites` translates the second machine's. */
void splice_outcomes(struct splice *splice, const struct outcome *outcomes, size_t count,
                     const uint32_t *sites);

void splice_end(const struct splice *splice, const struct ending *ending);
