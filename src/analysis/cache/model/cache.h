/*
 * One set-associative array of tags, for a cache or a TLB.
 *
 * Each way has an LRU time, and the victim is found from the LRU times. Under LRU, tree-PLRU and RRIP a hit
 * only stores the clock as its way's LRU time, which lets most hits bypass this code: see core.h.
 */
#pragma once

#include "analysis/cache/model/geometry.h"
#include "analysis/cache/model/lru_stack.h"
#include "native/ways.h"

#define NO_SLOT UINT32_MAX
#define EMPTY_TAG 0

/* Above every LRU time that cache_rewind leaves. */
enum { FIRST_TICK = WAY_LIMIT + 1 };

struct cache {
    uint64_t *tags;      /* NULL if the level is absent */
    uint32_t *lru_times; /* lent by the owner */
    uint32_t sets, ways, stride;
    enum policy policy;
    bool inclusive, owns_tags;
    struct lru_stack *shadow; /* the same lookups without sets, to tell conflicts from capacity; or NULL */
};

size_t cache_slot_count(const struct geometry *geometry, enum level level);

/* `lru_times` are cache_slot_count zeros. So are `tags`, unless that is NULL. */
void cache_init(struct cache *cache, const struct geometry *geometry, enum level level, uint32_t *lru_times,
                uint64_t *tags);
void cache_free(struct cache *cache);

/* Makes the LRU times small without changing their order, so that the clock can start again at FIRST_TICK. */
void cache_rewind(struct cache *cache);

void cache_remove(struct cache *cache, uint32_t slot);

/* True if a fully associative LRU cache of this size would hit. Call it for every lookup. */
bool cache_shadow_hits(struct cache *cache, uint64_t tag);

/* The policies that cache_touch and cache_place do not handle inline. */
void cache_touch_by_policy(struct cache *cache, uint32_t slot, uint32_t clock);
uint32_t cache_place_by_policy(struct cache *cache, uint32_t set, uint32_t clock);

/* The first slot of the tag's set. */
static inline uint32_t cache_set(const struct cache *cache, uint64_t tag) {
    uint32_t sets = cache->sets;
    return (uint32_t)(sets & (sets - 1) ? tag % sets : tag & (sets - 1)) * cache->stride;
}

/* These two are for a set of one group or two. */
static inline unsigned match_set(const uint64_t *tags, uint32_t stride, uint64_t wanted) {
    return stride == WAY_GROUP ? match_64(tags, wanted) : match_two_groups(tags, wanted);
}

static inline __attribute__((always_inline)) unsigned lowest_of_set(const uint32_t *lru_times,
                                                                    uint32_t stride) {
    return stride == WAY_GROUP ? lowest_of_group(lru_times) : lowest_of_two_groups(lru_times);
}

/* These two scan 64 ways between branches, since where a match lies cannot be predicted. */
static inline uint32_t cache_find(const struct cache *cache, uint32_t set, uint64_t tag) {
    if (cache->stride <= 2 * WAY_GROUP) {
        unsigned matches = match_set(cache->tags + set, cache->stride, tag);
        return matches ? set + (uint32_t)__builtin_ctz(matches) : NO_SLOT;
    }
    for (uint32_t start = set, end = set + cache->stride; start < end; start += 64) {
        uint64_t matches = 0;
        for (uint32_t i = 0; i < 64 && start + i < end; i += WAY_GROUP)
            matches |= (uint64_t)match_64(cache->tags + start + i, tag) << i;
        if (matches)
            return start + (uint32_t)__builtin_ctzll(matches);
    }
    return NO_SLOT;
}

/* The level may be absent. */
static inline uint32_t slot_of(const struct cache *cache, uint64_t tag) {
    return cache->tags ? cache_find(cache, cache_set(cache, tag), tag) : NO_SLOT;
}

static inline __attribute__((always_inline)) uint32_t cache_lowest(const struct cache *cache, uint32_t set) {
    const uint32_t *lru_times = cache->lru_times;
    if (cache->stride <= 2 * WAY_GROUP)
        return set + (uint32_t)__builtin_ctz(lowest_of_set(lru_times + set, cache->stride));
    uint32_t lowest = lowest_lru_time(lru_times + set, cache->stride);
    for (uint32_t start = set, end = set + cache->stride;; start += 64) {
        uint64_t matches = 0;
        for (uint32_t i = 0; i < 64 && start + i < end; i += WAY_GROUP)
            matches |= (uint64_t)match_32(lru_times + start + i, lowest) << i;
        if (matches)
            return start + (uint32_t)__builtin_ctzll(matches);
    }
}

static inline void cache_touch(struct cache *cache, uint32_t slot, uint32_t clock) {
    if (__builtin_expect(cache->policy == POLICY_LRU, 1))
        cache->lru_times[slot] = clock;
    else
        cache_touch_by_policy(cache, slot, clock);
}

/* Chooses the slot for a new tag and sets its LRU time. The caller deals with the old tag, and stores the
 * new. */
static inline uint32_t cache_place(struct cache *cache, uint32_t set, uint32_t clock) {
    if (__builtin_expect(cache->policy != POLICY_LRU, 0))
        return cache_place_by_policy(cache, set, clock);
    uint32_t slot = cache_lowest(cache, set);
    cache->lru_times[slot] = clock;
    return slot;
}
