/*
 * On an express machine, the way of a line that no other core comes near. Nothing below the first level can
 * then affect the core, so the request only leaves an outcome that is `pending`. Those go on in bulk (see
 * descend.c), before anything else looks at the second level or the directory.
 */
#pragma once

#include "cachesim/visit.h"

/* What the steps below share. The constants give each side and stride its own code. */
struct express {
    struct core *core;
    request what;
    uint32_t site, clock;
    unsigned side;
    uint32_t stride;
};

INLINE uint64_t line_of(struct express visit) {
    return visit.core->first_line + request_address(visit.what) / 64;
}

/* Whether the steps below will do. */
INLINE bool is_plain(const struct core *core, request what, unsigned side) {
    const struct machine *machine = core->machine;
    return !((what % 64 + (what >> REQUEST_SIZE_SHIFT)) / 64) && is_own_region(core, what) &&
           !(side == SIDE_DATA && recent_follows(&machine->recent, what));
}

INLINE bool uses_frames(struct express visit) {
    return visit.side == SIDE_DATA && visit.core->sides[SIDE_DATA].uses_frames;
}

INLINE uint64_t page_of(struct express visit) {
    return line_of(visit) >> visit.core->page_shift;
}

INLINE const struct page_guess *guess_of(struct express visit) {
    return &visit.core->sides[visit.side].page_guesses[page_of(visit) % PAGE_GUESSES];
}

INLINE size_t set_of(struct express visit) {
    return visit.what / 64 % EXPRESS_SETS * visit.stride;
}

INLINE unsigned ways_in_first(struct express visit) {
    const uint64_t *tags = visit.core->sides[visit.side].cache.tags + set_of(visit);
    return match_set(tags, visit.stride, line_of(visit));
}

INLINE size_t oldest_way(struct express visit) {
    const uint32_t *ranks = visit.core->ranks + (size_t)visit.side * EXPRESS_SLOTS + set_of(visit);
    return lowest_of_set(ranks, visit.stride);
}

INLINE size_t slot_at(struct express visit, size_t way) {
    return (size_t)visit.side * EXPRESS_SLOTS + set_of(visit) + way;
}

/* The slot has handed its rank on. */
INLINE void occupy(struct express visit, size_t way, size_t tlb_slot) {
    struct core *core = visit.core;
    core->sides[visit.side].cache.tags[set_of(visit) + way] = line_of(visit);
    core->ranks[slot_at(visit, way)] = core->ranks[tlb_slot] = visit.clock;
    if (visit.side == SIDE_CODE || unlikely(!core->sides[SIDE_DATA].drops_hints))
        core->keyed_groups[tlb_slot] |= UINT64_C(1) << visit.what / 64 % EXPRESS_SETS;
    set_keys(core, visit.side, slot_at(visit, way), tlb_slot, request_address(visit.what) & ~UINT64_C(63), 6,
             true);
}

INLINE struct outcome outcome_of(struct express visit, size_t way, bool missed_cache, bool missed_tlb) {
    return (struct outcome){.part = request_placed(visit.what, way),
                            .site = visit.site,
                            (uint8_t)((missed_cache << LEVEL_L1I | missed_tlb << LEVEL_ITLB) << visit.side),
                            CAUSE_CAPACITY,
                            (uint8_t)(missed_cache * OUTCOME_PENDING)};
}

/* The commonest case, which calls nothing: the first level misses, and the TLB does not. In any other,
 * nothing is changed and the result is false. */
INLINE bool refill(struct express visit) {
    struct core *core = visit.core;
    struct machine *machine = core->machine;
    const struct page_guess *guess = guess_of(visit);
    if (guess->page != page_of(visit) || unlikely(ways_in_first(visit)))
        return false;
    size_t way = oldest_way(visit);
    if (unlikely((visit.side == SIDE_DATA && core->recent_lines[slot_at(visit, way)]) ||
                 machine->next_outcome >= machine->last_outcome))
        return false;
    *machine->next_outcome++ = outcome_of(visit, way, true, false);
    if (visit.side == SIDE_DATA && core->sides[SIDE_DATA].ranks_pages_lazily)
        hand_rank_to_page(core, slot_at(visit, way));
    occupy(visit, way, guess->slot);
    return true;
}

/* The next commonest for data, which calls nothing either: the TLB misses. */
INLINE bool refill_with_page(struct express visit) {
    struct core *core = visit.core;
    struct side *side = &core->sides[SIDE_DATA];
    if (visit.side != SIDE_DATA || !side->has_one_wide_set || unlikely(guess_of(visit)->count))
        return false;
    unsigned ways = ways_in_first(visit);
    size_t way = (size_t)__builtin_ctz(ways | (unsigned)!ways << oldest_way(visit));
    uint32_t oldest_page = next_victim(side);
    if (unlikely(oldest_page == NO_SLOT || core->recent_lines[slot_at(visit, way)] ||
                 core->machine->next_outcome >= core->machine->last_outcome))
        return false;
    *core->machine->next_outcome++ = outcome_of(visit, way, !ways, true);
    side->tlb_misses++;
    side->next_victim++;
    put_page(side, oldest_page, page_of(visit));
    hand_rank_to_page(core, slot_at(visit, way));
    occupy(visit, way, side->first_tlb_slot + oldest_page);
    return true;
}

/* The same, for a side that uses frames. */
INLINE bool refill_with_frame(struct express visit) {
    struct core *core = visit.core;
    if (unlikely(guess_of(visit)->count))
        return false;
    unsigned ways = ways_in_first(visit);
    size_t way = (size_t)__builtin_ctz(ways | (unsigned)!ways << oldest_way(visit));
    if (unlikely(core->recent_lines[slot_at(visit, way)] ||
                 core->machine->next_outcome >= core->machine->last_outcome))
        return false;
    *core->machine->next_outcome++ = outcome_of(visit, way, !ways, true);
    occupy(visit, way, put_in_frame(core, page_of(visit)));
    return true;
}

INLINE void visit_express(struct express visit) {
    struct core *core = visit.core;
    unsigned ways = ways_in_first(visit);
    size_t way = ways ? (size_t)__builtin_ctz(ways) : oldest_way(visit);
    const struct page_guess *guess = guess_of(visit);
    bool missed_tlb =
        guess->page != page_of(visit) && search_tlb(core, visit.side, page_of(visit), visit.clock);
    hand_on_rank(core, visit.side, slot_at(visit, way));
    occupy(visit, way, guess->slot);
    if (!ways | missed_tlb)
        add_outcome(core->machine, outcome_of(visit, way, !ways, missed_tlb));
}
