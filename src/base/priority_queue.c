#include "base/priority_queue.h"

#include "base/memory.h"

#include <stdbool.h>

static bool precedes(const struct queue_entry *one, const struct queue_entry *other) {
    return one->tsc != other->tsc ? one->tsc < other->tsc : one->tiebreak < other->tiebreak;
}

void priority_queue_add(struct priority_queue *priority_queue, struct queue_entry entry) {
    if (priority_queue->count == priority_queue->capacity) {
        priority_queue->capacity = 2 * priority_queue->capacity + 16;
        priority_queue->items =
            reallocate(priority_queue->items, priority_queue->capacity, sizeof *priority_queue->items);
    }
    size_t at = priority_queue->count++;
    for (; at > 0 && precedes(&entry, &priority_queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        priority_queue->items[at] = priority_queue->items[(at - 1) / 2];
    priority_queue->items[at] = entry;
}

static inline __attribute__((always_inline)) void sink_from_top(struct priority_queue *priority_queue,
                                                                struct queue_entry entry) {
    struct queue_entry *items = priority_queue->items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < priority_queue->count; at = child) {
        child += child + 1 < priority_queue->count && precedes(&items[child + 1], &items[child]);
        if (!precedes(&items[child], &entry))
            break;
        items[at] = items[child];
    }
    items[at] = entry;
}

void priority_queue_remove_first(struct priority_queue *priority_queue) {
    priority_queue->count--;
    sink_from_top(priority_queue, priority_queue->items[priority_queue->count]);
}

void priority_queue_postpone_first(struct priority_queue *priority_queue, uint64_t tsc) {
    sink_from_top(priority_queue, (struct queue_entry){tsc, priority_queue->items[0].tiebreak,
                                                       priority_queue->items[0].subject});
}
