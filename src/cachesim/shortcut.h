/* The hottest code: requests that have a key. */
#pragma once

#include "cachesim/express.h"

enum { PREFETCH_DISTANCE = 128 };

/* Adding the size carries out of the offset if the request straddles lines, so one test catches that too. */
INLINE bool take_shortcut(struct core *core, unsigned line_bits, request what, size_t clock) {
    size_t slot = (size_t)core->hints[(what >> line_bits) % HINT_COUNT] - FIRST_HINT;
    uint64_t offset = request_address(what) ^ *key_of(core, request_kind(what), slot);
    if (unlikely(offset + (what >> REQUEST_SIZE_SHIFT) >= UINT64_C(1) << line_bits))
        return false;
    size_t page = core->pages[slot];
    core->ranks[slot] = core->ranks[page] = (uint32_t)clock;
    return true;
}

INLINE bool straddles(request what, unsigned line_bits) {
    return (what ^ (what + (what >> REQUEST_SIZE_SHIFT))) >> line_bits;
}

/* Returns the index of the first request that needs more. Each takes one tick, so the clock counts them too.
 */
INLINE size_t run_quickly(struct machine *machine, struct core *core, const struct strand *strand,
                          size_t index, size_t due, size_t count, bool is_express) {
    unsigned line_bits = is_express ? 6 : machine->line_bits;
    size_t clock = machine->clock + 1, origin = clock - index, end = origin + count;
    uintptr_t by_clock = (uintptr_t)strand->requests - origin * sizeof(request);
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
        if (all_hit || !is_express)
            break;
        /* Read afresh, so that the loops above need not keep a copy. */
        request what = *(const volatile request *)&REQUEST_AT(clock);
        const uint32_t *sites = strand->sites + (clock - origin);
        bool is_due = clock - origin < due;
        if (straddles(what, 6) ||
            !(request_kind(what) == REQUEST_FETCH
                  ? visit_express(core, what, sites, (uint32_t)clock, SIDE_CODE, is_due)
                  : visit_express(core, what, sites, (uint32_t)clock, SIDE_DATA, is_due)))
            break;
    }
#undef TAKE_NEXT
#undef REQUEST_AT
    machine->clock = (uint32_t)clock - 1;
    return clock - origin;
}
