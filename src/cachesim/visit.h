/* One line's way through the TLBs and caches: the parts that step.c puts together. */
#pragma once

#include "cachesim/coherence.h"

#define INLINE static inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* One line's way, and what has become of it so far. */
struct visit {
    struct machine *machine;
    struct core *core;
    unsigned side;
    bool is_simple; /* as the machine is; a constant, so that the common case has its own code */
    uint32_t clock;
    request part;
    bool writes;  /* as far as coherence goes */
    bool counted; /* false for a prefetch */
    uint8_t missed, cause;
    bool acquired; /* it came from beyond the core */
};

INLINE unsigned line_bits(const struct visit *visit) {
    return visit->is_simple ? 6 : visit->machine->line_bits;
}

INLINE void touch(const struct visit *visit, struct cache *cache, uint32_t slot) {
    if (visit->is_simple)
        cache->ranks[slot] = visit->clock;
    else
        cache_touch(cache, slot, visit->clock);
}

INLINE uint32_t place(const struct visit *visit, struct cache *cache, uint32_t set) {
    if (!visit->is_simple)
        return cache_place(cache, set, visit->clock);
    uint32_t slot = cache_lowest(cache, set);
    cache->ranks[slot] = visit->clock;
    return slot;
}

INLINE void count_miss(struct visit *visit, enum level level, enum cause cause) {
    visit->missed |= (uint8_t)(1 << level);
    if (visit->counted)
        visit->machine->counts.misses[level][cause]++;
}

INLINE void drop_keys_of_page(struct core *core, unsigned which, uint32_t tlb_slot) {
    struct side *side = &core->sides[which];
    uint32_t slots = side->cache.sets * side->cache.stride, page = side->first_tlb_slot + tlb_slot;
    for (uint64_t groups = core->keyed_groups[page]; groups; groups &= groups - 1) {
        uint32_t start = (uint32_t)__builtin_ctzll(groups) << side->group_shift;
        for (uint32_t slot = start; slot < start + (1U << side->group_shift) && slot < slots;
             slot += WAY_GROUP)
            for (unsigned ways = match_32(core->pages + side->first_slot + slot, page); ways;
                 ways &= ways - 1)
                drop_keys(core, which, slot + (uint32_t)__builtin_ctz(ways));
    }
    core->keyed_groups[page] = 0;
}

/* The highest rank among the slots that rely on a page, on a simple machine. Some may have relied on an
 * earlier page in its place, but those have lower ranks than the page. */
INLINE uint32_t latest_use_of_page(const struct core *core, unsigned which, uint32_t page) {
    const struct side *side = &core->sides[which];
    uint32_t slots = side->cache.sets * side->cache.stride, latest = 0;
    for (uint64_t groups = core->keyed_groups[page]; groups; groups &= groups - 1) {
        uint32_t start = (uint32_t)__builtin_ctzll(groups) << side->group_shift;
        for (uint32_t slot = start; slot < start + (1U << side->group_shift) && slot < slots;
             slot += WAY_GROUP) {
            uint32_t rank = highest_rank_where(core->ranks + side->first_slot + slot,
                                               core->pages + side->first_slot + slot, page);
            latest = rank > latest ? rank : latest;
        }
    }
    return latest;
}

INLINE uint32_t place_page(struct core *core, unsigned which, uint32_t set, uint32_t clock) {
    struct side *side = &core->sides[which];
    if (!core->machine->is_simple)
        return cache_place(&side->tlb, set, clock);
    for (;;) {
        uint32_t slot = cache_lowest(&side->tlb, set);
        uint32_t latest = latest_use_of_page(core, which, side->first_tlb_slot + slot);
        bool is_oldest = latest <= side->tlb.ranks[slot];
        side->tlb.ranks[slot] = is_oldest ? clock : latest;
        if (is_oldest)
            return slot;
    }
}

/* Returns the levels that missed. The page is then its guess's. */
__attribute__((noinline)) static uint8_t search_tlbs(struct machine *machine, struct core *core,
                                                     unsigned which, uint64_t page, uint32_t clock) {
    struct visit visit = {.machine = machine, .counted = true};
    struct side *side = &core->sides[which];
    struct cache *first = &side->tlb, *second = &core->second_tlb;
    struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    uint32_t set = cache_set(first, page), slot = guess->count ? cache_find(first, set, page) : NO_SLOT;
    if (slot != NO_SLOT) {
        cache_touch(first, slot, clock);
        *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count};
        return 0;
    }
    count_miss(&visit, LEVEL_ITLB + which, CAUSE_CAPACITY);
    slot = place_page(core, which, set, clock);
    struct page_guess *evicted = &side->page_guesses[first->tags[slot] % PAGE_GUESSES];
    evicted->count -= first->tags[slot] != EMPTY_TAG;
    evicted->page = evicted->page == first->tags[slot] ? EMPTY_TAG : evicted->page;
    *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count + 1};
    first->tags[slot] = page;
    if (machine->gives_keys)
        drop_keys_of_page(core, which, slot);
    if (second->tags) {
        uint32_t second_set = cache_set(second, page), second_slot = cache_find(second, second_set, page);
        if (second_slot != NO_SLOT) {
            cache_touch(second, second_slot, clock);
        } else {
            count_miss(&visit, LEVEL_L2TLB, CAUSE_CAPACITY);
            second->tags[cache_place(second, second_set, clock)] = page;
        }
    }
    return visit.missed;
}

/* Returns the page's place in the core's arrays. */
INLINE uint32_t visit_tlbs(struct visit *visit, uint64_t virtual_line) {
    struct side *side = &visit->core->sides[visit->side];
    uint64_t page = virtual_line >> (visit->machine->page_bits - line_bits(visit));
    const struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    if (unlikely(guess->page != page))
        visit->missed = search_tlbs(visit->machine, visit->core, visit->side, page, visit->clock);
    else
        touch(visit, &side->tlb, guess->slot - side->first_tlb_slot);
    return guess->slot;
}

INLINE bool would_hit_without_sets(const struct visit *visit, struct cache *cache, uint64_t line) {
    return !visit->is_simple && cache->shadow && cache_shadow_hits(cache, line);
}

INLINE enum cause refined(enum cause cause, bool conflict) {
    return conflict && cause == CAUSE_CAPACITY ? CAUSE_CONFLICT : cause;
}

INLINE void visit_last_level(struct visit *visit, uint64_t line, bool untouched) {
    struct cache *last = &visit->machine->last;
    bool conflict = would_hit_without_sets(visit, last, line);
    uint32_t set = cache_set(last, line), slot = cache_find(last, set, line);
    if (slot != NO_SLOT) {
        touch(visit, last, slot);
        return;
    }
    count_miss(visit, LEVEL_LL, untouched ? CAUSE_COLD : refined(CAUSE_CAPACITY, conflict));
    slot = place(visit, last, set);
    if (last->inclusive && last->tags[slot] != EMPTY_TAG)
        remove_from_all_cores(visit->machine, last->tags[slot]);
    last->tags[slot] = line;
}

INLINE void put_off_last_level(struct visit *visit, uint64_t line, bool untouched) {
    struct machine *machine = visit->machine;
    uint32_t set = cache_set(&machine->last, line);
    __builtin_prefetch(machine->last.tags + set);
    __builtin_prefetch(machine->last.tags + set + machine->last.stride - 1);
    __builtin_prefetch(machine->last.ranks + set);
    machine->last_visits[machine->last_visit_count++] =
        (struct last_visit){line, visit->clock, (uint32_t)machine->outcome_count, untouched};
}

/* Brings in a line that the core's caches lack, and says why they do. */
INLINE enum cause acquire(struct visit *visit, uint64_t line) {
    struct machine *machine = visit->machine;
    line_state *state = directory_state(&machine->directory, line), own = visit->core->number + 1U;
    bool untouched = *state == LINE_UNTOUCHED;
    enum cause cause = untouched ? CAUSE_COLD : CAUSE_CAPACITY;
    if (untouched)
        *state = own;
    else if (*state != own)
        cause = coherence_acquire(machine, visit->core, line, state,
                                  line_mask(visit->part, machine->line_bits), visit->writes);
    visit->acquired = true;
    if (visit->is_simple && !machine->last.inclusive)
        put_off_last_level(visit, line, untouched);
    else
        visit_last_level(visit, line, untouched);
    return cause;
}

INLINE enum cause visit_second_level(struct visit *visit, uint64_t line) {
    struct cache *second = &visit->core->second;
    bool conflict = false;
    uint32_t set = 0;
    if (second->tags) {
        conflict = would_hit_without_sets(visit, second, line);
        set = cache_set(second, line);
        uint32_t slot = cache_find(second, set, line);
        if (slot != NO_SLOT) {
            touch(visit, second, slot);
            return CAUSE_CAPACITY;
        }
    }
    enum cause cause = acquire(visit, line);
    if (second->tags) {
        count_miss(visit, LEVEL_L2, refined(cause, conflict));
        uint32_t slot = place(visit, second, set);
        if (second->inclusive && second->tags[slot] != EMPTY_TAG)
            remove_from_first_level(visit->core, second->tags[slot]);
        second->tags[slot] = line;
    }
    return cause;
}

/* Returns the line's slot. */
INLINE uint32_t visit_first_level(struct visit *visit, uint64_t line) {
    struct side *side = &visit->core->sides[visit->side];
    struct cache *first = &side->cache;
    bool conflict = would_hit_without_sets(visit, first, line);
    uint32_t set = cache_set(first, line), slot = cache_find(first, set, line);
    if (slot == NO_SLOT) {
        visit->cause = (uint8_t)refined(visit_second_level(visit, line), conflict);
        count_miss(visit, LEVEL_L1I + visit->side, visit->cause);
        slot = visit->is_simple ? cache_lowest(first, set) : cache_place(first, set, visit->clock);
        first->tags[slot] = line;
    } else if (!visit->is_simple) {
        cache_touch(first, slot, visit->clock);
    }
    if (visit->is_simple) {
        hand_on_rank(visit->core, visit->side, side->first_slot + slot);
        first->ranks[slot] = visit->clock;
    }
    return slot;
}

INLINE uint64_t real_line(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    return unlikely(machine->has_shared_mappings) ? machine_locate(machine, core, space, line) : line;
}

/* Both slots are places in the core's arrays. */
INLINE void set_keys(struct core *core, unsigned side, size_t slot, size_t tlb_slot, uint64_t address,
                     unsigned bits, bool writable) {
    core->pages[slot] = (uint32_t)tlb_slot;
    core->hints[(address >> bits) % HINT_COUNT] = (uint16_t)(FIRST_HINT + slot);
    *key_of(core, side == SIDE_CODE ? REQUEST_FETCH : REQUEST_READ, slot) = address;
    if (side == SIDE_DATA)
        *key_of(core, REQUEST_WRITE, slot) = writable ? address : NO_KEY;
}

INLINE void give_keys(struct visit *visit, uint64_t address, uint32_t slot, uint32_t tlb_slot,
                      bool writable) {
    const struct side *side = &visit->core->sides[visit->side];
    visit->core->keyed_groups[tlb_slot] |= UINT64_C(1) << (slot >> side->group_shift);
    set_keys(visit->core, visit->side, side->first_slot + slot, tlb_slot, address, line_bits(visit),
             writable);
}

/* The observer will want it. */
INLINE void prefetch_site(request what, const uint32_t *own) {
    __builtin_prefetch(own - (what >> REQUEST_PLACE_SHIFT) % REQUEST_PLACE_LIMIT);
}

INLINE void report(struct visit *visit, const uint32_t *sites, void **note) {
    struct machine *machine = visit->machine;
    machine->outcomes[machine->outcome_count++] = (struct outcome){
        machine->owner, visit->part, sites, visit->missed, visit->cause, note};
    machine->note = note;
    prefetch_site(visit->part, sites);
    if (unlikely(note || machine->outcome_count == OUTCOME_LIMIT))
        machine_flush(machine);
}
