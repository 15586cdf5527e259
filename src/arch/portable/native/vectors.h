/* Instructions that only some of an architecture's processors have, and that make simulation faster. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WIDE_VECTORS            /* marks a function that may be called only if has_wide_vectors() */
#define CLONED_FOR_WIDE_VECTORS /* these two mark one that is built both with and without */
#define CLONED_FOR_BIT_COUNTS
#define PROBE_CALL /* the convention by which generated code calls the simulator */

/* The simulation is fused with the decoder only where this is true, so it needs a JIT too. */
static inline bool has_wide_vectors(void) {
    return false;
}

typedef uint32_t eight_numbers __attribute__((vector_size(32)));

static inline void split_words(const uint64_t words[8], eight_numbers *low, eight_numbers *high) {
    for (unsigned i = 0; i < 8; i++) {
        (*low)[i] = (uint32_t)words[i];
        (*high)[i] = (uint32_t)(words[i] >> 32);
    }
}

static inline uint8_t sign_bits(const eight_numbers *numbers) {
    unsigned bits = 0;
    for (unsigned i = 0; i < 8; i++)
        bits |= (*numbers)[i] >> 31 << i;
    return (uint8_t)bits;
}
