#include "base/memory.h"
#include "cachesim/core.h"

#include <stdlib.h>

static void create_cache(struct cache *cache, const struct geometry *geometry, enum level level) {
    if (geometry->levels[level].size)
        cache_init(cache, geometry, level,
                   allocate_aligned(cache_slot_count(geometry, level), sizeof(uint32_t)), NULL);
}

static void destroy_cache(struct cache *cache) {
    free(cache->ranks);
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
        destroy_cache(&outer->tlbs[i]);
        free(outer->all_tlb_guesses[i]);
    }
    destroy_cache(&outer->last);
    queues_free(outer->queues);
    free(outer);
}

void outer_heed(struct outer *outer, const struct outcome *remark) {
    outer->first_line = space_number(remark->strand.space) << (REQUEST_ADDRESS_BITS - outer->line_bits);
    outer->tlb = &outer->tlbs[remark->core];
    if (!outer->all_tlb_guesses[remark->core]) {
        create_cache(outer->tlb, &outer->geometry, LEVEL_L2TLB);
        outer->all_tlb_guesses[remark->core] = allocate(TLB_GUESSES, sizeof(uint32_t));
    }
    outer->tlb_guesses = outer->all_tlb_guesses[remark->core];
}

void outer_wind(struct outer *outer, size_t ticks) {
    if (outer->clock < UINT32_MAX - ticks)
        return;
    for (size_t i = 0; i < CORE_LIMIT; i++)
        cache_rewind(&outer->tlbs[i]);
    outer->clock = FIRST_TICK;
}
