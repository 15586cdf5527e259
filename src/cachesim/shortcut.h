/* The hottest code: requests that have a key, and the commonest kind of those that do not. */
#pragma once

#include "cachesim/visit.h"

enum { PREFETCH_DISTANCE = 128 };

/* What the shortcut keeps in registers. */
struct shortcut {
    unsigned line_shift, size_shift;
    uint64_t mask; /* the bits of a request that tell its kind and its line */
};

INLINE struct shortcut shortcut_for(unsigned line_bits) {
    struct shortcut shortcut = {line_bits, REQUEST_SIZE_SHIFT,
                                (REQUEST_KIND_MASK | REQUEST_ADDRESS_MASK) >> line_bits << line_bits};
#ifdef __BMI2__
    /* A shift by a register needs no copy of its operand, so hide that these are constants. */
    __asm__("" : "+r"(shortcut.line_shift), "+r"(shortcut.size_shift), "+r"(shortcut.mask));
#endif
    return shortcut;
}

/* Adding the size carries out of the offset if the request straddles lines, so one test catches that too. */
INLINE bool take_shortcut(struct core *core, struct shortcut shortcut, request what, size_t clock) {
    size_t key = core->hints[(what >> shortcut.line_shift) % HINT_COUNT];
    if (unlikely(((what ^ core->keys[key]) + (what >> shortcut.size_shift)) & shortcut.mask))
        return false;
    size_t slot = key / 2, page = core->pages[slot];
    core->ranks[slot] = core->ranks[page] = (uint32_t)clock;
    return true;
}

INLINE bool straddles(request what, unsigned line_bits) {
    return (what ^ (what + (what >> REQUEST_SIZE_SHIFT))) >> line_bits;
}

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

/* On an express machine: moves a line that no other core has used from the second level to the first, if its
 * page is in the TLB. In any other case it changes nothing, and returns false. */
INLINE bool refill(struct machine *machine, struct core *core, const struct strand *strand, size_t index,
                   request what, size_t clock, unsigned which, uint32_t stride) {
    uint64_t address =
        (which == SIDE_CODE ? what
                            : what ^ (what >> REQUEST_ADDRESS_BITS & 3) * request_mixer(REQUEST_READ)) &
        (REQUEST_ADDRESS_MASK & ~UINT64_C(63));
    uint64_t line = core->first_line + address / 64, page = line >> (machine->page_bits - 6);
    const struct page_guess *guess = &core->sides[which].page_guesses[page % PAGE_GUESSES];
    if (unlikely(machine->has_sharing) && !is_cores_alone(machine, core, line))
        return false;
    size_t set = line % EXPRESS_SETS * stride,
           second_set = (line & (core->second.sets - 1)) * core->second.stride;
    uint64_t *tags = core->sides[which].cache.tags + set;
    uint64_t in_second = match_set(core->second.tags + second_set, core->second.stride, line);
    if (guess->page != page || !in_second || match_set(tags, stride, line))
        return false;

    size_t first_slot = which * EXPRESS_SLOTS + set, way = oldest_way(core->ranks + first_slot, stride);
    size_t slot = first_slot + way, tlb_slot = guess->slot;
    tags[way] = line;
    core->second.ranks[second_set + (size_t)__builtin_ctzll(in_second)] = (uint32_t)clock;
    core->ranks[slot] = core->ranks[tlb_slot] = (uint32_t)clock;
    core->keyed_groups[tlb_slot] |= UINT64_C(1) << line % EXPRESS_SETS;
    set_keys(core, which, slot, tlb_slot, address, 6, true);
    machine->counts.misses[LEVEL_L1I + which][CAUSE_CAPACITY]++;
    prefetch_site(what, strand->sites + index);
    machine->outcomes[machine->outcome_count++] =
        (struct outcome){strand->owner,  what, strand->sites + index, (uint8_t)(1 << (LEVEL_L1I + which)),
                         CAUSE_CAPACITY, false};
    return true;
}

INLINE bool refill_side(struct machine *machine, struct core *core, const struct strand *strand, size_t index,
                        request what, size_t clock, unsigned which) {
    if (core->sides[which].cache.stride == WAY_GROUP)
        return refill(machine, core, strand, index, what, clock, which, WAY_GROUP);
    return refill(machine, core, strand, index, what, clock, which, 2 * WAY_GROUP);
}

/* Returns the index of the first request that needs more. Each takes one tick, so the clock counts them too.
 */
INLINE size_t run_quickly(struct machine *machine, struct core *core, const struct strand *strand,
                          size_t index, size_t count, bool is_express) {
    struct shortcut shortcut = shortcut_for(is_express ? 6 : machine->line_bits);
    size_t clock = machine->clock + 1, origin = clock - index, end = origin + count;
    uintptr_t by_clock = (uintptr_t)strand->requests - origin * sizeof(request);
#define REQUEST_AT(time) (*(const request *)(by_clock + (time) * sizeof(request)))
#define TAKE_NEXT (take_shortcut(core, shortcut, REQUEST_AT(clock), clock) && (clock++, true))
    for (;; clock++) {
        bool all_hit = true;
        while (all_hit && clock + 4 <= end) {
            /* They are read once, so they should not displace the model from the real second level. */
            __builtin_prefetch(&REQUEST_AT(clock + PREFETCH_DISTANCE), 0, 0);
            all_hit =
                TAKE_NEXT && TAKE_NEXT && TAKE_NEXT && TAKE_NEXT; /* NOLINT(misc-redundant-expression) */
        }
        while (all_hit && clock < end)
            all_hit = TAKE_NEXT;
        if (all_hit || !is_express)
            break;
        /* Read afresh, so that the loops above need not keep a copy. */
        request what = *(const volatile request *)&REQUEST_AT(clock);
        if (straddles(what, 6) || machine->outcome_count == OUTCOME_LIMIT - 1 ||
            !(request_kind(what) == REQUEST_FETCH
                  ? refill_side(machine, core, strand, clock - origin, what, clock, SIDE_CODE)
                  : refill_side(machine, core, strand, clock - origin, what, clock, SIDE_DATA)))
            break;
    }
#undef TAKE_NEXT
#undef REQUEST_AT
    machine->clock = (uint32_t)clock - 1;
    return clock - origin;
}
