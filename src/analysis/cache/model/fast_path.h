/*
 * On a fast-path machine, the way of a line that no other core comes near. Nothing below the first level can
 * then affect the core, so the request only leaves a result that is `pending`. Those go on in bulk (see
 * second_level.c), before anything else looks at the second level or the directory.
 */
#pragma once

#include "analysis/cache/model/visit.h"

/* What is known of a side's TLB before the program runs. The last two have small pages, and are for data. */
enum paging { ANY_PAGING, PAGES_IN_FRAMES, PAGES_IN_ONE_SET };

static inline enum paging paging_of(const struct side *side) {
    return side->uses_frames ? PAGES_IN_FRAMES : side->has_one_wide_set ? PAGES_IN_ONE_SET : ANY_PAGING;
}

/* What the steps below share. The last three are constants, so that each case has its own code. */
struct fast_path {
    struct core *core;
    request what;      /* with no place */
    uint64_t low_bits; /* of its address, which generated code has sooner */
    uint32_t site, clock;
    unsigned side;
    uint32_t stride;
    enum paging paging;
};

INLINE uint64_t line_of(struct fast_path visit) {
    return visit.core->first_line + request_address(visit.what) / 64;
}

/* Whether visit_fast_path can carry out the request. */
INLINE bool is_fast_path(struct fast_path visit) {
    return !((visit.what % 64 + (visit.what >> REQUEST_SIZE_SHIFT)) / 64) &&
           is_own_region(visit.core, visit.what);
}

/* Whether the reuse analysis follows the line, which rules out refill and refill_with_page. */
INLINE bool is_followed(struct fast_path visit) {
    return visit.side == SIDE_DATA && recent_follows(&visit.core->machine->recent, visit.what);
}

INLINE uint64_t page_of(struct fast_path visit) {
    return visit.paging == ANY_PAGING ? line_of(visit) >> visit.core->page_shift
                                      : line_of(visit) / SMALL_PAGE_LINES;
}

INLINE const struct page_guess *guess_of(struct fast_path visit) {
    uint64_t page = visit.paging == ANY_PAGING ? page_of(visit) : visit.low_bits / 64 / SMALL_PAGE_LINES;
    return &visit.core->sides[visit.side].page_guesses[page % PAGE_GUESSES];
}

INLINE bool has_page(struct fast_path visit) {
    return guess_of(visit)->page == page_of(visit);
}

INLINE size_t slot_at(struct fast_path visit, size_t way) {
    return (size_t)visit.side * FAST_PATH_SLOTS + visit.low_bits / 64 % FAST_PATH_SETS * visit.stride + way;
}

INLINE unsigned ways_in_first(struct fast_path visit) {
    return match_set(visit.core->fast_path_tags + slot_at(visit, 0), visit.stride, line_of(visit));
}

/* Returns the way that holds the line, or else the least recently used. */
INLINE size_t way_for(struct fast_path visit, unsigned ways) {
    unsigned oldest = lowest_of_set(visit.core->lru_times + slot_at(visit, 0), visit.stride);
    return (size_t)__builtin_ctz(ways | (oldest & -(unsigned)!ways));
}

/* Puts the line in the slot, for which hand_on_lru_time has been called. */
INLINE void occupy(struct fast_path visit, size_t slot, size_t tlb_slot) {
    struct core *core = visit.core;
    core->fast_path_tags[slot] = line_of(visit);
    core->lru_times[slot] = core->lru_times[tlb_slot] = visit.clock;
    if (visit.side == SIDE_CODE || (visit.paging == ANY_PAGING && !core->sides[SIDE_DATA].drops_hints))
        core->keyed_groups[tlb_slot] |= UINT64_C(1) << visit.what / 64 % FAST_PATH_SETS;
    set_keys(core, visit.side, slot, tlb_slot, request_address(visit.what) & ~UINT64_C(63), 6, true);
}

/* Always writes the result, but keeps it only if something missed. */
INLINE void write_result(struct fast_path visit, size_t way, bool missed_cache, bool missed_tlb) {
    struct access_result *result = visit.core->machine->next_result;
    visit.core->machine->next_result = result + (missed_cache | missed_tlb);
    __builtin_prefetch(result + RESULTS_AHEAD, 1);
    result->part = visit.what | way << REQUEST_PLACE_SHIFT;
    result->site = visit.site;
    set_status(result, STATUS_WORD(0, CAUSE_CAPACITY, 0, 0) +
                           missed_tlb * STATUS_WORD(1 << (LEVEL_ITLB + visit.side), 0, 0, 0) +
                           missed_cache * STATUS_WORD(1 << (LEVEL_L1I + visit.side), 0, RESULT_PENDING, 0));
}

/* Whether the slot can be taken, and a result written, with no call. */
INLINE bool is_clear(struct fast_path visit, size_t slot) {
    const struct machine *machine = visit.core->machine;
    return !unlikely(machine->next_result >= machine->last_result ||
                     (visit.side == SIDE_DATA && visit.core->recent_lines[slot]));
}

INLINE bool refill_way(struct fast_path visit, size_t way, bool misses) {
    size_t slot = slot_at(visit, way);
    if (!is_clear(visit, slot))
        return false;
    if (misses)
        write_result(visit, way, true, false);
    if (visit.side == SIDE_DATA && visit.paging != PAGES_IN_FRAMES)
        hand_lru_time_to_page(visit.core, slot);
    occupy(visit, slot, guess_of(visit)->slot);
    return true;
}

/* The commonest case, once has_page. Like the next, it calls nothing, or else changes nothing and gives
 * false. Later requests wait until the slot is known, so a branch is better here than waiting for the tags
 * too. */
INLINE bool refill(struct fast_path visit) {
    size_t oldest = way_for(visit, 0);
    unsigned ways = ways_in_first(visit);
    return unlikely(ways) ? refill_way(visit, (size_t)__builtin_ctz(ways), false)
                          : refill_way(visit, oldest, true);
}

/* The next commonest for data: the TLB misses. */
INLINE bool refill_with_page(struct fast_path visit) {
    struct core *core = visit.core;
    struct side *side = &core->sides[SIDE_DATA];
    const struct page_guess *guess = guess_of(visit);
    /* The guess must account for all pages with these low bits. A frame must be free. */
    if (visit.paging == ANY_PAGING ||
        unlikely(guess->count > (visit.paging == PAGES_IN_ONE_SET && guess->page)))
        return false;
    uint32_t oldest_page = visit.paging == PAGES_IN_ONE_SET ? next_victim(side) : 0;
    unsigned ways = ways_in_first(visit);
    size_t way = way_for(visit, ways), slot = slot_at(visit, way);
    if (unlikely(oldest_page == NO_SLOT) || !is_clear(visit, slot))
        return false;
    write_result(visit, way, !ways, true);
    if (visit.paging == PAGES_IN_FRAMES) {
        occupy(visit, slot, put_in_frame(core, page_of(visit)));
        return true;
    }
    side->tlb_misses++;
    side->next_victim++;
    put_page(side, oldest_page, page_of(visit));
    hand_lru_time_to_page(core, slot);
    occupy(visit, slot, side->first_tlb_slot + oldest_page);
    return true;
}

INLINE void visit_fast_path(struct fast_path visit) {
    struct core *core = visit.core;
    unsigned ways = ways_in_first(visit);
    size_t way = way_for(visit, ways);
    bool missed_tlb = !has_page(visit) && search_tlb(core, visit.side, page_of(visit), visit.clock);
    hand_on_lru_time(core, visit.side, slot_at(visit, way));
    occupy(visit, slot_at(visit, way), guess_of(visit)->slot);
    if (is_followed(visit))
        recent_add(&core->machine->recent, core, (uint32_t)slot_at(visit, way),
                   request_address(visit.what) & ~UINT64_C(63));
    write_result(visit, way, !ways, missed_tlb);
    if (unlikely(core->machine->next_result > core->machine->last_result))
        machine_flush(core->machine);
}
