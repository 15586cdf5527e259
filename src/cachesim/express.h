/* On an express machine, the whole way of a line that no other core has used. */
#pragma once

#include "cachesim/visit.h"

INLINE uint64_t match_set(const uint64_t *tags, uint32_t stride, uint64_t line) {
    uint64_t matches = match_64(tags, line);
    for (uint32_t way = WAY_GROUP; unlikely(way < stride); way += WAY_GROUP)
        matches |= (uint64_t)match_64(tags + way, line) << way;
    return matches;
}

INLINE size_t oldest_way(const uint32_t *ranks, uint32_t stride) {
    return stride == WAY_GROUP ? lowest_of_group(ranks) : lowest_of_two_groups(ranks);
}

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
    return !((what % 64 + (what >> REQUEST_SIZE_SHIFT)) / 64) && !may_be_shared(machine, what / 64) &&
           !(side == SIDE_DATA && recent_follows(&machine->recent, what));
}

INLINE size_t second_set_of(struct express visit) {
    return (line_of(visit) & (visit.core->second.sets - 1)) * visit.core->second.stride;
}

/* NULL unless the line is in the second level. */
INLINE uint32_t *rank_in_second(struct express visit) {
    const struct cache *second = &visit.core->second;
    size_t set = second_set_of(visit);
    uint64_t matches = match_set(second->tags + set, second->stride, line_of(visit));
    return matches ? second->ranks + set + __builtin_ctzll(matches) : NULL;
}

INLINE const struct page_guess *guess_of(struct express visit, uint64_t *page) {
    *page = line_of(visit) >> visit.core->page_shift;
    return &visit.core->sides[visit.side].page_guesses[*page % PAGE_GUESSES];
}

INLINE uint64_t ways_in_first(struct express visit) {
    uint64_t line = line_of(visit);
    return match_set(visit.core->sides[visit.side].cache.tags + line % EXPRESS_SETS * visit.stride,
                     visit.stride, line);
}

/* Puts the line in the first level, unless it is in one of `ways`, and gives it keys. */
INLINE void settle_in_first(struct express visit, uint64_t ways, size_t tlb_slot) {
    struct core *core = visit.core;
    size_t set = visit.what / 64 % EXPRESS_SETS, place = set * visit.stride,
           first = visit.side * EXPRESS_SLOTS;
    place += ways ? (size_t)__builtin_ctzll(ways) : oldest_way(core->ranks + first + place, visit.stride);
    core->sides[visit.side].cache.tags[place] = line_of(visit);
    hand_on_rank(core, visit.side, first + place);
    core->ranks[first + place] = core->ranks[tlb_slot] = visit.clock;
    core->keyed_groups[tlb_slot] |= UINT64_C(1) << set;
    set_keys(core, visit.side, first + place, tlb_slot, request_address(visit.what) & ~UINT64_C(63), 6, true);
}

/* The commonest miss: of the first level alone. If it is any other, nothing is changed and the result is
 * false. */
INLINE bool refill(struct express visit) {
    struct machine *machine = visit.core->machine;
    uint64_t page;
    const struct page_guess *guess = guess_of(visit, &page);
    uint32_t *second_rank;
    if (guess->page != page || !(second_rank = rank_in_second(visit)) || ways_in_first(visit))
        return false;
    *second_rank = visit.clock;
    settle_in_first(visit, 0, guess->slot);
    machine->counts.misses[LEVEL_L1I + visit.side][CAUSE_CAPACITY]++;
    add_outcome(machine,
                (struct outcome){
                    .part = visit.what, .site = visit.site, 1 << (LEVEL_L1I + visit.side), CAUSE_CAPACITY});
    return true;
}

/* Any other. Nothing is changed if the line turns out to have been another core's, or if it would have to
 * leave the core and is not yet due. */
INLINE bool visit_express(struct express visit, bool is_due) {
    struct core *core = visit.core;
    struct machine *machine = core->machine;
    struct outcome outcome = {.part = visit.what, .site = visit.site, .cause = CAUSE_CAPACITY};
    uint64_t line = line_of(visit), ways = ways_in_first(visit), page;
    uint32_t *second_rank = ways ? NULL : rank_in_second(visit);
    if (second_rank) {
        *second_rank = visit.clock;
    } else if (!ways) {
        line_state *state = directory_state(&machine->directory, line), own = core->number + 1U;
        if (!is_due || !machine->outer_has_last || core->second.inclusive)
            return false;
        outcome.flags = OUTCOME_LEAVES_CORE;
        if (unlikely(*state != own)) {
            if (*state != LINE_UNTOUCHED)
                return false;
            *state = own;
            outcome.flags |= OUTCOME_UNTOUCHED;
            outcome.cause = CAUSE_COLD;
        }
        uint32_t slot = cache_lowest(&core->second, (uint32_t)second_set_of(visit));
        core->second.tags[slot] = line;
        core->second.ranks[slot] = visit.clock;
        outcome.missed = 1 << LEVEL_L2;
        machine->counts.misses[LEVEL_L2][outcome.cause]++;
    }
    outcome.missed |= (uint8_t)(!ways << (LEVEL_L1I + visit.side));
    machine->counts.misses[LEVEL_L1I + visit.side][outcome.cause] += !ways;
    const struct page_guess *guess = guess_of(visit, &page);
    if (guess->page != page)
        outcome.missed |=
            (uint8_t)(search_tlb(core, visit.side, page, visit.clock, true) << (LEVEL_ITLB + visit.side));
    settle_in_first(visit, ways, guess->slot);
    if (outcome.missed)
        add_outcome(machine, outcome);
    return true;
}
