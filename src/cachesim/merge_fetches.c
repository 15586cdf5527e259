/* Carries out the fetches of lent_code.h. Built for AVX2 alone. */
#include "cachesim/code_side.h"

#include <string.h>

enum { NOTES_AT_ONCE = 8, NOTES_AHEAD = 512 };

/* Calls it for each slot that is linked and lies in the page. */
INLINE void visit_linked(struct code_side *side, uint32_t page, void (*visit)(struct code_side *, uint32_t)) {
    for (uint64_t sets = side->linked_sets[page]; sets; sets &= sets - 1) {
        uint32_t set = (uint32_t)__builtin_ctzll(sets) * side->cache.stride;
        for (uint32_t start = set; start < set + side->cache.stride; start += WAY_GROUP)
            for (unsigned ways = match_32(side->pages + start, page) &
                                 match_up_to(side->rank_places + start, NUMBER_LIMIT - 1);
                 ways; ways &= ways - 1)
                visit(side, start + (uint32_t)__builtin_ctz(ways));
    }
}

static inline void raise_page(struct code_side *side, uint32_t slot) {
    uint32_t rank = side->ranks[side->rank_places[slot]], *page_rank = &side->tlb.ranks[side->pages[slot]];
    *page_rank = rank > *page_rank ? rank : *page_rank;
}

static uint32_t evict_page(struct code_side *side, uint32_t set) {
    for (;;) {
        uint32_t slot = cache_lowest(&side->tlb, set), rank = side->tlb.ranks[slot];
        visit_linked(side, slot, raise_page);
        if (side->tlb.ranks[slot] == rank) {
            visit_linked(side, slot, unlink_slot);
            side->linked_sets[slot] = 0;
            return slot;
        }
    }
}

/* Returns whether it missed. */
__attribute__((noinline)) static bool find_page(struct code_side *side, uint64_t page) {
    uint32_t set = cache_set(&side->tlb, page), slot = cache_find(&side->tlb, set, page);
    bool missed = slot == NO_SLOT;
    if (missed) {
        slot = evict_page(side, set);
        side->tlb.tags[slot] = page;
        side->tlb_misses++;
    }
    side->page_guesses[page % PAGE_GUESSES] = (uint16_t)slot;
    return missed;
}

INLINE uint32_t oldest_in_set(const struct code_side *side, uint32_t set) {
    uint64_t oldest = UINT64_MAX;
    for (uint32_t start = set; start < set + side->cache.stride; start += WAY_GROUP) {
#pragma GCC unroll 8
        for (uint32_t slot = start; slot < start + WAY_GROUP; slot++) {
            uint64_t rank = (uint64_t)side->ranks[side->rank_places[slot]] << 32 | slot;
            oldest = rank < oldest ? rank : oldest;
        }
    }
    return (uint32_t)oldest;
}

struct merger {
    struct code_side *side;
    const struct fetch_page *page;
    unsigned page_shift;
    size_t outcome_count, passed, added_count; /* `passed` outcomes came before the latest note that missed */
};

INLINE size_t notes_before(const struct fetch_page *page, size_t outcome) {
    uint32_t position = page->positions[outcome];
    return position ? (position - (uint32_t)(uintptr_t)page->notes) / sizeof *page->notes : 0;
}

INLINE void insert(struct merger *merger, struct outcome outcome) {
    merger->side->insertions[merger->added_count] = (uint32_t)merger->passed;
    merger->side->added[merger->added_count++] = outcome;
}

/* `number` is the line's, or 0. */
INLINE void fetch(struct merger *merger, struct spelt_fetch spelt, uint32_t number, size_t position,
                  uint32_t clock) {
    struct code_side *side = merger->side;
    uint64_t line = side->first_line + request_address(spelt.what) / 64, page = line >> merger->page_shift;
    const uint16_t *guess = &side->page_guesses[page % PAGE_GUESSES];
    bool missed_tlb = unlikely(side->tlb.tags[*guess] != page) && find_page(side, page);
    uint32_t set = (uint32_t)(line % EXPRESS_SETS) * side->cache.stride;
    unsigned ways = match_set(side->cache.tags + set, side->cache.stride, spelt.real_line);
    uint32_t slot = ways ? set + (uint32_t)__builtin_ctz(ways) : oldest_in_set(side, set);
    if (!ways || number)
        unlink_slot(side, slot);
    if (number) {
        side->rank_places[slot] = number;
        side->pages[slot] = *guess;
        side->linked_sets[*guess] |= UINT64_C(1) << line % EXPRESS_SETS;
    }
    side->cache.tags[slot] = spelt.real_line;
    side->ranks[side->rank_places[slot]] = side->tlb.ranks[*guess] = clock;
    if (ways && !missed_tlb)
        return;
    while (merger->passed < merger->outcome_count && notes_before(merger->page, merger->passed) <= position)
        merger->passed++;
    uint8_t flags = ways ? 0 : OUTCOME_PENDING;
    if (unlikely(spelt.real_line != line) && !ways) {
        insert(merger, (struct outcome){.real_line = spelt.real_line, .remark = REMARK_REAL_LINE});
        flags |= OUTCOME_RELOCATED;
    }
    insert(merger, (struct outcome){.part = spelt.what,
                                    .site = spelt.site,
                                    (uint8_t)(!ways << LEVEL_L1I | missed_tlb << LEVEL_ITLB),
                                    CAUSE_CAPACITY,
                                    flags});
}

/* Returns the position of the first note that is not linked, or of one near the end. */
INLINE size_t pass_hits(struct code_side *side, const uint32_t *notes, size_t position, size_t count) {
    uint32_t *ranks = side->ranks, clock = side->clock + (uint32_t)position;
    for (; position + NOTES_AT_ONCE <= count; position += NOTES_AT_ONCE) {
        /* Notes are in the cache of the core that wrote them. */
        __builtin_prefetch(notes + position + NOTES_AHEAD);
#pragma GCC unroll 8
        for (size_t i = position; i < position + NOTES_AT_ONCE; i++) {
            uint32_t *rank = &ranks[notes[i] % NUMBER_LIMIT];
            if (unlikely(!*rank))
                return clock - side->clock;
            *rank = clock++;
        }
    }
    return position;
}

static void carry_out(struct merger *merger) {
    struct code_side *side = merger->side;
    const uint32_t *notes = merger->page->notes;
    size_t count = merger->page->count;
    if (side->clock > UINT32_MAX - TICKS_PER_RUN) {
        unlink_all(side);
        cache_rewind(&side->cache);
        cache_rewind(&side->tlb);
        side->clock = FIRST_TICK;
    }
    for (size_t position = 0; (position = pass_hits(side, notes, position, count)) < count; position++) {
        uint32_t note = notes[position], number = note % NUMBER_LIMIT;
        struct spelt_fetch spelt;
        if (note == SPELT_OUT) {
            memcpy(&spelt, notes + position + 1, sizeof spelt);
            position += SPELT_NOTES;
        } else {
            const struct known_line *line = &side->known[number];
            spelt = (struct spelt_fetch){request_make(REQUEST_FETCH, line->address, 1),
                                         side->first_line + line->address / 64, line->sites[note >> NUMBER_BITS]};
        }
        fetch(merger, spelt, number, position, side->clock + (uint32_t)position);
    }
    side->clock += (uint32_t)count;
}

/* Which list has the next cannot be predicted. */
static void merge(const struct merger *merger, const struct outcome *outcomes) {
    struct code_side *side = merger->side;
    size_t original = 0, added = 0;
    while (added < merger->added_count) {
        bool is_added = side->insertions[added] == original;
        const struct outcome *sources[] = {outcomes + original, side->added + added};
        side->merged[original + added] = *sources[is_added];
        added += is_added;
        original += !is_added;
    }
    memcpy(side->merged + original + added, outcomes + original, (merger->outcome_count - original) * sizeof *outcomes);
}

struct merged_page machine_merge_fetches(struct machine *machine, struct fetch_page *page,
                                         struct outcome *outcomes, size_t count) {
    struct code_side *side = machine->code_side;
    struct merger merger = {side, page, machine->page_bits - machine->line_bits, count};
    /* Without any notes, the code side may be the lender's. */
    if (page->count)
        carry_out(&merger);
    page->count = 0;
    memset(page->positions, 0, (count < PAGE_OUTCOMES ? count + 1 : count) * sizeof *page->positions);
    if (!merger.added_count)
        return (struct merged_page){outcomes, count};
    merge(&merger, outcomes);
    return (struct merged_page){side->merged, count + merger.added_count, side->insertions, merger.added_count};
}
