#include "analysis/cache/model/reuse.h"

#include "base/memory.h"
#include "native/vectors.h"

#include <stdlib.h>
#include <string.h>

enum {
    EXACT_REQUESTS = 1 << 18, /* each doubling past this halves the lines that are followed */

    SCAN_LENGTH = 1024,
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

static bool is_still_followed(uint64_t line, const void *context) {
    const struct reuse *reuse = context;
    return IS_FOLLOWED((uint32_t)(line << reuse->line_bits), reuse->line_bits, reuse->sampling_bits);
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

uint32_t reuse_touch(struct reuse *reuse, uint32_t space, uint64_t address) {
    uint64_t line =
        ((uint64_t)space << (REQUEST_ADDRESS_BITS - reuse->line_bits)) + (address >> reuse->line_bits);
    uint64_t time = reuse->time;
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
    return (uint32_t)(entry - reuse->stack.entries);
}

static bool is_followed(const struct reuse *reuse, request what) {
    return request_kind(what) != REQUEST_FETCH &&
           IS_FOLLOWED((uint32_t)what, reuse->line_bits, reuse->sampling_bits);
}

/* Sets a bit in `found` for each followed request. Returns how many requests it has looked at. */
WIDE_VECTORS static size_t scan_in_eights(const struct reuse *reuse, const request *requests, size_t count,
                                          uint64_t *found) {
    unsigned line_bits = reuse->line_bits, sampling_bits = reuse->sampling_bits;
    size_t start = 0;
#pragma GCC unroll 4
    for (; start + 8 <= count; start += 8) {
        eight_numbers low, high;
        split_words(requests + start, &low, &high);
        eight_numbers followed =
            (eight_numbers)(IS_FOLLOWED(low, line_bits, sampling_bits) &
                            ((high & REQUEST_KIND_MASK >> 32) != REQUEST_KIND_MASK >> 32));
        ((uint8_t *)found)[start / 8] = sign_bits(&followed);
    }
    return start;
}

static void touch_followed(struct reuse *reuse, uint32_t space, const request *requests, size_t count) {
    uint64_t found[SCAN_LENGTH / 64] = {0};
    size_t scanned = has_wide_vectors() ? scan_in_eights(reuse, requests, count, found) : 0;
    for (size_t i = scanned; i < count; i++)
        found[i / 64] |= (uint64_t)is_followed(reuse, requests[i]) << i % 64;

    for (size_t word = 0; word * 64 < count; word++)
        for (uint64_t bits = found[word]; bits; bits &= bits - 1)
            reuse_touch(reuse, space, request_address(requests[word * 64 + (size_t)__builtin_ctzll(bits)]));
}

bool reuse_advance(struct reuse *reuse, uint64_t time) {
    if (time <= reuse->time && reuse->window_count)
        return false;
    bool is_new_window = (time ^ reuse->time) >> reuse->window_bits;
    reuse->time = time;
    while (time >> reuse->window_bits >= WINDOW_LIMIT)
        merge_windows(reuse);
    reuse->window_count = (time >> reuse->window_bits) + 1;
    return is_new_window;
}

void reuse_add(struct reuse *reuse, uint32_t space, uint64_t time, const request *requests, size_t count) {
    reuse_advance(reuse, time);
    if (!reuse->exact && reuse->sampling_bits < SAMPLING_BITS_LIMIT &&
        reuse->requests >> reuse->sampling_bits >= EXACT_REQUESTS) {
        reuse->sampling_bits++;
        lru_stack_filter(&reuse->stack, is_still_followed, reuse);
    }
    reuse->requests += count;
    for (size_t start = 0; start < count; start += SCAN_LENGTH)
        touch_followed(reuse, space, requests + start,
                       count - start < SCAN_LENGTH ? count - start : SCAN_LENGTH);
}

void reuse_restart(struct reuse *reuse) {
    reuse->first_touches = 0;
    memset(reuse->distances, 0, sizeof reuse->distances);
}

unsigned reuse_resolution_bits(const struct reuse *reuse) {
    return reuse->sampling_bits ? reuse->sampling_bits + BLURRED_BITS : 0;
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
