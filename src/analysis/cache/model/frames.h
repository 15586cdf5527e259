/*
 * A data TLB with narrow sets often loses a page that is soon wanted again. Giving each of its lines a new
 * key would then cost more than the miss. So the page's hints are only parked, and come back with it. For the
 * keys to hold meanwhile, its LRU time lies with its frame and not in its TLB slot, which it may not get
 * again.
 *
 * That is for a page that is alone in its frame. Any other is timed in its slot, and loses its hints.
 */
#pragma once

#include "analysis/cache/model/core.h"

#define PARKED (UINT64_C(1) << 63)

_Static_assert(PAGE_GUESSES *SMALL_PAGE_LINES == HINT_COUNT, "a frame has one row of hints");

typedef uint16_t some_hints __attribute__((vector_size(32), may_alias));

INLINE size_t row_of(uint64_t page) {
    return page % PAGE_GUESSES * SMALL_PAGE_LINES;
}

INLINE void copy_row(uint16_t *to, const uint16_t *from) {
#pragma GCC unroll 4
    for (size_t i = 0; i < SMALL_PAGE_LINES / 16; i++)
        ((some_hints *)to)[i] = ((const some_hints *)from)[i];
}

/* As good as dropping its keys, and needs no search. But generated code has hints of its own for fetches. */
INLINE void drop_hints_of_small_page(struct core *core, uint64_t page) {
#pragma GCC unroll 4
    for (size_t i = 0; i < SMALL_PAGE_LINES / 16; i++)
        ((some_hints *)(core->hints + row_of(page)))[i] = (some_hints){0} + (FIRST_HINT + VACANT_SLOT);
}

INLINE uint32_t frame_slot(uint64_t page) {
    return FIRST_FRAME_SLOT + (uint32_t)(page % PAGE_GUESSES);
}

/* Takes the oldest page out of the set that `page` belongs in. Returns its slot in the TLB. */
INLINE uint32_t evict_from_frame(struct core *core, uint64_t page) {
    struct side *side = &core->sides[SIDE_DATA];
    uint32_t set = (uint32_t)(page & (side->tlb.sets - 1)) * WAY_GROUP;
    const uint32_t *places = core->pages + side->first_tlb_slot + set;
    uint64_t oldest = UINT64_MAX;
    for (size_t way = 0; way < side->tlb.ways; way += 4) {
#pragma GCC unroll 4
        for (size_t i = way; i < way + 4; i++) {
            uint64_t lru_time = (uint64_t)core->lru_times[(size_t)places[i] - FIRST_HINT] * WAY_GROUP + i;
            oldest = lru_time < oldest ? lru_time : oldest;
        }
    }
    uint64_t way = oldest % WAY_GROUP, old_page = side->tlb.tags[set + way];
    struct page_guess *guess = &side->page_guesses[old_page % PAGE_GUESSES];
    if (__builtin_expect(guess->count == 1 && places[way] >= FIRST_HINT + FIRST_FRAME_SLOT, 1)) {
        copy_row(core->parked_hints + row_of(old_page), core->hints + row_of(old_page));
        guess->page = old_page | PARKED;
        guess->count = 0;
    } else if (old_page != EMPTY_TAG) {
        guess->page = guess->page == old_page ? 0 : guess->page;
        guess->count--;
    }
    drop_hints_of_small_page(core, old_page);
    return set + (uint32_t)way;
}

/* For a page that is not in the TLB. Returns the place of its LRU time, which the caller sets. */
INLINE uint32_t put_in_frame(struct core *core, uint64_t page) {
    struct side *side = &core->sides[SIDE_DATA];
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    uint32_t slot = evict_from_frame(core, page);
    uint32_t place = unlikely(guess->count) ? side->first_tlb_slot + slot : frame_slot(page);
    copy_row(core->hints + row_of(page),
             (guess->page == (page | PARKED) ? core->parked_hints : core->hints) + row_of(page));
    *guess = (struct page_guess){page, place, guess->count + 1};
    side->tlb.tags[slot] = page;
    core->pages[side->first_tlb_slot + slot] = FIRST_HINT + place;
    side->tlb_misses++;
    return place;
}

/* Brings every LRU time back to its slot. The caller then drops all keys. */
static inline void leave_frames(struct core *core) {
    struct side *side = &core->sides[SIDE_DATA];
    for (uint32_t slot = 0; slot < side->tlb.sets * WAY_GROUP; slot++) {
        uint32_t own = side->first_tlb_slot + slot;
        struct page_guess *guess = &side->page_guesses[side->tlb.tags[slot] % PAGE_GUESSES];
        core->lru_times[own] = core->lru_times[core->pages[own] - FIRST_HINT];
        guess->slot = guess->page == side->tlb.tags[slot] ? own : guess->slot;
    }
}
