/*
 * What the analysis of a run tells the scheduler about each thread.
 *
 * A position counts a thread's instructions, reads, writes and events. Those given here lie between steps.
 */
#pragma once

#include <stb_ds.h>
#include <stdbool.h>
#include <stdint.h>

enum constraint_kind {
    CONSTRAINT_WAIT,   /* until `thread` has reached the position `value` */
    CONSTRAINT_UPDATE, /* the same, for a word that it then overwrites: that may be a race, and no hand-over
                        */
    CONSTRAINT_LOCK,   /* take the lock with the number `value` */
    CONSTRAINT_UNLOCK, /* release it */
    CONSTRAINT_DELAY,  /* by `value` ticks, if another thread is computing */
};

/* It holds before the step or event at its position. */
struct constraint {
    uint64_t position, value;
    uint32_t thread;
    enum constraint_kind kind;
};

static inline bool is_wait(const struct constraint *constraint) {
    return constraint->kind == CONSTRAINT_WAIT || constraint->kind == CONSTRAINT_UPDATE;
}

/* Returns whether the first now stands for both. */
static inline bool merge_waits(struct constraint *kept, const struct constraint *other) {
    if (!is_wait(other) || kept->kind != other->kind || kept->position != other->position ||
        kept->thread != other->thread)
        return false;
    kept->value = other->value > kept->value ? other->value : kept->value;
    return true;
}

/* Whole rounds of a wait loop. The first step is the one that polls. */
struct spin {
    uint64_t from, to;
};

/* A place between two batches, at which generated code can be stopped. */
struct checkpoint {
    uint64_t position, instructions;
};

/* The arrays are stb_ds's, in order of position. */
struct plan {
    struct constraint *constraints;
    struct spin *spins;
    struct checkpoint *checkpoints;
    uint64_t end; /* nothing more will be added before this position; UINT64_MAX once the thread has ended */
    bool is_idle; /* there, it waits for something that has not been analysed yet */
};

static inline void plan_free(struct plan *plan) {
    arrfree(plan->constraints);
    arrfree(plan->spins);
    arrfree(plan->checkpoints);
}
