/*
 * What an LRU time means under each policy:
 *
 *   LRU, PLRU  the time of the last use. A node of PLRU's tree points away from the half that was used last,
 *              so the tree can be worked out from the times
 *   FIFO       the time of the fill
 *   LFU        the number of uses
 *   BIT_PLRU   1 if used since the set's bits were last cleared
 *   RRIP       3 less the re-reference prediction; anything higher counts as 3
 */
#include "analysis/cache/model/cache.h"

#include "base/memory.h"

#include <stdlib.h>

enum { RRIP_NEAREST = 3, RRIP_INSERTED = 1 };

#define PADDING_LRU_TIME UINT32_MAX

static uint32_t padded(uint32_t ways) {
    return (ways + WAY_GROUP - 1) / WAY_GROUP * WAY_GROUP;
}

size_t cache_slot_count(const struct geometry *geometry, enum level level) {
    uint32_t ways = geometry->levels[level].ways;
    return geometry_capacity(geometry, level) / ways * padded(ways);
}

void cache_init(struct cache *cache, const struct geometry *geometry, enum level level, uint32_t *lru_times,
                uint64_t *tags) {
    const struct shape *shape = &geometry->levels[level];
    if (!shape->size)
        return;
    *cache = (struct cache){
        .tags = tags ?: allocate_aligned(cache_slot_count(geometry, level), sizeof *cache->tags),
        .lru_times = lru_times,
        .sets = (uint32_t)(geometry_capacity(geometry, level) / shape->ways),
        .ways = shape->ways,
        .stride = padded(shape->ways),
        .policy = shape->policy,
        .inclusive = shape->inclusive,
        .owns_tags = !tags,
        .shadow = geometry->classify_conflicts && !is_tlb(level) ? allocate(1, sizeof *cache->shadow) : NULL,
    };
    for (uint32_t way = cache->ways; way < cache->stride; way++)
        for (size_t set = 0; set < cache->sets; set++)
            lru_times[set * cache->stride + way] = PADDING_LRU_TIME;
}

void cache_free(struct cache *cache) {
    if (cache->shadow)
        lru_stack_free(cache->shadow);
    free(cache->shadow);
    if (cache->owns_tags)
        free(cache->tags);
}

static void rewind_set(uint32_t *lru_times, uint32_t ways) {
    uint32_t places[WAY_LIMIT];
    for (uint32_t way = 0; way < ways; way++) {
        places[way] = lru_times[way] != 0;
        for (uint32_t other = 0; other < ways; other++)
            places[way] += lru_times[other] && lru_times[other] < lru_times[way];
    }
    for (uint32_t way = 0; way < ways; way++)
        lru_times[way] = places[way];
}

void cache_rewind(struct cache *cache) {
    if (cache->policy == POLICY_LRU || cache->policy == POLICY_PLRU || cache->policy == POLICY_FIFO)
        for (size_t set = 0; set < cache->sets; set++)
            rewind_set(cache->lru_times + set * cache->stride, cache->ways);
}

void cache_remove(struct cache *cache, uint32_t slot) {
    cache->tags[slot] = EMPTY_TAG;
    if (cache->policy != POLICY_PLRU)
        cache->lru_times[slot] = 0;
}

bool cache_shadow_hits(struct cache *cache, uint64_t tag) {
    uint64_t depth;
    lru_stack_touch(cache->shadow, tag, &depth);
    return depth < (uint64_t)cache->sets * cache->ways;
}

static void set_used_bit(struct cache *cache, uint32_t slot) {
    uint32_t *lru_times = cache->lru_times + (slot - slot % cache->stride);
    cache->lru_times[slot] = 1;
    if (lowest_lru_time(lru_times, cache->stride) == 0)
        return;
    for (uint32_t way = 0; way < cache->ways; way++)
        lru_times[way] = 0;
    cache->lru_times[slot] = 1;
}

void cache_touch_by_policy(struct cache *cache, uint32_t slot, uint32_t clock) {
    if (cache->policy == POLICY_LFU)
        cache->lru_times[slot] += cache->lru_times[slot] < PADDING_LRU_TIME - 1;
    else if (cache->policy == POLICY_BIT_PLRU)
        set_used_bit(cache, slot);
    else if (cache->policy != POLICY_FIFO)
        cache->lru_times[slot] = clock;
}

static uint32_t latest(const uint32_t *lru_times, uint32_t count) {
    uint32_t highest = 0;
    for (uint32_t i = 0; i < count; i++)
        highest = lru_times[i] > highest ? lru_times[i] : highest;
    return highest;
}

static uint32_t walk_down_tree(const struct cache *cache, uint32_t first) {
    for (uint32_t count = cache->ways; count > 1;) {
        uint32_t left = count / 2;
        bool rightwards =
            latest(cache->lru_times + first, left) > latest(cache->lru_times + first + left, count - left);
        first += rightwards ? left : 0;
        count = rightwards ? count - left : left;
    }
    return first;
}

static void age_until_distant(uint32_t *lru_times, uint32_t ways) {
    for (uint32_t way = 0; way < ways; way++)
        lru_times[way] = lru_times[way] < RRIP_NEAREST ? lru_times[way] : RRIP_NEAREST;
    uint32_t lowest = lowest_lru_time(lru_times, padded(ways));
    for (uint32_t way = 0; way < ways; way++)
        lru_times[way] -= lowest;
}

static uint32_t choose_victim(struct cache *cache, uint32_t set) {
    uint32_t empty = cache_find(cache, set, EMPTY_TAG);
    if (empty != NO_SLOT && empty - set < cache->ways)
        return empty;
    if (cache->policy == POLICY_PLRU)
        return walk_down_tree(cache, set);
    if (cache->policy == POLICY_RRIP)
        age_until_distant(cache->lru_times + set, cache->ways);
    return cache_lowest(cache, set);
}

uint32_t cache_place_by_policy(struct cache *cache, uint32_t set, uint32_t clock) {
    uint32_t slot = choose_victim(cache, set);
    if (cache->policy == POLICY_BIT_PLRU)
        set_used_bit(cache, slot);
    else if (cache->policy == POLICY_LFU)
        cache->lru_times[slot] = 1;
    else
        cache->lru_times[slot] = cache->policy == POLICY_RRIP ? RRIP_INSERTED : clock;
    return slot;
}
