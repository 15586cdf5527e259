/* Spells a batch out as single accesses with their times, as far as the merge allows at each turn. */
#pragma once

#include "memtick/batches.h"

struct expansion {
    const struct memtick_batch *batch; /* NULL once it has been spelt out */
    const struct memtick_step *step;
    const uint64_t *addresses; /* the step's */
    uint32_t site, instruction;
    uint64_t element;
    uint64_t index, count; /* of the accesses that share the batch's time */
    uint64_t tsc;          /* of the latest access, or of the next one if it had to wait */
};

void expansion_start(struct expansion *expansion, const struct memtick_batch *batch);

/* Gives the accesses up to and including the time `until`, if they fit in `capacity`, which is 2 or more. */
size_t expansion_next(struct expansion *expansion, const struct memtick_options *options, uint64_t until,
                      struct memtick_access *accesses, size_t capacity);
