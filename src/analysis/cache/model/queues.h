/*
 * An LRU cache in a third of the room of a `struct cache`, for levels that are bound by the real machine's
 * caches. Each set is a queue with the newest tag first, and so needs no LRU times. A tag's high bits are a
 * short number, given out when they are first met. So it cannot tell which line it evicts.
 */
#pragma once

#include "analysis/cache/model/cache.h"
#include "base/int_map.h"

enum { PLAIN_TAG_BITS = 5, RECENT_NUMBERS = 256 };

/* By a tag's high bits. Each lies above the plain bits. */
struct tag_numbers {
    struct int_map all;
    struct int_slot recent[RECENT_NUMBERS];
};

/* It never changes, so a loop can keep a copy in registers. */
struct queues {
    uint32_t *tags; /* NULL if they are not in use */
    struct tag_numbers *numbers;
    uint32_t sets, ways, stride;
    bool has_even_sets; /* 2^N */
};

struct queues queues_create(const struct geometry *geometry, enum level level);
void queues_free(struct queues queues);

/* Looks the number up, and caches it as a recent one. */
void recall_number(struct tag_numbers *numbers, uint64_t high_bits);

/* For the commonest shapes, whose loops have code of their own. */
static inline bool queues_are_like(const struct queues *queues, uint32_t stride) {
    return queues->has_even_sets && queues->stride == stride;
}

static inline struct queues queues_like(const struct queues *queues, uint32_t stride) {
    return (struct queues){queues->tags, queues->numbers, queues->sets, queues->ways, stride, true};
}

static inline uint32_t *queue_of(struct queues queues, uint64_t line) {
    return queues.tags +
           (queues.has_even_sets ? line & (queues.sets - 1) : line % queues.sets) * queues.stride;
}

static inline uint64_t long_tag(struct queues queues, uint64_t line) {
    return queues.has_even_sets ? line >> __builtin_ctz(queues.sets) : line / queues.sets;
}

static inline uint32_t short_tag(struct tag_numbers *numbers, uint64_t tag) {
    uint64_t high_bits = tag >> PLAIN_TAG_BITS;
    const struct int_slot *recent = &numbers->recent[high_bits % RECENT_NUMBERS];
    if (__builtin_expect(recent->key != high_bits, 0))
        recall_number(numbers, high_bits);
    return (uint32_t)(recent->value + tag % (1 << PLAIN_TAG_BITS));
}

/* Returns the tag's position, or the stride if it is absent. An evicted tag may still be found in the
 * padding. */
static inline uint32_t place_in_queue(const uint32_t *queue, uint32_t stride, uint32_t tag) {
    if (stride == WAY_GROUP)
        return (uint32_t)__builtin_ctz(match_32(queue, tag) | 1U << WAY_GROUP);
    uint32_t place = stride;
    for (uint32_t end = stride; end; end -= WAY_GROUP) {
        uint32_t start = end - WAY_GROUP;
        unsigned matches = match_32(queue + start, tag);
        place = matches ? start + (uint32_t)__builtin_ctz(matches) : place;
    }
    return place;
}

typedef int32_t tag_group __attribute__((vector_size(WAY_GROUP * sizeof(int32_t)), aligned(4), may_alias));

/* Returns the tag's place before. Nothing branches on that, and no store's address waits for it. */
static inline __attribute__((always_inline)) uint32_t move_to_front(uint32_t *queue, uint32_t stride,
                                                                    uint32_t tag) {
    static const _Alignas(64) int32_t ramp[2 * WAY_GROUP + 1] = {[WAY_GROUP + 1 ... 2 * WAY_GROUP] = -1};
    uint32_t place = place_in_queue(queue, stride, tag);
    tag_group before = (tag_group){0} + (int32_t)tag, places = {0, 1, 2, 3, 4, 5, 6, 7};
    for (uint32_t start = 0; start < stride; start += WAY_GROUP, places += WAY_GROUP) {
        tag_group *group = (tag_group *)(queue + start);
        tag_group stays = places > (int32_t)place;
        if (stride == WAY_GROUP) /* a load is the sooner done */
            stays = *(const tag_group *)(ramp + WAY_GROUP - place);
        tag_group moved = __builtin_shufflevector(before, *group, 7, 8, 9, 10, 11, 12, 13, 14);
        before = *group;
        *group = (before & stays) | (moved & ~stays);
    }
    return place;
}

static inline __attribute__((always_inline)) bool queues_hit(struct queues queues, uint64_t line) {
    uint32_t tag = short_tag(queues.numbers, long_tag(queues, line));
    return move_to_front(queue_of(queues, line), queues.stride, tag) < queues.ways;
}

/* Returns the line's position, or one beyond the ways if it is absent. The level itself may be absent. */
static inline uint32_t place_of_line(const struct queues *queues, uint64_t line) {
    if (!queues->tags)
        return queues->ways;
    return place_in_queue(queue_of(*queues, line), queues->stride,
                          short_tag(queues->numbers, long_tag(*queues, line)));
}

static inline bool queues_hold(const struct queues *queues, uint64_t line) {
    return place_of_line(queues, line) < queues->ways;
}

/* Returns whether the line was there. It stores whole groups, which the next look-up can load at once. */
static inline bool queues_remove(const struct queues *queues, uint64_t line) {
    uint32_t place = place_of_line(queues, line);
    if (place >= queues->ways)
        return false;
    uint32_t *queue = queue_of(*queues, line);
    tag_group places = {0, 1, 2, 3, 4, 5, 6, 7};
    for (uint32_t start = 0; start < queues->stride; start += WAY_GROUP, places += WAY_GROUP) {
        tag_group *group = (tag_group *)(queue + start), stays = places < (int32_t)place;
        tag_group after = start + WAY_GROUP < queues->stride ? group[1] : (tag_group){EMPTY_TAG};
        tag_group moved = __builtin_shufflevector(*group, after, 1, 2, 3, 4, 5, 6, 7, 8);
        *group = (*group & stays) | (moved & ~stays & (places < (int32_t)queues->ways - 1));
    }
    return true;
}
