#include "cachesim/core.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_PAGE_BITS = 12 };

/* One run ticks at most this often for each request: a few times for each line that it covers. */
enum { TICKS_PER_REQUEST = 64 };

static bool hits_only_store_the_clock(enum policy policy) {
    return policy != POLICY_LFU && policy != POLICY_BIT_PLRU;
}

static const enum level first_levels[] = {LEVEL_L1I, LEVEL_L1D, LEVEL_ITLB, LEVEL_DTLB};

static bool can_give_keys(const struct geometry *geometry) {
    size_t slots = 0;
    for (size_t i = 0; i < COUNT_OF(first_levels); i++) {
        slots += cache_slot_count(geometry, first_levels[i]);
        if (!hits_only_store_the_clock(geometry->levels[first_levels[i]].policy))
            return false;
    }
    return slots <= HINTED_SLOT_LIMIT && !geometry->classify_conflicts;
}

static bool is_simple(const struct geometry *geometry) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (geometry->levels[level].policy != POLICY_LRU)
            return false;
    return geometry->line_size == 64 && can_give_keys(geometry) && geometry->prefetcher == PREFETCH_NONE;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

struct machine *machine_create(const struct geometry *geometry, const struct machine_observer *observer) {
    struct machine *machine = allocate(1, sizeof *machine);
    machine->geometry = *geometry;
    machine->observer = *observer;
    machine->step = has_avx2() ? step_avx2 : step_plain;
    machine->settle = has_avx2() ? settle_avx2 : settle_plain;
    machine->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
    machine->page_bits = (unsigned)__builtin_ctz(geometry->page_size);
    machine->clock = FIRST_TICK;
    machine->is_simple = is_simple(geometry);
    machine->gives_keys = can_give_keys(geometry);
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

static void init_side(struct side *side, size_t first_slot, size_t first_tlb_slot) {
    size_t slots = (size_t)side->cache.sets * side->cache.stride;
    side->first_slot = (uint32_t)first_slot;
    side->first_tlb_slot = (uint32_t)first_tlb_slot;
    for (side->group_shift = 3; slots > (size_t)64 << side->group_shift;)
        side->group_shift++;
    side->keyed_groups = allocate((size_t)side->tlb.sets * side->tlb.stride, sizeof *side->keyed_groups);
}

static struct core *create_core(const struct geometry *geometry, uint32_t number) {
    struct core *core = allocate(1, sizeof *core);
    size_t starts[LEVEL_COUNT] = {0}, other_starts[LEVEL_COUNT] = {0}, slots = 0, others = 0;
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        bool is_first = level != LEVEL_L2 && level != LEVEL_L2TLB;
        size_t count = level == LEVEL_LL ? 0 : cache_slot_count(geometry, level);
        starts[level] = slots;
        other_starts[level] = is_first && geometry->levels[level].policy != POLICY_FIFO ? SIZE_MAX : others;
        slots += is_first ? count : 0;
        others += other_starts[level] == SIZE_MAX ? 0 : count;
    }
    core->number = (uint16_t)number;
    core->slot_count = (uint32_t)slots;
    core->ranks = allocate_aligned(slots, sizeof *core->ranks);
    core->pages = allocate_aligned(slots, sizeof *core->pages);
    core->keys = allocate_aligned(2 * slots, sizeof *core->keys);
    core->other_ranks = allocate_aligned(others, sizeof *core->other_ranks);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (level != LEVEL_LL)
            cache_init(cache_at(core, level), geometry, level,
                       other_starts[level] == SIZE_MAX ? core->ranks + starts[level]
                                                       : core->other_ranks + other_starts[level]);
    init_side(&core->sides[SIDE_CODE], starts[LEVEL_L1I], starts[LEVEL_ITLB]);
    init_side(&core->sides[SIDE_DATA], starts[LEVEL_L1D], starts[LEVEL_DTLB]);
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
    free(core->sides[SIDE_CODE].keyed_groups);
    free(core->sides[SIDE_DATA].keyed_groups);
    free(core->prefetched);
    free(core->ranks);
    free(core->pages);
    free(core->keys);
    free(core->other_ranks);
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

static void drop_all_keys(struct core *core) {
    memset(core->keys, 0, 2 * sizeof *core->keys * core->slot_count);
}

size_t machine_run(struct machine *machine, const struct strand *strand, size_t due, size_t count) {
    if (machine->clock > UINT32_MAX - TICKS_PER_REQUEST * RUN_LIMIT) {
        machine_flush(machine);
        for_each_private_cache(machine, cache_rewind);
        cache_rewind(&machine->last);
        machine->clock = FIRST_TICK;
    }
    struct core *core = machine->cores[strand->core];
    if (!core)
        core = machine->cores[strand->core] = create_core(&machine->geometry, strand->core);
    if (core->space != strand->space)
        drop_all_keys(core);
    core->space = strand->space;
    core->first_line = space_number(strand->space) << machine->directory.space_shift;
    return machine->step(machine, core, strand, due, count);
}

void machine_flush(struct machine *machine) {
    if (machine->last_visit_count)
        machine->settle(machine);
    if (machine->outcome_count)
        machine->observer.observe(machine->observer.context, machine->outcomes, machine->outcome_count);
    machine->outcome_count = 0;
}

void machine_remap(struct machine *machine) {
    machine->has_shared_mappings = true;
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        if (machine->cores[i]) {
            memset(machine->cores[i]->locations, 0, sizeof machine->cores[i]->locations);
            drop_all_keys(machine->cores[i]);
        }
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
    machine_flush(machine);
    return &machine->counts;
}
