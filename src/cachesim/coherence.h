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

/* Whether an access would be a coherence miss, or start a watch. It changes nothing. */
bool coherence_would_contend(const struct machine *machine, const struct core *core, uint64_t line,
                             line_state state, bool writes);

/* For inclusive caches, when they evict a line. The first returns whether it was there. */
bool remove_from_first_level(struct core *core, uint64_t line);
void remove_from_all_cores(struct machine *machine, uint64_t line);
