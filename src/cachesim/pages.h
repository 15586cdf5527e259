/* The first-level TLBs, and the keys that rely on their pages. */
#pragma once

#include "cachesim/core.h"

/* Runs the statement for each place in the core's arrays, `slot`, that relies on a page or did on an earlier
 * one in its place. Those have lower ranks than the page. */
#define FOR_SLOTS_OF_PAGE(core, side, page, statement)                                                    \
    for (uint64_t groups = (core)->keyed_groups[page]; groups; groups &= groups - 1) {                    \
        uint32_t start = (side)->first_slot + ((uint32_t)__builtin_ctzll(groups) << (side)->group_shift); \
        for (uint32_t group = start; group < start + (1U << (side)->group_shift); group += WAY_GROUP)     \
            for (unsigned ways = match_32((core)->pages + group, page); ways; ways &= ways - 1) {         \
                uint32_t slot = group + (uint32_t)__builtin_ctz(ways);                                    \
                statement;                                                                                \
            }                                                                                             \
    }

/* Or VACANT_SLOT, if it has gone to another page. */
INLINE uint32_t witness_of(const struct core *core, uint32_t page) {
    uint32_t slot = core->witnesses[page];
    return core->pages[slot] == page ? slot : VACANT_SLOT;
}

INLINE bool has_one_line(const struct core *core, uint32_t page) {
    uint64_t groups = core->keyed_groups[page];
    return !(groups & (groups - 1)) && core->machine->has_set_for_each_line;
}

/* Otherwise the pages that are used all the time would each seem the oldest in turn. */
__attribute__((noinline)) static void hear_all_witnesses(struct core *core, struct side *side) {
    uint32_t slots = side->tlb.sets * side->tlb.stride;
    for (uint32_t page = side->first_tlb_slot; page < side->first_tlb_slot + slots; page++) {
        uint32_t rank = core->ranks[witness_of(core, page)];
        core->ranks[page] = rank > core->ranks[page] ? rank : core->ranks[page];
    }
    side->fills_until_hearing = side->tlb.sets * side->tlb.ways / 2 + 1;
}

/* On a simple machine: raises the page's rank, and returns true, if it was used later than that says. */
INLINE bool was_used_since(struct core *core, const struct side *side, uint32_t page) {
    uint32_t latest = witness_of(core, page);
    if (core->ranks[latest] <= core->ranks[page] && !has_one_line(core, page)) {
        FOR_SLOTS_OF_PAGE(core, side, page, latest = core->ranks[slot] > core->ranks[latest] ? slot : latest);
        core->witnesses[page] = (uint16_t)latest;
    }
    if (core->ranks[latest] <= core->ranks[page])
        return false;
    core->ranks[page] = core->ranks[latest];
    return true;
}

INLINE void drop_keys_of_page(struct core *core, unsigned which, uint32_t page) {
    if (has_one_line(core, page))
        drop_keys_at(core, which, witness_of(core, page));
    else
        FOR_SLOTS_OF_PAGE(core, &core->sides[which], page, drop_keys_at(core, which, slot));
    core->keyed_groups[page] = 0;
}

INLINE uint32_t place_page(struct core *core, struct side *side, uint32_t set, uint32_t clock,
                           bool is_simple) {
    if (!is_simple)
        return cache_place(&side->tlb, set, clock);
    if (unlikely(!side->fills_until_hearing--))
        hear_all_witnesses(core, side);
    uint32_t slot;
    do
        slot = cache_lowest(&side->tlb, set);
    while (unlikely(was_used_since(core, side, side->first_tlb_slot + slot)));
    side->tlb.ranks[slot] = clock;
    return slot;
}

/* For a page that is not its guess's, which it then is. Returns whether it missed. */
INLINE bool search_tlb(struct core *core, unsigned which, uint64_t page, uint32_t clock, bool is_simple) {
    struct side *side = &core->sides[which];
    struct cache *tlb = &side->tlb;
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    uint32_t set = cache_set(tlb, page), slot = unlikely(guess->count) ? cache_find(tlb, set, page) : NO_SLOT;
    if (slot != NO_SLOT) {
        cache_touch(tlb, slot, clock);
        *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count};
        return false;
    }
    core->machine->counts.misses[LEVEL_ITLB + which][CAUSE_CAPACITY]++;
    slot = place_page(core, side, set, clock, is_simple);
    uint64_t old_page = tlb->tags[slot];
    struct page_guess *evicted = &side->page_guesses[old_page % PAGE_GUESSES];
    evicted->count -= old_page != EMPTY_TAG;
    evicted->page = evicted->page == old_page ? EMPTY_TAG : evicted->page;
    *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count + 1};
    tlb->tags[slot] = page;
    if (is_simple || core->machine->gives_keys)
        drop_keys_of_page(core, which, side->first_tlb_slot + slot);
    return true;
}
