/* The outer levels' look-ups. This file is built twice: for any x86-64, and for AVX2. */
#include "cachesim/outer.h"

#ifdef FOR_AVX2
#define SETTLE settle_avx2
#else
#define SETTLE settle_plain
#endif

/* The last level's sets are seldom in the real machine's cache. */
enum { OUTCOMES_AHEAD = 16 };

static inline bool hits(struct cache *cache, uint64_t tag, uint32_t clock) {
    uint32_t set = cache_set(cache, tag), slot = cache_find(cache, set, tag);
    if (slot != NO_SLOT)
        cache_touch(cache, slot, clock);
    else
        cache->tags[cache_place(cache, set, clock)] = tag;
    return slot != NO_SLOT;
}

static inline uint64_t virtual_line(const struct outer *outer, const struct outcome *outcome) {
    return outer->first_line + (request_address(outcome->part) >> outer->line_bits);
}

static inline void prefetch_set(const struct outer *outer, const struct outcome *outcome) {
    const struct cache *last = &outer->last;
    uint32_t set = outcome->flags & OUTCOME_LEAVES_CORE ? cache_set(last, virtual_line(outer, outcome)) : 0;
    __builtin_prefetch(last->tags + set);
    __builtin_prefetch(last->tags + set + last->stride - 1);
    __builtin_prefetch(last->ranks + set);
}

static inline void settle_one(struct outer *outer, struct outcome *outcome) {
    uint64_t line = virtual_line(outer, outcome);
    uint32_t clock = ++outer->clock;
    if (outcome->missed & (1 << LEVEL_ITLB | 1 << LEVEL_DTLB) && outer->tlb->tags &&
        !hits(outer->tlb, line >> (outer->page_bits - outer->line_bits), clock)) {
        outcome->missed |= 1 << LEVEL_L2TLB;
        outer->tlb_misses++;
    }
    if (outcome->flags & OUTCOME_LEAVES_CORE &&
        !hits(&outer->last, outcome->flags & OUTCOME_RELOCATED ? outer->real_line : line, clock)) {
        outcome->missed |= 1 << LEVEL_LL;
        outer->last_misses[outcome->flags & OUTCOME_UNTOUCHED ? CAUSE_COLD : CAUSE_CAPACITY]++;
    }
}

void SETTLE(struct outer *outer, struct outcome *outcomes, size_t count) {
    outer_wind(outer, count);
    for (size_t i = 0; i < count; i++) {
        struct outcome *outcome = &outcomes[i];
        if (outcome->remark) {
            outer_heed(outer, outcome);
        } else if (outcome->missed & ~(1 << LEVEL_L1I | 1 << LEVEL_L1D) || outcome->flags) {
            settle_one(outer, outcome);
        }
        if (i + OUTCOMES_AHEAD < count)
            prefetch_set(outer, outcome + OUTCOMES_AHEAD);
    }
}
