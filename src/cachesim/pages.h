/* The first-level TLBs, and the keys that rely on their pages. */
#pragma once

#include "cachesim/core.h"

INLINE void drop_keys_of_page(struct core *core, unsigned which, uint32_t tlb_slot) {
    const struct side *side = &core->sides[which];
    uint32_t end = side->first_slot + side->cache.sets * side->cache.stride;
    for (uint64_t groups = core->keyed_groups[tlb_slot]; groups; groups &= groups - 1) {
        uint32_t start = side->first_slot + ((uint32_t)__builtin_ctzll(groups) << side->group_shift);
        for (uint32_t slot = start; slot < start + (1U << side->group_shift) && slot < end; slot += WAY_GROUP)
            for (unsigned ways = match_32(core->pages + slot, FIRST_HINT + tlb_slot); ways; ways &= ways - 1)
                drop_keys_at(core, which, slot + (uint32_t)__builtin_ctz(ways));
    }
    core->keyed_groups[tlb_slot] = 0;
}

/* As good, and needs no search. But generated code has hints of its own for fetches. */
INLINE void drop_hints_of_small_page(struct core *core, uint64_t page) {
    uint16_t *hints = core->hints + page * SMALL_PAGE_LINES % HINT_COUNT;
    for (size_t i = 0; i < SMALL_PAGE_LINES; i++)
        hints[i] = FIRST_HINT + VACANT_SLOT;
}

/* Returns the page that was there. */
INLINE uint64_t put_page(struct side *side, uint32_t slot, uint64_t page) {
    uint64_t old_page = side->tlb.tags[slot];
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    struct page_guess *evicted = &side->page_guesses[old_page % PAGE_GUESSES];
    evicted->count -= old_page != EMPTY_TAG;
    evicted->page &= -(uint64_t)(evicted->page != old_page);
    *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count + 1};
    side->tlb.tags[slot] = page;
    return old_page;
}

/* For a page that is not its guess's, which it then is. Returns whether it missed. */
__attribute__((noinline)) static bool search_tlb(struct core *core, unsigned which, uint64_t page, uint32_t clock) {
    struct side *side = &core->sides[which];
    struct cache *tlb = &side->tlb;
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    uint32_t set = cache_set(tlb, page), slot = guess->count ? cache_find(tlb, set, page) : NO_SLOT;
    if (slot != NO_SLOT) {
        cache_touch(tlb, slot, clock);
        *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count};
        return false;
    }
    side->tlb_misses++;
    slot = cache_place(tlb, set, clock);
    uint64_t old_page = put_page(side, slot, page);
    if (side->drops_hints)
        drop_hints_of_small_page(core, old_page);
    else if (core->machine->gives_keys)
        drop_keys_of_page(core, which, side->first_tlb_slot + slot);
    return true;
}

/* The same, for a side that `has_one_wide_set`, and a page whose guess counts none. Returns its place in the
 * core's arrays, which the caller ranks. */
INLINE uint32_t fill_wide_set(struct core *core, struct side *side, uint64_t page) {
    uint32_t slot = lowest_of_eight_groups(side->tlb.ranks);
    side->tlb_misses++;
    drop_hints_of_small_page(core, put_page(side, slot, page));
    return side->first_tlb_slot + slot;
}
