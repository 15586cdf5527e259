/* The hottest code: requests that have a key. */
#pragma once

#include "analysis/cache/model/fast_path.h"

enum { PREFETCH_DISTANCE = 128 };

/* Adding the size carries out of the offset if the request straddles lines, so one test catches that too. */
INLINE bool take_shortcut(struct core *core, unsigned line_bits, request what, size_t clock) {
    size_t slot = (size_t)core->hints[(what >> line_bits) % HINT_COUNT] - FIRST_HINT;
    uint64_t offset = request_address(what) ^ *key_of(core, request_kind(what), slot);
    if (unlikely(offset + (what >> REQUEST_SIZE_SHIFT) >= UINT64_C(1) << line_bits))
        return false;
    size_t page = (size_t)core->pages[slot] - FIRST_HINT;
    core->lru_times[slot] = core->lru_times[page] = (uint32_t)clock;
    return true;
}

INLINE bool straddles(request what, unsigned line_bits) {
    return (what ^ (what + (what >> REQUEST_SIZE_SHIFT))) >> line_bits;
}

INLINE bool try_fast_path(struct fast_path visit) {
    if (!is_fast_path(visit))
        return false;
    if (is_followed(visit) || !(has_page(visit) ? refill(visit) : refill_with_page(visit)))
        visit_fast_path(visit);
    return true;
}

INLINE bool try_on_either_side(struct core *core, request what, uint32_t site, uint32_t clock,
                               uint32_t stride) {
    if (request_kind(what) == REQUEST_FETCH)
        return try_fast_path(
            (struct fast_path){core, what, what, site, clock, SIDE_CODE, stride, ANY_PAGING});
    switch (paging_of(&core->sides[SIDE_DATA])) {
    case PAGES_IN_FRAMES:
        return try_fast_path(
            (struct fast_path){core, what, what, site, clock, SIDE_DATA, stride, PAGES_IN_FRAMES});
    case PAGES_IN_ONE_SET:
        return try_fast_path(
            (struct fast_path){core, what, what, site, clock, SIDE_DATA, stride, PAGES_IN_ONE_SET});
    default:
        return try_fast_path(
            (struct fast_path){core, what, what, site, clock, SIDE_DATA, stride, ANY_PAGING});
    }
}

/* Returns false, with nothing changed, if the request needs the long way. */
__attribute__((noinline, unused)) static bool take_fast_path(struct core *core, request what, uint32_t site,
                                                             uint32_t clock) {
    return core->sides[request_kind(what) != REQUEST_FETCH].cache.stride == WAY_GROUP
               ? try_on_either_side(core, request_placed(what, 0), site, clock, WAY_GROUP)
               : try_on_either_side(core, request_placed(what, 0), site, clock, 2 * WAY_GROUP);
}

/* Returns the index of the first request that needs more. Each takes one tick, so the clock counts them too.
 */
INLINE size_t run_quickly(struct machine *machine, struct core *core, const struct requester *requester,
                          size_t index, size_t count, bool on_fast_path_machine) {
    unsigned line_bits = on_fast_path_machine ? 6 : machine->line_bits;
    size_t clock = machine->clock + 1, origin = clock - index, end = origin + count;
    uintptr_t by_clock = (uintptr_t)requester->requests - origin * sizeof(request);
#define REQUEST_AT(time) (*(const request *)(by_clock + (time) * sizeof(request)))
#define TAKE_NEXT (take_shortcut(core, line_bits, REQUEST_AT(clock), clock) && (clock++, true))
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
        if (all_hit || !on_fast_path_machine)
            break;
        /* Read afresh, so that the loops above need not keep a copy. */
        request what = *(const volatile request *)&REQUEST_AT(clock);
        if (!take_fast_path(core, what, request_site(what, requester->sites + (clock - origin)),
                            (uint32_t)clock))
            break;
    }
#undef TAKE_NEXT
#undef REQUEST_AT
    machine->clock = (uint32_t)clock - 1;
    return clock - origin;
}
