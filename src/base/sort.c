#include "base/sort.h"

#include "base/memory.h"

#include <stdlib.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

static void distribute(const uint64_t *from, uint64_t *to, size_t count, unsigned shift) {
    size_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i] >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i] >> shift) % DIGITS]++] = from[i];
}

size_t sort_distinct(uint64_t *values, size_t count) {
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= values[i] ^ values[0];

    uint64_t *spare = reallocate(NULL, count, sizeof *spare);
    uint64_t *sorted = values;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        uint64_t *to = sorted == values ? spare : values;
        distribute(sorted, to, count, shift);
        sorted = to;
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
    }

    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || sorted[i] != values[kept - 1])
            values[kept++] = sorted[i];
    free(spare);
    return kept;
}
