/* Spells a batch out as single accesses with their times, as far as the merge allows at each turn. */
#pragma once

#include "memtick/batches.h"

/* Gives what memtick_interpolate does, for one index after another, without dividing. */
struct pace {
    uint64_t tsc, fraction;
    uint64_t quotient, remainder, count;
};

struct expansion {
    const struct memtick_batch *batch; /* NULL once it has been spelt out */
    const struct memtick_step *step;
    const uint64_t *addresses; /* the step's */
    uint32_t site, instruction;
    uint64_t element;
    struct pace pace;
    uint64_t tsc; /* of the latest access, or of the next one if it had to wait */
};

/* False, with nothing started, if the options keep none of the batch. */
bool expansion_start(struct expansion *expansion, const struct memtick_batch *batch,
                     const struct memtick_options *options);

/* Gives the accesses up to and including the time `until`, if they fit in `capacity`, which is 2 or more. */
size_t expansion_next(struct expansion *expansion, const struct memtick_options *options, uint64_t until,
                      struct memtick_access *accesses, size_t capacity);
