/* The run against time and address, in a fixed amount of memory: both axes grow coarser as they fill. */
#pragma once

#include "analysis/cache/model/reuse.h"
#include "base/int_map.h"
#include "names/names.h"

enum { HEAT_ROW_LIMIT = 1536, THREAD_ROW_LIMIT = 64, HEAT_SAMPLING_INTERVAL = 61 };

/* Who missed in a row during one window. Blocks come and go, so the windows of a row differ. */
struct heat_owner {
    object_handle object; /* the one with most of the misses, if any has most */
    uint64_t lead;        /* of that object over all others */
};

/* An aligned range of one space's addresses. */
struct heat_row {
    uint64_t key;                    /* the space above the address, shifted down by `row_bits` */
    uint64_t accesses[WINDOW_LIMIT]; /* estimated from one request in HEAT_SAMPLING_INTERVAL */
    uint64_t misses[WINDOW_LIMIT];
    struct heat_owner owners[WINDOW_LIMIT];
};

struct thread_row {
    uint64_t instructions[WINDOW_LIMIT], misses[WINDOW_LIMIT], coherence_misses[WINDOW_LIMIT];
};

/* All zero is an empty one. */
struct timeline {
    unsigned merges, row_bits;
    uint64_t time;
    size_t window;
    size_t until_sample;
    struct heat_row *rows; /* an stb_ds array */
    struct int_map row_numbers;
    struct thread_row threads[THREAD_ROW_LIMIT]; /* by number; 0 has those that do not fit */
    uint64_t heap_bytes[WINDOW_LIMIT];           /* the most in each window */
    uint64_t live_heap_bytes;
};

/* Its windows are those that the working set has at the same time. */
void timeline_advance(struct timeline *timeline, uint64_t time);

void timeline_add_instructions(struct timeline *timeline, uint32_t thread, uint64_t count);
void timeline_add_requests(struct timeline *timeline, uint32_t space, const request *requests, size_t count);
void timeline_add_miss(struct timeline *timeline, uint32_t thread, uint32_t space, uint64_t address,
                       object_handle object, bool is_coherence);
void timeline_set_heap(struct timeline *timeline, uint64_t live_bytes);

/* The address, with its space above it, at which the row begins. */
uint64_t timeline_row_start(const struct timeline *timeline, const struct heat_row *row);

void timeline_free(struct timeline *timeline);
