/*
 * The outer levels' look-ups. Which outcomes need one cannot be predicted, so they are listed first, and the
 * last level's sets are fetched meanwhile. This file is built twice: for any x86-64, and for AVX2.
 */
#include "analysis/cache/model/core.h"

#ifdef FOR_AVX2
#define SETTLE settle_avx2
#else
#define SETTLE settle_plain
#endif

enum { STRETCH = 256, OUTCOMES_PER_LINE = 64 / sizeof(struct outcome), GROUP = 8, SETS_AHEAD = 12 };

/* Of outcomes in a row, with no remark between them. */
struct lists {
    size_t tlb_count, last_count;
    struct outcome *for_tlb[STRETCH], *for_last[STRETCH];
};

/* Whether the fate of any of GROUP outcomes has any of these bits. */
INLINE bool group_has(const struct outcome *group, uint32_t bits) {
#ifdef __AVX2__
    __m256i fates =
        _mm256_unpackhi_epi64(_mm256_unpackhi_epi32(load_vector(group), load_vector(group + 2)),
                              _mm256_unpackhi_epi32(load_vector(group + 4), load_vector(group + 6)));
    return !_mm256_testz_si256(fates, _mm256_set1_epi32((int)bits));
#else
    uint32_t fates = 0;
    for (size_t i = 0; i < GROUP; i++)
        fates |= fate_of(group + i);
    return fates & bits;
#endif
}

/* Returns the first outcome whose fate has any of these bits, or `end`. */
INLINE struct outcome *first_with(struct outcome *outcome, const struct outcome *end, uint32_t bits) {
    while (end - outcome >= GROUP && !group_has(outcome, bits))
        outcome += GROUP;
    while (outcome < end && !(fate_of(outcome) & bits))
        outcome++;
    return outcome;
}

static void list_outcomes(struct outcome *outcome, const struct outcome *end, struct lists *lists) {
    size_t tlb_count = 0, last_count = 0;
    for (outcome = first_with(outcome, end, FATE(TLB_MISSES, 0, OUTCOME_LEAVES_CORE, 0)); outcome < end;
         outcome++) {
        lists->for_tlb[tlb_count] = lists->for_last[last_count] = outcome;
        tlb_count += (outcome->missed & TLB_MISSES) != 0;
        last_count += (outcome->flags & OUTCOME_LEAVES_CORE) != 0;
    }
    lists->tlb_count = tlb_count;
    lists->last_count = last_count;
}

static bool hits(struct cache *cache, uint64_t tag, uint32_t clock) {
    uint32_t set = cache_set(cache, tag), found = cache_find(cache, set, tag);
    if (found == NO_SLOT)
        cache->tags[cache_place(cache, set, clock)] = tag;
    else
        cache_touch(cache, found, clock);
    return found != NO_SLOT;
}

INLINE void look_up_page(struct outer *outer, struct outcome *outcome, struct queues queues) {
    uint64_t page = (outer->first_line >> (outer->page_bits - outer->line_bits)) +
                    (request_address(outcome->part) >> outer->page_bits);
    if (unlikely(
            !(queues.tags ? queues_hit(queues, page) : hits(&outer->tlb->other, page, ++outer->clock)))) {
        outcome->missed |= 1 << LEVEL_L2TLB;
        outer->tlb_misses++;
    }
}

INLINE void look_up_line(struct outer *outer, struct outcome *outcome, struct queues last) {
    if (!queues_hit(last, real_line_of(outcome, outer->first_line))) {
        outcome->missed |= 1 << LEVEL_LL;
        outer->last_misses[outcome->flags & OUTCOME_UNTOUCHED ? CAUSE_COLD : CAUSE_CAPACITY]++;
    }
}

INLINE void visit_tlb(struct outer *outer, const struct lists *lists, struct queues queues) {
    for (size_t i = 0, count = lists->tlb_count; i < count; i++)
        look_up_page(outer, lists->for_tlb[i], queues);
}

INLINE void fetch_sets(const struct outer *outer, const struct lists *lists) {
    for (size_t i = 0; i < SETS_AHEAD && i < lists->last_count; i++)
        __builtin_prefetch(queue_of(outer->queues, real_line_of(lists->for_last[i], outer->first_line)));
}

INLINE void visit_last(struct outer *outer, const struct lists *lists, struct queues last) {
    for (size_t i = 0, count = lists->last_count; i < count; i++) {
        if (i + SETS_AHEAD < count)
            __builtin_prefetch(
                queue_of(last, real_line_of(lists->for_last[i + SETS_AHEAD], outer->first_line)));
        look_up_line(outer, lists->for_last[i], last);
    }
}

static void heed(struct machine *machine, const struct outcome *remark) {
    if (remark->remark == REMARK_STRAND)
        outer_heed(machine->outer, remark);
    else if (remark->remark == REMARK_SPACE_END)
        directory_forget(&machine->lower.directory, remark->strand.space);
}

/* A contended outcome is seldom far from the next remark, so lists would not repay themselves. It is never
 * pending. */
INLINE void settle_alone(struct outer *outer, struct outcome *outcome) {
    if (outcome->missed & TLB_MISSES && outer->geometry.levels[LEVEL_L2TLB].size)
        look_up_page(outer, outcome, outer->tlb->lru);
    if (outcome->flags & OUTCOME_LEAVES_CORE)
        look_up_line(outer, outcome, outer->queues);
}

/* Returns the first outcome that it leaves. */
__attribute__((noinline)) static struct outcome *
settle_in_bulk(struct machine *machine, struct outcome *first, const struct outcome *end) {
    struct outer *outer = machine->outer;
    struct lists lists;
    struct outcome *next =
        first_with(first, end - first > STRETCH ? first + STRETCH : end, FATE(0, 0, 0, UINT8_MAX));
    for (const struct outcome *each = first; each < next; each += OUTCOMES_PER_LINE)
        __builtin_prefetch(each + OUTCOMES_AHEAD);
    if (outer->lent_core)
        machine->descend(outer->lent_core, outer->first_line, first, next);
    list_outcomes(first, next, &lists);
    fetch_sets(outer, &lists);
    if (lists.tlb_count && queues_are_like(&outer->tlb->lru, WAY_GROUP))
        visit_tlb(outer, &lists, queues_like(&outer->tlb->lru, WAY_GROUP));
    else if (lists.tlb_count && outer->geometry.levels[LEVEL_L2TLB].size)
        visit_tlb(outer, &lists, outer->tlb->lru);
    if (queues_are_like(&outer->queues, 2 * WAY_GROUP))
        visit_last(outer, &lists, queues_like(&outer->queues, 2 * WAY_GROUP));
    else
        visit_last(outer, &lists, outer->queues);
    return next;
}

void SETTLE(struct machine *machine, struct outcome *outcomes, size_t count) {
    struct outer *outer = machine->outer;
    outer_wind(outer, count);
    for (struct outcome *next = outcomes, *end = outcomes + count; next < end;) {
        __builtin_prefetch(next + OUTCOMES_AHEAD);
        if (next->remark)
            heed(machine, next++);
        else if (next->flags & OUTCOME_CONTENDED)
            settle_alone(outer, next++);
        else
            next = settle_in_bulk(machine, next, end);
    }
}
