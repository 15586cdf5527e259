#include "cachesim/core.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_PAGE_BITS = 12 };

/* One run ticks at most this often for each request: a few times for each line that it covers. */
enum { TICKS_PER_REQUEST = 32 };

static bool hits_only_store_the_clock(enum policy policy) {
    return policy != POLICY_LFU && policy != POLICY_BIT_PLRU;
}

static bool can_give_hints(const struct geometry *geometry) {
    static const enum level first_levels[] = {LEVEL_L1I, LEVEL_L1D, LEVEL_ITLB, LEVEL_DTLB};
    for (size_t i = 0; i < COUNT_OF(first_levels); i++)
        if (!hits_only_store_the_clock(geometry->levels[first_levels[i]].policy))
            return false;
    return !geometry->classify_conflicts;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

struct machine *machine_create(const struct geometry *geometry, const struct machine_observer *observer) {
    struct machine *machine = allocate(1, sizeof *machine);
    machine->geometry = *geometry;
    machine->observer = *observer;
    machine->step = has_avx2() ? step_avx2 : step_plain;
    machine->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
    machine->page_bits = (unsigned)__builtin_ctz(geometry->page_size);
    machine->clock = FIRST_TICK;
    machine->gives_hints = can_give_hints(geometry);
    machine->directory.space_shift = REQUEST_ADDRESS_BITS - machine->line_bits;
    cache_init(&machine->last, geometry, LEVEL_LL,
               allocate_aligned(cache_slot_count(geometry, LEVEL_LL), sizeof(uint32_t)));
    return machine;
}

static struct cache *cache_at(struct core *core, enum level level) {
    struct cache *const caches[LEVEL_COUNT] = {
        [LEVEL_L1I] = &core->sides[SIDE_CODE].cache,
        [LEVEL_L1D] = &core->sides[SIDE_DATA].cache,
        [LEVEL_L2] = &core->second,
        [LEVEL_ITLB] = &core->sides[SIDE_CODE].tlb,
        [LEVEL_DTLB] = &core->sides[SIDE_DATA].tlb,
        [LEVEL_L2TLB] = &core->second_tlb,
    };
    return caches[level];
}

static void init_side(struct side *side, const uint32_t *ranks) {
    size_t slots = (size_t)side->cache.sets * side->cache.stride;
    side->first_cache_rank = (uint32_t)(side->cache.ranks - ranks);
    side->first_tlb_rank = (uint32_t)(side->tlb.ranks - ranks);
    side->cache_rank_mask = side->cache.policy == POLICY_FIFO ? 0 : UINT32_MAX;
    side->tlb_rank_mask = side->tlb.policy == POLICY_FIFO ? 0 : UINT32_MAX;
    for (side->set_group_shift = 3; slots > (size_t)64 << side->set_group_shift;)
        side->set_group_shift++;
    side->hinted_line = allocate(slots, sizeof *side->hinted_line);
    side->hinted_page = allocate_aligned((size_t)64 << side->set_group_shift, sizeof *side->hinted_page);
    memset(side->hinted_page, 0xff, sizeof *side->hinted_page * 64 << side->set_group_shift);
    side->hinted_sets = allocate((size_t)side->tlb.sets * side->tlb.stride, sizeof *side->hinted_sets);
}

static struct core *create_core(const struct geometry *geometry, uint32_t number) {
    struct core *core = allocate_aligned(1, sizeof *core);
    size_t starts[LEVEL_COUNT + 1] = {2 * WAY_GROUP}; /* after the spare rank */
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        starts[level + 1] = starts[level] + (level == LEVEL_LL ? 0 : cache_slot_count(geometry, level));
    core->number = (uint16_t)number;
    core->ranks = allocate_aligned(starts[LEVEL_COUNT], sizeof *core->ranks);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (level != LEVEL_LL)
            cache_init(cache_at(core, level), geometry, level, core->ranks + starts[level]);
    init_side(&core->sides[SIDE_CODE], core->ranks);
    init_side(&core->sides[SIDE_DATA], core->ranks);
    if (geometry->prefetcher != PREFETCH_NONE)
        core->prefetched = allocate(cache_slot_count(geometry, LEVEL_L1D), sizeof *core->prefetched);
    return core;
}

static void for_each_private_cache(struct machine *machine, void (*visit)(struct cache *cache)) {
    for (size_t i = 0; i < CORE_LIMIT; i++)
        for (enum level level = 0; machine->cores[i] && level < LEVEL_COUNT; level++)
            if (level != LEVEL_LL)
                visit(cache_at(machine->cores[i], level));
}

static void free_core(struct core *core) {
    for (struct side *side = core->sides; side < core->sides + COUNT_OF(core->sides); side++) {
        free(side->hinted_line);
        free(side->hinted_page);
        free(side->hinted_sets);
    }
    free(core->prefetched);
    free(core->ranks);
    free(core);
}

void machine_destroy(struct machine *machine) {
    for_each_private_cache(machine, cache_free);
    for (size_t i = 0; i < CORE_LIMIT; i++)
        if (machine->cores[i])
            free_core(machine->cores[i]);
    free(machine->last.ranks);
    cache_free(&machine->last);
    directory_free(&machine->directory);
    free(machine);
}

size_t machine_run(struct machine *machine, const struct strand *strand, size_t due, size_t count) {
    if (machine->clock > UINT32_MAX - TICKS_PER_REQUEST * RUN_LIMIT) {
        for_each_private_cache(machine, cache_rewind);
        cache_rewind(&machine->last);
        machine->clock = FIRST_TICK;
    }
    if (!machine->cores[strand->core])
        machine->cores[strand->core] = create_core(&machine->geometry, strand->core);
    return machine->step(machine, machine->cores[strand->core], strand, due, count);
}

void machine_remap(struct machine *machine) {
    machine->has_shared_mappings = true;
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        struct core *core = machine->cores[i];
        if (!core)
            continue;
        memset(core->locations, 0, sizeof core->locations);
        for (unsigned side = SIDE_CODE; side <= SIDE_DATA; side++)
            for (uint32_t slot = 0; slot < core->sides[side].cache.sets * core->sides[side].cache.stride;
                 slot++)
                drop_hints(core, side, slot);
    }
}

uint64_t machine_locate(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    unsigned to_page = SMALL_PAGE_BITS - machine->line_bits, space_shift = machine->directory.space_shift;
    uint64_t page = line >> to_page, offset, within_space = (UINT64_C(1) << space_shift) - 1;
    struct location *location = &core->locations[page % LOCATION_COUNT];
    if (location->page != page) {
        uint64_t first_line = page << to_page, address = (first_line & within_space) << machine->line_bits;
        uint32_t backing;
        *location = (struct location){.page = page};
        if (machine->observer.locate(machine->observer.context, space, address, &backing, &offset)) {
            uint64_t backing_space = (1 << SPACE_BITS) + backing % (1 << SPACE_BITS);
            location->shift =
                (backing_space << space_shift) + (offset >> machine->line_bits & within_space) - first_line;
        }
    }
    return line + location->shift;
}

void machine_forget(struct machine *machine, uint32_t space) {
    directory_forget(&machine->directory, space_number(space));
}

struct machine_counts *machine_counts(struct machine *machine) {
    return &machine->counts;
}
