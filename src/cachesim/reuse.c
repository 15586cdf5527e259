#include "cachesim/reuse.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    SAMPLING_BITS_LIMIT = 6,
    EXACT_REQUESTS = 1 << 18, /* each doubling past this halves the lines that are followed */
    FIRST_WINDOW_BITS = 12,
    SCAN_LENGTH = 32,
};

struct reuse *reuse_create(uint32_t line_size, bool exact) {
    struct reuse *reuse = allocate(1, sizeof *reuse);
    reuse->line_bits = (unsigned)__builtin_ctz(line_size);
    reuse->exact = exact;
    reuse->window_bits = FIRST_WINDOW_BITS;
    return reuse;
}

void reuse_destroy(struct reuse *reuse) {
    lru_stack_free(&reuse->stack);
    free(reuse);
}

/* Picks evenly within each run of lines, which keeps arrays' sizes right, and at random between runs. */
static inline bool is_followed(uint32_t line, unsigned sampling_bits) {
    uint32_t turn = (line >> SAMPLING_BITS_LIMIT) * 0x9e3779b1U;
    turn = (turn ^ turn >> 15) * 0x85ebca6bU >> (32 - SAMPLING_BITS_LIMIT);
    return ((line + turn) & ((1U << sampling_bits) - 1)) == 0;
}

static bool is_still_followed(uint64_t line, const void *context) {
    return is_followed((uint32_t)line, ((const struct reuse *)context)->sampling_bits);
}

static unsigned highest_bit(uint64_t number) {
    return 63 - (unsigned)__builtin_clzll(number);
}

static void merge_windows(struct reuse *reuse) {
    for (size_t window = 0; window < WINDOW_LIMIT / 2; window++) {
        for (size_t bit = 1; bit < 64; bit++)
            reuse->arrivals[window][bit - 1] =
                reuse->arrivals[2 * window][bit] + reuse->arrivals[2 * window + 1][bit];
        reuse->arrivals[window][63] = 0;
    }
    memset(reuse->arrivals[WINDOW_LIMIT / 2], 0, sizeof reuse->arrivals / 2);
    reuse->window_bits++;
}

static void touch(struct reuse *reuse, uint64_t line, uint64_t time) {
    uint64_t weight = UINT64_C(1) << reuse->sampling_bits, window = time >> reuse->window_bits, depth;
    struct lru_entry *entry = lru_stack_touch(&reuse->stack, line, &depth);
    uint64_t change = depth == NEVER_TOUCHED ? UINT64_MAX : window ^ entry->note >> reuse->window_bits;
    if (depth == NEVER_TOUCHED)
        reuse->first_touches += weight;
    else if (depth)
        reuse->distances[highest_bit(depth * weight)] += weight;
    if (change)
        reuse->arrivals[window][highest_bit(change)] += weight;
    entry->note = time;
}

/* A bit for each data request to a followed line. Written so that the compiler uses vectors. */
static inline uint32_t scan(const request *requests, uint32_t count, unsigned shift, unsigned sampling_bits) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t is_data = ((uint32_t)requests[i] & 3U << REQUEST_KIND_SHIFT) != 0;
        found |= (is_data & is_followed((uint32_t)(requests[i] >> shift), sampling_bits)) << i;
    }
    return found;
}

__attribute__((target_clones("avx2", "default"))) static void
touch_followed(struct reuse *reuse, uint64_t origin, uint64_t time, const request *requests, size_t count) {
    unsigned shift = REQUEST_ADDRESS_SHIFT + reuse->line_bits, bits = reuse->sampling_bits;
    for (size_t start = 0; start < count; start += SCAN_LENGTH) {
        uint32_t found = count - start >= SCAN_LENGTH
                             ? scan(requests + start, SCAN_LENGTH, shift, bits)
                             : scan(requests + start, (uint32_t)(count - start), shift, bits);
        for (; found; found &= found - 1)
            touch(reuse, origin + (requests[start + (size_t)__builtin_ctz(found)] >> shift), time);
    }
}

void reuse_add(struct reuse *reuse, uint32_t space, uint64_t time, const request *requests, size_t count) {
    while (time >> reuse->window_bits >= WINDOW_LIMIT)
        merge_windows(reuse);
    reuse->window_count = (time >> reuse->window_bits) + 1;
    if (!reuse->exact && reuse->sampling_bits < SAMPLING_BITS_LIMIT &&
        reuse->requests >> reuse->sampling_bits >= EXACT_REQUESTS) {
        reuse->sampling_bits++;
        lru_stack_filter(&reuse->stack, is_still_followed, reuse);
    }
    reuse->requests += count;
    touch_followed(reuse, (uint64_t)space << (REQUEST_ADDRESS_BITS - reuse->line_bits), time, requests,
                   count);
}

void reuse_restart(struct reuse *reuse) {
    reuse->first_touches = 0;
    memset(reuse->distances, 0, sizeof reuse->distances);
}

unsigned reuse_resolution_bits(const struct reuse *reuse) {
    return reuse->sampling_bits ? reuse->sampling_bits + 3 : 0;
}

uint64_t reuse_misses(const struct reuse *reuse, unsigned bits) {
    uint64_t misses = reuse->first_touches;
    for (unsigned bucket = bits; bucket < DISTANCE_BUCKETS; bucket++)
        misses += reuse->distances[bucket];
    return misses;
}

uint64_t reuse_working_set(const struct reuse *reuse, size_t window) {
    uint64_t lines = 0;
    for (size_t bit = 0; bit < 64; bit++)
        lines += reuse->arrivals[window][bit];
    return lines;
}
