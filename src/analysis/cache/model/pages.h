/*
 * The first-level TLBs, and the keys that rely on their pages.
 *
 * On a side that `times_pages_lazily`, generated code stores only a slot's LRU time. A page was then last
 * used at the highest of its own LRU time and its slots'. Now and then those are gathered, and the older
 * pages lose their hints. Their LRU times are true from then on, so they can be evicted without another look.
 */
#pragma once

#include "analysis/cache/model/frames.h"

#include <string.h>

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

/* A bit for each of up to 64 LRU times, in whole groups, that is at most `limit`. */
INLINE uint64_t lru_times_up_to(const uint32_t *lru_times, uint32_t count, uint32_t limit) {
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 64 && i < count; i += WAY_GROUP)
        bits |= (uint64_t)match_up_to(lru_times + i, limit) << i;
    return bits;
}

/* Sorts a full TLB by counting, since any branch on an LRU time would be mispredicted. No two pages have one
 * LRU time.
 */
INLINE void list_victims(struct side *side) {
    enum { GROUPS = 4, AT_ONCE = GROUPS * WAY_GROUP };
    int32_t lru_times[VICTIM_LIMIT + AT_ONCE]; /* signed ones are the sooner compared */
    uint32_t ways = side->tlb.ways, count = 0;
    for (uint32_t first = 0; first < ways; first += WAY_GROUP) {
        *(tag_group *)(lru_times + first) = *(const tag_group *)(side->tlb.lru_times + first) ^ INT32_MIN;
        count += (uint32_t)__builtin_popcount(match_up_to(side->tlb.lru_times + first, side->true_until));
    }
    for (size_t i = 0; i < GROUPS; i++) /* only so that they have values */
        ((tag_group *)(lru_times + side->tlb.stride))[i] = (tag_group){0} + INT32_MAX;
    for (uint32_t first = 0; first < ways; first += AT_ONCE) {
        tag_group places[GROUPS] = {0};
        for (uint32_t other = 0; other < ways; other++) {
#pragma GCC unroll 4
            for (size_t i = 0; i < GROUPS; i++)
                places[i] -= lru_times[other] < ((const tag_group *)(lru_times + first))[i];
        }
        for (uint32_t i = 0; i < AT_ONCE && first + i < ways; i++)
            side->victims[places[i / WAY_GROUP][i % WAY_GROUP]] = (uint8_t)(first + i);
    }
    side->next_victim = 0;
    side->victim_count = count;
}

/* The oldest page's slot, if it is known without gathering; or else NO_SLOT. */
INLINE uint32_t next_victim(struct side *side) {
    for (; side->next_victim < side->victim_count; side->next_victim++)
        if (side->tlb.lru_times[side->victims[side->next_victim]] <= side->true_until)
            return side->victims[side->next_victim];
    return NO_SLOT;
}

/* A slot whose page has gone has a lower LRU time than the page in its place. */
__attribute__((noinline)) static void gather_page_lru_times(struct core *core, struct side *side,
                                                            uint32_t clock) {
    uint32_t before = side->true_until, since = side->gathered_at, pages = side->tlb.sets * side->tlb.stride;
    for (uint32_t start = FAST_PATH_SLOTS, end = start + FAST_PATH_SETS * side->cache.stride; start < end;
         start += 64)
        for (uint64_t used = ~lru_times_up_to(core->lru_times + start, 64, since); used; used &= used - 1)
            hand_lru_time_to_page(core, start + (size_t)__builtin_ctzll(used));
    /* What has lain unused for the last quarter of the time since the last gathering is seldom used again. */
    side->gathered_at = clock - 1;
    side->true_until = side->gathered_at - (side->gathered_at - since) / 4;
    for (uint32_t start = 0; start < pages; start += 64) {
        const uint32_t *lru_times = side->tlb.lru_times + start;
        uint64_t aged = lru_times_up_to(lru_times, pages - start, side->true_until) &
                        ~lru_times_up_to(lru_times, pages - start, before);
        for (; aged; aged &= aged - 1)
            drop_hints_of_small_page(core, side->tlb.tags[start + (uint32_t)__builtin_ctzll(aged)]);
    }
    if (side->has_one_wide_set)
        list_victims(side);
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

/* Looks up a page that the guess did not name, and makes it the guess. Returns whether it missed. */
__attribute__((noinline)) static bool search_tlb(struct core *core, unsigned which, uint64_t page,
                                                 uint32_t clock) {
    struct side *side = &core->sides[which];
    struct cache *tlb = &side->tlb;
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    uint32_t set = cache_set(tlb, page), slot = guess->count ? cache_find(tlb, set, page) : NO_SLOT;
    if (side->uses_frames) {
        if (slot == NO_SLOT)
            put_in_frame(core, page);
        else
            *guess = (struct page_guess){page, core->pages[side->first_tlb_slot + slot] - FIRST_HINT,
                                         guess->count};
        core->lru_times[guess->slot] = clock;
        return slot == NO_SLOT;
    }
    if (slot != NO_SLOT) {
        cache_touch(tlb, slot, clock);
        *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count};
        return false;
    }
    side->tlb_misses++;
    if (side->times_pages_lazily && tlb->lru_times[cache_lowest(tlb, set)] > side->true_until)
        gather_page_lru_times(core, side, clock);
    slot = cache_place(tlb, set, clock);
    uint64_t old_page = put_page(side, slot, page);
    if (side->drops_hints)
        drop_hints_of_small_page(core, old_page);
    else if (core->machine->gives_keys)
        drop_keys_of_page(core, which, side->first_tlb_slot + slot);
    return true;
}
