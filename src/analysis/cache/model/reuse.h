/*
 * Reuse distances and the working set of the data accesses, whatever the caches.
 *
 * Unless it is asked to be exact, it follows fewer lines as a run grows: in the end, one of each 64 in a row.
 * Every access to a followed line is seen, and counts and distances are scaled up (spatial sampling).
 */
#pragma once

#include "analysis/cache/model/lru_stack.h"
#include "analysis/cache/model/request.h"

/* Distances below 2^N followed lines are not told apart, unless all lines are followed. */
enum { BLURRED_BITS = 3 };

enum { DISTANCE_BUCKETS = 48, WINDOW_LIMIT = 256, FIRST_WINDOW_BITS = 12, SAMPLING_BITS_LIMIT = 6 };

/* Picks evenly within each run of 64 lines, which keeps arrays' sizes right, and at random between runs.
 * `word` is the low half of an address or a request, or a vector of them. A change to the bits that it looks
 * at would change the estimates for stored traces. */
#define TURN_BITS(line_bits) (~0x3c0000U & UINT32_MAX << ((line_bits) + SAMPLING_BITS_LIMIT))
#define TURN_FACTOR 0x9e3779b1U
#define TURN_OF(word, line_bits) (((word)&TURN_BITS(line_bits)) * TURN_FACTOR >> (32 - SAMPLING_BITS_LIMIT))
#define IS_FOLLOWED(word, line_bits, sampling_bits) \
    (((((word) >> (line_bits)) + TURN_OF(word, line_bits)) & ((1U << (sampling_bits)) - 1)) == 0)

struct reuse {
    struct lru_stack stack;
    unsigned line_bits;
    bool exact;
    unsigned sampling_bits; /* one line in 2^N is followed */
    uint64_t requests;
    uint64_t first_touches;
    uint64_t distances[DISTANCE_BUCKETS]; /* bucket N is from 2^N lines to just under twice that */
    unsigned window_bits;                 /* a window lasts 2^N units of the caller's time */
    size_t window_count;
    uint64_t time;
    /* Lines' first touches in each window, by the highest bit in which their previous window's number
     * differs. That tells which of them remain first touches when windows are merged in pairs. */
    uint64_t arrivals[WINDOW_LIMIT][64];
};

struct reuse *reuse_create(uint32_t line_size, bool exact);
void reuse_destroy(struct reuse *reuse);

/* A time that goes back counts as the latest so far. */
void reuse_add(struct reuse *reuse, uint32_t space, uint64_t time, const request *requests, size_t count);

/* The parts of reuse_add, for once the same lines will be followed to the end. The first returns whether a
 * new window has begun. The second is for a followed line, and returns its number in the stack. */
bool reuse_advance(struct reuse *reuse, uint64_t time);
uint32_t reuse_touch(struct reuse *reuse, uint32_t space, uint64_t address);

static inline bool reuse_is_stable(const struct reuse *reuse) {
    return reuse->sampling_bits == SAMPLING_BITS_LIMIT;
}

static inline uint64_t reuse_window_end(const struct reuse *reuse) {
    return ((reuse->time >> reuse->window_bits) + 1) << reuse->window_bits;
}

/* Forgets the counts so far, but not which lines were touched. */
void reuse_restart(struct reuse *reuse);

/* Below 2^N lines, too few are followed to tell distances apart. */
unsigned reuse_resolution_bits(const struct reuse *reuse);

/* Of a fully associative LRU cache of 2^bits lines. */
uint64_t reuse_misses(const struct reuse *reuse, unsigned bits);

/* How many lines were touched in the window. */
uint64_t reuse_working_set(const struct reuse *reuse, size_t window);
