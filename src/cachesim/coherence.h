/* MESI between the cores' private caches, for lines that more than one core has used. */
#pragma once

#include "cachesim/core.h"

/* The core missed the line in all its private caches. Returns why, judged by the bytes in `mask`. */
enum cause coherence_acquire(struct machine *machine, struct core *core, uint64_t line, line_state *state,
                             uint64_t mask, bool for_writing);

/* Removes the other cores' copies. `was_hit` tells whether the writer had the line already. */
void coherence_write(struct machine *machine, struct core *core, uint64_t line, struct shared_line *shared,
                     uint64_t mask, bool was_hit);

/* Without the directory's hearing of it. */
INLINE bool may_write(const struct core *core, const struct shared_line *shared) {
    return shared->owner == core->number && shared->last_writer == core->number;
}

/* A request has had a coherence miss on the line, or has removed another core's copy. */
INLINE void note_transfer(struct contention_alarm *alarm, const struct core *core, struct shared_line *shared,
                          uint32_t site) {
    /* Cores' times are not in order, and may differ either way. */
    uint32_t interval = (uint32_t)alarm->time - shared->taken_at + CONTENTION_INTERVAL;
    if (shared->last_taker != core->number && shared->last_taker != NO_CORE &&
        interval < 2 * CONTENTION_INTERVAL) {
        alarm->is_raised = true;
        alarm->site = site;
        if (alarm->limit)
            *alarm->limit = 0;
    }
    shared->last_taker = core->number;
    shared->taken_at = (uint32_t)alarm->time;
}

/* For inclusive caches, when they evict a line. The first returns whether it was there. */
bool remove_from_first_level(struct core *core, uint64_t line);
void remove_from_all_cores(struct machine *machine, uint64_t line);
