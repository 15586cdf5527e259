/*
 * The outer levels' look-ups. Which results need one cannot be predicted, so they are listed first, and the
 * last level's sets are fetched meanwhile. This file is built twice: plainly, and for wide vectors.
 */
#include "analysis/cache/model/core.h"

#ifdef FOR_WIDE_VECTORS
#define COMPLETE complete_wide
#else
#define COMPLETE complete_plain
#endif

enum { BULK_SIZE = 256, RESULTS_PER_LINE = 64 / sizeof(struct access_result), GROUP = 8, SETS_AHEAD = 12 };

/* Of results in a row, with no marker between them. */
struct lists {
    size_t tlb_count, last_count;
    struct access_result *for_tlb[BULK_SIZE], *for_last[BULK_SIZE];
};

_Static_assert(sizeof(struct access_result) == 16 && offsetof(struct access_result, missed) == 12,
               "for any_last_word_has");

/* Returns the first result whose status has any of these bits, or `end`. */
INLINE struct access_result *first_with(struct access_result *result, const struct access_result *end,
                                        uint32_t bits) {
    while (end - result >= GROUP && !any_last_word_has(result, bits))
        result += GROUP;
    while (result < end && !(status_of(result) & bits))
        result++;
    return result;
}

static void list_results(struct access_result *result, const struct access_result *end, struct lists *lists) {
    size_t tlb_count = 0, last_count = 0;
    for (result = first_with(result, end, STATUS_WORD(TLB_MISSES, 0, RESULT_LEAVES_CORE, 0)); result < end;
         result++) {
        lists->for_tlb[tlb_count] = lists->for_last[last_count] = result;
        tlb_count += (result->missed & TLB_MISSES) != 0;
        last_count += (result->flags & RESULT_LEAVES_CORE) != 0;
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

INLINE void look_up_page(struct outer *outer, struct access_result *result, struct queues queues) {
    uint64_t page = (outer->first_line >> (outer->page_bits - outer->line_bits)) +
                    (request_address(result->part) >> outer->page_bits);
    if (unlikely(
            !(queues.tags ? queues_hit(queues, page) : hits(&outer->tlb->other, page, ++outer->clock)))) {
        result->missed |= 1 << LEVEL_L2TLB;
        outer->tlb_misses++;
    }
}

INLINE void look_up_line(struct outer *outer, struct access_result *result, struct queues last) {
    if (!queues_hit(last, real_line_of(result, outer->first_line))) {
        result->missed |= 1 << LEVEL_LL;
        outer->last_misses[result->flags & RESULT_UNTOUCHED ? CAUSE_COLD : CAUSE_CAPACITY]++;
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

static void apply_marker(struct machine *machine, const struct access_result *marker) {
    if (marker->marker == MARKER_REQUESTER)
        outer_select(machine->outer, marker);
    else if (marker->marker == MARKER_SPACE_END)
        directory_forget(&machine->lower.directory, marker->requester.space);
}

/* A contended result is seldom far from the next marker, so lists would not repay themselves. It is never
 * pending. */
INLINE void complete_alone(struct outer *outer, struct access_result *result) {
    if (result->missed & TLB_MISSES && outer->geometry.levels[LEVEL_L2TLB].size)
        look_up_page(outer, result, outer->tlb->lru);
    if (result->flags & RESULT_LEAVES_CORE)
        look_up_line(outer, result, outer->queues);
}

/* Returns the first result that it leaves. */
__attribute__((noinline)) static struct access_result *
complete_in_bulk(struct machine *machine, struct access_result *first, const struct access_result *end) {
    struct outer *outer = machine->outer;
    struct lists lists;
    struct access_result *next =
        first_with(first, end - first > BULK_SIZE ? first + BULK_SIZE : end, STATUS_WORD(0, 0, 0, UINT8_MAX));
    for (const struct access_result *each = first; each < next; each += RESULTS_PER_LINE)
        __builtin_prefetch(each + RESULTS_AHEAD);
    if (outer->offloaded_core)
        machine->run_l2(outer->offloaded_core, outer->first_line, first, next);
    list_results(first, next, &lists);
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

void COMPLETE(struct machine *machine, struct access_result *results, size_t count) {
    struct outer *outer = machine->outer;
    outer_reserve_ticks(outer, count);
    for (struct access_result *next = results, *end = results + count; next < end;) {
        __builtin_prefetch(next + RESULTS_AHEAD);
        if (next->marker)
            apply_marker(machine, next++);
        else if (next->flags & RESULT_CONTENDED)
            complete_alone(outer, next++);
        else
            next = complete_in_bulk(machine, next, end);
    }
}
