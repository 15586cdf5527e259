/* The counter that stamps are taken from. Without an engine nothing is stamped, and no time is in the future.
 */
#pragma once

#include <stdint.h>

static inline uint64_t read_clock_unordered(void) {
    return INT64_MAX;
}
