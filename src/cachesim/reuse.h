/*
 * Reuse distances and the working set of the data accesses, whatever the caches.
 *
 * Unless it is asked to be exact, it follows fewer lines as a run grows: in the end, one of each 64 in a row.
 * Every access to a followed line is seen, and counts and distances are scaled up (spatial sampling).
 */
#pragma once

#include "cachesim/lru_stack.h"
#include "cachesim/request.h"

enum { DISTANCE_BUCKETS = 48, WINDOW_LIMIT = 256, FIRST_WINDOW_BITS = 12 };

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

/* Forgets the counts so far, but not which lines were touched. */
void reuse_restart(struct reuse *reuse);

/* Below 2^N lines, too few are followed to tell distances apart. */
unsigned reuse_resolution_bits(const struct reuse *reuse);

/* Of a fully associative LRU cache of 2^bits lines. */
uint64_t reuse_misses(const struct reuse *reuse, unsigned bits);

/* How many lines were touched in the window. */
uint64_t reuse_working_set(const struct reuse *reuse, size_t window);
