/* Small arithmetic that needs no C library. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t lesser(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

static inline uint64_t greater(uint64_t one, uint64_t other) {
    return one > other ? one : other;
}

/* Binary search. `holds`, an expression in `index`, is true of the first so many indices below `count` and
 * false of the rest. Gives that number. */
#define PARTITION_POINT(index, count, holds)                        \
    ({                                                              \
        size_t low_ = 0;                                            \
        for (size_t high_ = (count); low_ < high_;) {               \
            size_t index = (low_ + high_) / 2; /* NOLINT: a name */ \
            if (holds)                                              \
                low_ = (index) + 1;                                 \
            else                                                    \
                high_ = index;                                      \
        }                                                           \
        low_;                                                       \
    })
