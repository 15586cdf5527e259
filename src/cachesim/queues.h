/*
 * An LRU cache that is only ever looked up, in a third of the room of a `struct cache`: a last level is
 * bound by the real machine's caches. Each set is a queue with the newest tag first, and so needs no ranks.
 * Tags are short numbers, given out as they are met.
 */
#pragma once

#include "base/int_map.h"
#include "cachesim/cache.h"

struct queues {
    uint32_t *tags;
    uint32_t sets, ways, stride;
    struct int_map numbers; /* by line / sets */
};

typedef uint32_t tag_group __attribute__((vector_size(WAY_GROUP * sizeof(uint32_t)), may_alias));

static inline uint32_t *queue_of(const struct queues *queues, uint64_t line) {
    uint32_t sets = queues->sets;
    return queues->tags + (sets & (sets - 1) ? line % sets : line & (sets - 1)) * queues->stride;
}

static inline uint32_t short_tag(struct queues *queues, uint64_t line) {
    uint32_t sets = queues->sets;
    uint64_t tag = sets & (sets - 1) ? line / sets : line >> __builtin_ctz(sets);
    uint64_t number = int_map_get(&queues->numbers, tag);
    if (__builtin_expect(!number, 0))
        int_map_put(&queues->numbers, tag, number = queues->numbers.count + 1);
    return (uint32_t)number;
}

/* Puts the line first, and returns whether it was there. `stride` is the queues' own, or a constant like it. */
static inline __attribute__((always_inline)) bool queue_hits(struct queues *queues, uint64_t line, uint32_t stride) {
    uint32_t *queue = queue_of(queues, line), tag = short_tag(queues, line), place = queues->ways;
    for (uint32_t end = stride; end; end -= WAY_GROUP) {
        unsigned matches = match_32(queue + end - WAY_GROUP, tag);
        place = matches ? end - WAY_GROUP + (uint32_t)__builtin_ctz(matches) : place;
    }
    uint32_t last_moved = place - (place == queues->ways);
    tag_group before = (tag_group){0} + tag, places = {0, 1, 2, 3, 4, 5, 6, 7};
    for (tag_group *group = (tag_group *)queue; group < (tag_group *)(queue + stride); group++) {
        tag_group moved = __builtin_shufflevector(before, *group, 7, 8, 9, 10, 11, 12, 13, 14);
        tag_group stays = (tag_group)(places > last_moved);
        before = *group;
        *group = (before & stays) | (moved & ~stays);
        places += WAY_GROUP;
    }
    return place != queues->ways;
}
