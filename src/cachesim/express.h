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
    uint32_t lowest = lowest_rank(ranks, stride);
    return (size_t)__builtin_ctz(match_32(ranks, lowest) |
                                 (stride > WAY_GROUP ? match_32(ranks + WAY_GROUP, lowest) << WAY_GROUP : 0));
}

INLINE bool is_cores_alone(const struct machine *machine, const struct core *core, uint64_t line) {
    const struct location *location = &core->locations[line / 64 % LOCATION_COUNT];
    return !may_be_shared(machine, line) &&
           (!machine->has_shared_mappings || (location->page == line / 64 && !location->shift));
}

INLINE bool visit_express_with(struct core *core, request what, const uint32_t *sites, uint32_t clock,
                               unsigned which, bool is_due, uint32_t stride) {
    struct machine *machine = core->machine;
    struct visit visit = {machine, core, which, true, clock, what, .counted = true};
    uint64_t address = request_address(what) & ~UINT64_C(63), line = core->first_line + address / 64;
    if ((unlikely(machine->has_sharing) && !is_cores_alone(machine, core, line)) ||
        (which == SIDE_DATA && recent_follows(&machine->recent, address)))
        return false;
    size_t set = line % EXPRESS_SETS * stride, second_set = (line & (core->second.sets - 1)) * core->second.stride;
    uint64_t *tags = core->sides[which].cache.tags + set;
    uint64_t in_first = match_set(tags, stride, line);
    uint64_t in_second = match_set(core->second.tags + second_set, core->second.stride, line);
    if (!in_first && !in_second)
        return false;
    (void)is_due;
    size_t tlb_slot = visit_tlbs(&visit, line), slot = which * EXPRESS_SLOTS + set;
    if (unlikely(in_first)) {
        slot += (size_t)__builtin_ctzll(in_first);
    } else {
        size_t way = oldest_way(core->ranks + slot, stride);
        slot += way;
        tags[way] = line;
        core->second.ranks[second_set + (size_t)__builtin_ctzll(in_second)] = clock;
        visit.cause = CAUSE_CAPACITY;
        count_miss(&visit, LEVEL_L1I + which, CAUSE_CAPACITY);
    }
    hand_on_rank(core, which, slot);
    core->ranks[slot] = clock;
    core->keyed_groups[tlb_slot] |= UINT64_C(1) << line % EXPRESS_SETS;
    set_keys(core, which, slot, tlb_slot, address, 6, true);
    if (visit.missed)
        report(&visit, sites, NULL);
    return true;
}

/* The request lies within one line. If it needs more than this, nothing is changed, and the result is false.
 * It leaves the core only if it `is_due`. */
INLINE bool visit_express(struct core *core, request what, const uint32_t *sites, uint32_t clock, unsigned which,
                          bool is_due) {
    if (core->sides[which].cache.stride == WAY_GROUP)
        return visit_express_with(core, what, sites, clock, which, is_due, WAY_GROUP);
    return visit_express_with(core, what, sites, clock, which, is_due, 2 * WAY_GROUP);
}
