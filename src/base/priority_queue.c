#include "base/priority_queue.h"

#include "base/memory.h"

#include <stdbool.h>

static bool precedes(const struct appointment *one, const struct appointment *other) {
    return one->tsc != other->tsc ? one->tsc < other->tsc : one->rank < other->rank;
}

void agenda_add(struct agenda *agenda, struct appointment appointment) {
    if (agenda->count == agenda->capacity) {
        agenda->capacity = 2 * agenda->capacity + 16;
        agenda->items = reallocate(agenda->items, agenda->capacity, sizeof *agenda->items);
    }
    size_t at = agenda->count++;
    for (; at > 0 && precedes(&appointment, &agenda->items[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->items[at] = agenda->items[(at - 1) / 2];
    agenda->items[at] = appointment;
}

static inline __attribute__((always_inline)) void sink_from_top(struct agenda *agenda,
                                                                struct appointment appointment) {
    struct appointment *items = agenda->items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < agenda->count; at = child) {
        child += child + 1 < agenda->count && precedes(&items[child + 1], &items[child]);
        if (!precedes(&items[child], &appointment))
            break;
        items[at] = items[child];
    }
    items[at] = appointment;
}

void agenda_remove_first(struct agenda *agenda) {
    agenda->count--;
    sink_from_top(agenda, agenda->items[agenda->count]);
}

void agenda_postpone_first(struct agenda *agenda, uint64_t tsc) {
    sink_from_top(agenda, (struct appointment){tsc, agenda->items[0].rank, agenda->items[0].subject});
}
