/*
 * The outer levels' look-ups. Which outcomes need one cannot be predicted, so they are listed first, and the
 * last level's sets are fetched meanwhile. This file is built twice: for any x86-64, and for AVX2.
 */
#include "cachesim/core.h"

#ifdef FOR_AVX2
#define SETTLE settle_avx2
#else
#define SETTLE settle_plain
#endif

enum { STRETCH = 256, OUTCOMES_AHEAD = 128 };

/* Of outcomes in a row, with no remark between them. */
struct lists {
    size_t tlb_count, last_count;
    struct outcome *for_tlb[STRETCH], *for_last[STRETCH];
};

INLINE bool hits(struct cache *cache, uint64_t tag, uint32_t clock) {
    uint32_t set = cache_set(cache, tag), slot = cache_find(cache, set, tag);
    if (unlikely(slot == NO_SLOT))
        cache->tags[cache_place(cache, set, clock)] = tag;
    else
        cache_touch(cache, slot, clock);
    return slot != NO_SLOT;
}

static void list_outcomes(struct outcome *outcome, const struct outcome *end, struct lists *lists) {
    size_t tlb_count = 0, last_count = 0;
    for (; outcome < end; outcome++) {
        lists->for_tlb[tlb_count] = lists->for_last[last_count] = outcome;
        tlb_count += (outcome->missed & (1 << LEVEL_ITLB | 1 << LEVEL_DTLB)) != 0;
        last_count += (outcome->flags & OUTCOME_LEAVES_CORE) != 0;
    }
    lists->tlb_count = tlb_count;
    lists->last_count = last_count;
}

static void visit_tlb(struct outer *outer, const struct lists *lists) {
    struct cache tlb = *outer->tlb;
    uint64_t first_page = outer->first_line >> (outer->page_bits - outer->line_bits);
    unsigned page_bits = outer->page_bits;
    uint32_t clock = outer->clock;
    for (size_t i = 0; tlb.tags && i < lists->tlb_count; i++) {
        if (!hits(&tlb, first_page + (request_address(lists->for_tlb[i]->part) >> page_bits), ++clock)) {
            lists->for_tlb[i]->missed |= 1 << LEVEL_L2TLB;
            outer->tlb_misses++;
        }
    }
}

static void fetch_sets(const struct outer *outer, const struct lists *lists) {
    const struct cache *last = &outer->last;
    for (size_t i = 0; i < lists->last_count; i++) {
        uint32_t set = cache_set(last, real_line_of(lists->for_last[i], outer->first_line));
        __builtin_prefetch(last->tags + set);
        __builtin_prefetch(last->tags + set + last->stride - 1);
        __builtin_prefetch(last->ranks + set);
    }
}

static void visit_last(struct outer *outer, const struct lists *lists) {
    struct cache last = outer->last;
    uint32_t clock = outer->clock;
    for (size_t i = 0; i < lists->last_count; i++) {
        struct outcome *outcome = lists->for_last[i];
        if (!hits(&last, real_line_of(outcome, outer->first_line), ++clock)) {
            outcome->missed |= 1 << LEVEL_LL;
            outer->last_misses[outcome->flags & OUTCOME_UNTOUCHED ? CAUSE_COLD : CAUSE_CAPACITY]++;
        }
    }
}

static void heed(struct machine *machine, const struct outcome *remark) {
    if (remark->remark == REMARK_STRAND)
        outer_heed(machine->outer, remark);
    else if (remark->remark == REMARK_SPACE_END)
        directory_forget(&machine->lower.directory, space_number(remark->strand.space));
}

void SETTLE(struct machine *machine, struct outcome *outcomes, size_t count) {
    struct outer *outer = machine->outer;
    struct core *lent = outer->lent_core;
    outer_wind(outer, count);
    if (lent && machine->lower.clock > UINT32_MAX - TICKS_PER_RUN) {
        cache_rewind(&lent->second);
        machine->lower.clock = FIRST_TICK;
    }
    for (struct outcome *next = outcomes, *end = outcomes + count; next < end;) {
        if (next->remark) {
            heed(machine, next++);
            continue;
        }
        struct outcome *first = next;
        struct lists lists;
        for (const struct outcome *limit = end - first > STRETCH ? first + STRETCH : end;
             next < limit && !next->remark; next++)
            __builtin_prefetch(next + OUTCOMES_AHEAD, 1);
        if (lent)
            machine->descend(lent, outer->first_line, first, next);
        list_outcomes(first, next, &lists);
        fetch_sets(outer, &lists);
        visit_tlb(outer, &lists);
        if (lists.last_count)
            visit_last(outer, &lists);
        outer->clock += (uint32_t)(next - first);
    }
}
