/* A priority queue: earliest time first, then lowest rank. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct appointment {
    uint64_t tsc, rank;
    void *subject;
};

struct agenda {
    struct appointment *items; /* a binary heap */
    size_t count, capacity;
};

void agenda_add(struct agenda *agenda, struct appointment appointment);
void agenda_remove_first(struct agenda *agenda);
void agenda_postpone_first(struct agenda *agenda, uint64_t tsc);

/* The time of the first or the second item, or UINT64_MAX. */
static inline uint64_t agenda_first_tsc(const struct agenda *agenda) {
    return agenda->count ? agenda->items[0].tsc : UINT64_MAX;
}

static inline uint64_t agenda_second_tsc(const struct agenda *agenda) {
    uint64_t left = agenda->count > 1 ? agenda->items[1].tsc : UINT64_MAX;
    uint64_t right = agenda->count > 2 ? agenda->items[2].tsc : UINT64_MAX;
    return left < right ? left : right;
}
