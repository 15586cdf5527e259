/* A priority queue: earliest time first, then lowest tiebreak. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct queue_entry {
    uint64_t tsc, tiebreak;
    void *subject;
};

struct priority_queue {
    struct queue_entry *items; /* a binary heap */
    size_t count, capacity;
};

void priority_queue_add(struct priority_queue *priority_queue, struct queue_entry entry);
void priority_queue_remove_first(struct priority_queue *priority_queue);
void priority_queue_postpone_first(struct priority_queue *priority_queue, uint64_t tsc);

/* The time of the first or the second item, or UINT64_MAX. */
static inline uint64_t priority_queue_first_tsc(const struct priority_queue *priority_queue) {
    return priority_queue->count ? priority_queue->items[0].tsc : UINT64_MAX;
}

static inline uint64_t priority_queue_second_tsc(const struct priority_queue *priority_queue) {
    uint64_t left = priority_queue->count > 1 ? priority_queue->items[1].tsc : UINT64_MAX;
    uint64_t right = priority_queue->count > 2 ? priority_queue->items[2].tsc : UINT64_MAX;
    return left < right ? left : right;
}
