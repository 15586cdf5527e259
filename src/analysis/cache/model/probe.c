/* Built only for wide vectors. Each path is a function of its own, so that the short ones save no registers.
 */
#include "analysis/cache/model/probe.h"

#include "analysis/cache/model/shortcut.h"

#define STAGE(name)                                                                            \
    __attribute__((noinline)) PROBE_CALL static uint32_t name(struct core *core, request what, \
                                                              uint32_t site, uint32_t tick)

STAGE(probe_slowly) {
    struct machine *machine = core->machine;
    machine->clock = tick - 1;
    visit_wide(core, what, site);
    return machine->clock + 1;
}

/* Most requests that straddle lines cover two that both have keys. If the second has none, the slow path
 * repeats the first, which is harmless. */
STAGE(probe_anything) {
    uint64_t address = request_address(what), second = (address | 63) + 1, end = address + request_size(what);
    enum request_kind kind = request_kind(what);
    if (second < end && second <= REQUEST_ADDRESS_MASK && !recent_follows(&core->machine->recent, second) &&
        take_shortcut(core, 6, request_make(kind, address, 1), tick) &&
        take_shortcut(core, 6, request_make(kind, second, 1), ++tick))
        return tick + 1;
    return probe_slowly(core, what, site, tick);
}

#define DEFINE_PROBE(name, ...)                                                                           \
    STAGE(name##_in_full) {                                                                               \
        visit_fast_path((struct fast_path){core, what, what, site, tick, __VA_ARGS__});                   \
        return tick + 1;                                                                                  \
    }                                                                                                     \
    STAGE(name##_with_page) {                                                                             \
        struct fast_path visit = {core, what, what, site, tick, __VA_ARGS__};                             \
        if (unlikely(!is_fast_path(visit)))                                                               \
            return probe_anything(core, what, site, tick);                                                \
        return !is_followed(visit) && refill_with_page(visit) ? tick + 1                                  \
                                                              : name##_in_full(core, what, site, tick);   \
    }                                                                                                     \
    PROBE_CALL static uint32_t name(struct core *core, uint64_t address, const struct probe *probe,       \
                                    uint32_t tick) {                                                      \
        struct fast_path visit = {                                                                        \
            core, probe->what + request_address(address), address, probe->site, tick, __VA_ARGS__};       \
        if (!has_page(visit))                                                                             \
            return name##_with_page(core, visit.what, visit.site, tick);                                  \
        if (unlikely(!is_fast_path(visit)))                                                               \
            return probe_anything(core, visit.what, visit.site, tick);                                    \
        return !is_followed(visit) && refill(visit) ? tick + 1                                            \
                                                    : name##_in_full(core, visit.what, visit.site, tick); \
    }

DEFINE_PROBE(probe_narrow_code, SIDE_CODE, WAY_GROUP, ANY_PAGING)
DEFINE_PROBE(probe_wide_code, SIDE_CODE, 2 * WAY_GROUP, ANY_PAGING)
DEFINE_PROBE(probe_narrow_data, SIDE_DATA, WAY_GROUP, ANY_PAGING)
DEFINE_PROBE(probe_wide_data, SIDE_DATA, 2 * WAY_GROUP, ANY_PAGING)
DEFINE_PROBE(probe_narrow_in_frames, SIDE_DATA, WAY_GROUP, PAGES_IN_FRAMES)
DEFINE_PROBE(probe_wide_in_frames, SIDE_DATA, 2 * WAY_GROUP, PAGES_IN_FRAMES)
DEFINE_PROBE(probe_narrow_in_one_set, SIDE_DATA, WAY_GROUP, PAGES_IN_ONE_SET)
DEFINE_PROBE(probe_wide_in_one_set, SIDE_DATA, 2 * WAY_GROUP, PAGES_IN_ONE_SET)

static probe_function *function_for(const struct core *core, unsigned side) {
    static probe_function *const for_data[][2] = {
        [ANY_PAGING] = {probe_narrow_data, probe_wide_data},
        [PAGES_IN_FRAMES] = {probe_narrow_in_frames, probe_wide_in_frames},
        [PAGES_IN_ONE_SET] = {probe_narrow_in_one_set, probe_wide_in_one_set},
    };
    bool is_wide = core->sides[side].cache.stride != WAY_GROUP;
    if (side == SIDE_CODE)
        return is_wide ? probe_wide_code : probe_narrow_code;
    return for_data[paging_of(&core->sides[SIDE_DATA])][is_wide];
}

/* For a line that has just been fetched. */
static void fill_inline_cache(struct core *core, uint32_t number, uint64_t bias, uint64_t line_address) {
    size_t slot = (size_t)core->hints[line_address / 64 % HINT_COUNT] - FIRST_HINT;
    struct guard *guard = &core->guards[slot];
    if (unlikely(*key_of(core, REQUEST_FETCH, slot) != line_address || number == NO_INLINE_CACHE))
        return;
    if (unlikely(core->inline_caches[number]))
        clear_inline_caches(core, core->inline_caches[number] / 2 - FIRST_HINT);
    core->inline_caches[number] = 2 * (FIRST_HINT + (uint32_t)slot);
    if (unlikely(guard->first_inline_cache) && guard->bias == bias) {
        core->next_inline_caches[number] = guard->first_inline_cache;
        number += INLINE_CACHE_LIMIT;
    } else if (unlikely(guard->first_inline_cache)) {
        clear_inline_caches(core, slot);
    }
    *guard = (struct guard){bias, core->pages[slot], number};
}

PROBE_CALL static uint32_t probe_fetch(struct core *core, uint64_t address, const struct probe *probe,
                                       uint32_t tick) {
    uint64_t bias = address - ((const struct fetch_probe *)probe)->line_address;
    tick = function_for(core, SIDE_CODE)(core, address, probe, tick);
    fill_inline_cache(core, (uint32_t)probe->detail, bias, request_address(address));
    return tick;
}

PROBE_CALL static uint32_t probe_group(struct core *core, uint64_t address, const struct probe *probe,
                                       uint32_t tick) {
    for (; probe->what; probe++) {
        uint64_t own = address + (uint64_t)probe->detail;
        if (take_shortcut(core, 6, probe->what + request_address(own), tick))
            tick++;
        else
            tick = function_for(core, SIDE_DATA)(core, own, probe, tick);
    }
    return tick;
}

/* Once an element has a key, the others in its line would only raise the same LRU times. */
PROBE_CALL uint32_t probe_elements(struct core *core, uint64_t address, const struct probe *probe,
                                   uint32_t tick, uint64_t mask) {
    uint32_t size = request_size(probe->what);
    while (mask) {
        unsigned first = (unsigned)__builtin_ctzll(mask);
        uint64_t own = address + (uint64_t)first * size;
        if (take_shortcut(core, 6, probe->what + request_address(own), tick)) {
            uint64_t end = first + ((64 - own % 64) >> __builtin_ctz(size));
            mask = end < 64 ? mask >> end << end : 0;
            tick++;
        } else {
            mask &= mask - 1;
            tick = function_for(core, SIDE_DATA)(core, own, probe, tick);
        }
    }
    return tick;
}

probe_function *probe_function_for(const struct core *core, enum probe_kind kind) {
    return kind == PROBE_FETCH   ? probe_fetch
           : kind == PROBE_GROUP ? probe_group
                                 : function_for(core, SIDE_DATA);
}
