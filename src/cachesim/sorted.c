/*
 * While a core `is_sorted`, its data side has no keys and its ranks mean nothing. The order of use is the
 * order of each set's tags: the newest first, but the oldest first in a TLB with one wide set.
 */
#include "cachesim/core.h"

#include <string.h>

static uint32_t way_for_age(const struct cache *cache, bool is_oldest_first, uint32_t newer_count) {
    return is_oldest_first ? cache->ways - 1 - newer_count : newer_count;
}

static void sort_sets(struct cache *cache, bool is_oldest_first) {
    for (size_t set = 0; set < cache->sets; set++) {
        uint64_t *tags = cache->tags + set * cache->stride, before[VICTIM_LIMIT];
        const uint32_t *ranks = cache->ranks + set * cache->stride;
        uint32_t empty_count = 0;
        memcpy(before, tags, cache->ways * sizeof *tags);
        for (uint32_t way = 0; way < cache->ways; way++) {
            uint32_t newer_count = ranks[way] ? 0 : empty_count++;
            for (uint32_t other = 0; other < cache->ways; other++)
                newer_count += ranks[other] > ranks[way];
            tags[way_for_age(cache, is_oldest_first, newer_count)] = before[way];
        }
    }
}

static void rank_sets(struct cache *cache, bool is_oldest_first) {
    for (uint32_t set = 0; set < cache->sets; set++) {
        for (uint32_t age = 0; age < cache->ways; age++) {
            size_t slot = (size_t)set * cache->stride + way_for_age(cache, is_oldest_first, age);
            cache->ranks[slot] = cache->tags[slot] == EMPTY_TAG ? 0 : cache->ways - age;
        }
    }
}

void core_sort(struct core *core) {
    struct side *side = &core->sides[SIDE_DATA];
    for (uint32_t i = 0; i < core->machine->recent.count; i++)
        recent_take_back(&core->machine->recent, i);
    core_part_ranks(core);
    sort_sets(&side->cache, false);
    sort_sets(&side->tlb, side->has_one_wide_set);
    core->is_sorted = true;
}

void core_unsort(struct core *core) {
    struct side *side = &core->sides[SIDE_DATA];
    rank_sets(&side->cache, false);
    rank_sets(&side->tlb, side->has_one_wide_set);
    guess_pages_afresh(side);
    core->is_sorted = false;
}

void sorted_remove(struct cache *cache, uint32_t slot) {
    uint32_t last = slot - slot % cache->stride + cache->ways - 1;
    memmove(cache->tags + slot, cache->tags + slot + 1, (last - slot) * sizeof *cache->tags);
    cache->tags[last] = EMPTY_TAG;
}
