/* Finds the parts of a payload of the delta codec, for both ways of unpacking it. */
#pragma once

#include "base/scanner.h"
#include "trace/codec/delta.h"

#include <string.h>

struct parts {
    struct scanner runs;
    const uint8_t *word_map, *byte_maps, *literals;
};

/* Always inlined, so that it gets the caller's instructions. */
__attribute__((always_inline)) static inline size_t count_marks(const uint8_t *map, size_t size) {
    size_t count = 0, at = 0;
    for (uint64_t marks; at + sizeof marks <= size; at += sizeof marks) {
        memcpy(&marks, map + at, sizeof marks);
        count += (size_t)__builtin_popcountll(marks);
    }
    for (; at < size; at++)
        count += (size_t)__builtin_popcount(map[at]);
    return count;
}

__attribute__((always_inline)) static inline bool find_parts(struct scanner in, size_t size,
                                                             struct parts *parts) {
    uint32_t runs_size;
    const uint8_t *head = scan_bytes(&in, sizeof runs_size);
    if (!head)
        return false;
    memcpy(&runs_size, head, sizeof runs_size);
    const uint8_t *runs = scan_bytes(&in, runs_size);
    parts->word_map = scan_bytes(&in, (size + 63) / 64);
    if (in.has_failed)
        return false;
    parts->runs = scanner_over(runs, runs_size);
    size_t maps_size = (count_marks(parts->word_map, (size + 63) / 64) + 3) / 4 * 4;
    parts->byte_maps = scan_bytes(&in, maps_size);
    parts->literals = in.at;
    return !in.has_failed && count_marks(parts->byte_maps, maps_size) == scan_remaining(&in);
}

struct run {
    size_t distance, end;
};

/* The word map follows the runs, so a fourth byte can always be read. */
static inline bool next_run(struct scanner *runs, size_t at, size_t size, struct run *run) {
    if (scan_remaining(runs) < 3)
        return false;
    uint32_t word;
    memcpy(&word, runs->at, sizeof word);
    uint32_t is_long = word >> 16 & 1;
    *run = (struct run){(uint16_t)word, at + (word >> 17 & (0x7f | -is_long))};
    return run->distance >= DELTA_WINDOW && run->distance <= at && run->end + DELTA_WINDOW <= size &&
           scan_bytes(runs, 3 + is_long);
}
