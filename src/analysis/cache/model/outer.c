#include "analysis/cache/model/core.h"
#include "base/memory.h"

#include <stdlib.h>

static void create_cache(struct cache *cache, const struct geometry *geometry, enum level level) {
    cache_init(cache, geometry, level, allocate_aligned(cache_slot_count(geometry, level), sizeof(uint32_t)),
               NULL);
}

static void destroy_cache(struct cache *cache) {
    free(cache->lru_times);
    cache_free(cache);
}

struct outer *outer_create(const struct geometry *geometry, bool has_last) {
    struct outer *outer = allocate_aligned(1, sizeof *outer);
    outer->clock = FIRST_TICK;
    outer->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
    outer->page_bits = (unsigned)__builtin_ctz(geometry->page_size);
    outer->geometry = *geometry;
    if (has_last)
        outer->queues = queues_create(geometry, LEVEL_LL);
    else
        create_cache(&outer->last, geometry, LEVEL_LL);
    return outer;
}

void outer_destroy(struct outer *outer) {
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        queues_free(outer->tlbs[i].lru);
        destroy_cache(&outer->tlbs[i].other);
    }
    destroy_cache(&outer->last);
    queues_free(outer->queues);
    free(outer);
}

void outer_select(struct outer *outer, const struct access_result *marker) {
    outer->first_line = space_number(marker->requester.space) << (REQUEST_ADDRESS_BITS - outer->line_bits);
    outer->tlb = &outer->tlbs[marker->core];
    const struct shape *shape = &outer->geometry.levels[LEVEL_L2TLB];
    if (!shape->size || outer->tlb->lru.tags || outer->tlb->other.tags)
        return;
    if (shape->policy == POLICY_LRU)
        outer->tlb->lru = queues_create(&outer->geometry, LEVEL_L2TLB);
    else
        create_cache(&outer->tlb->other, &outer->geometry, LEVEL_L2TLB);
}

void outer_reserve_ticks(struct outer *outer, size_t ticks) {
    if (outer->clock < UINT32_MAX - ticks)
        return;
    for (size_t i = 0; i < CORE_LIMIT; i++)
        cache_rewind(&outer->tlbs[i].other);
    outer->clock = FIRST_TICK;
}
