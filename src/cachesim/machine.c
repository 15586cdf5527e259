#include "cachesim/frames.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_PAGE_BITS = 12 };

/* A request ticks a few times for each line that it covers. */
_Static_assert(TICKS_PER_RUN / RUN_LIMIT >= 64, "the clock must not wrap within a run");

static bool hits_only_store_the_clock(enum policy policy) {
    return policy != POLICY_LFU && policy != POLICY_BIT_PLRU;
}

static const enum level first_levels[] = {LEVEL_L1I, LEVEL_L1D, LEVEL_ITLB, LEVEL_DTLB};

static size_t room_for(const struct geometry *geometry, enum level level) {
    size_t slots = cache_slot_count(geometry, level);
    return is_tlb(level) || slots > EXPRESS_SLOTS ? slots : EXPRESS_SLOTS;
}

static bool can_give_keys(const struct geometry *geometry) {
    size_t slots = 0;
    for (size_t i = 0; i < COUNT_OF(first_levels); i++) {
        slots += room_for(geometry, first_levels[i]);
        if (!hits_only_store_the_clock(geometry->levels[first_levels[i]].policy))
            return false;
    }
    return slots <= VACANT_SLOT && !geometry->classify_conflicts;
}

static bool is_simple(const struct geometry *geometry) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (geometry->levels[level].policy != POLICY_LRU)
            return false;
    return geometry->line_size == 64 && can_give_keys(geometry) && geometry->prefetcher == PREFETCH_NONE;
}

static bool is_express(const struct geometry *geometry) {
    const struct shape *levels = geometry->levels;
    uint64_t second_sets = geometry_capacity(geometry, LEVEL_L2) / levels[LEVEL_L2].ways;
    for (enum level level = LEVEL_L1I; level <= LEVEL_L1D; level++)
        if (levels[level].ways > 2 * WAY_GROUP ||
            geometry_capacity(geometry, level) != EXPRESS_SETS * levels[level].ways)
            return false;
    return is_simple(geometry) && __builtin_popcountll(second_sets) == 1 &&
           levels[LEVEL_L2].ways <= 2 * WAY_GROUP;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

static void start_page(struct machine *machine, struct outcome *page) {
    machine->page = machine->next_outcome = machine->first_pending = page;
    machine->last_outcome = page + PAGE_OUTCOMES - 1 - REMARK_LIMIT;
}

struct machine *machine_create(const struct geometry *geometry, const struct machine_observer *observer) {
    struct machine *machine = allocate_aligned(1, sizeof *machine);
    machine->geometry = *geometry;
    machine->observer = *observer;
    machine->step = has_avx2() ? step_avx2 : step_plain;
    machine->settle = has_avx2() ? settle_avx2 : settle_plain;
    machine->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
    machine->page_bits = (unsigned)__builtin_ctz(geometry->page_size);
    machine->descend = has_avx2() ? descend_avx2 : descend_plain;
    machine->clock = machine->lower.clock = FIRST_TICK;
    machine->is_simple = is_simple(geometry);
    machine->is_express = is_express(geometry);
    machine->gives_keys = can_give_keys(geometry);
    machine->lower.directory.space_shift = REQUEST_ADDRESS_BITS - machine->line_bits;
    machine->outer_has_last = machine->is_simple && !geometry->levels[LEVEL_LL].inclusive;
    machine->puts_off_second_level =
        machine->is_express && machine->outer_has_last && !geometry->levels[LEVEL_L2].inclusive;
    machine->lends_lower = machine->puts_off_second_level && observer->await_settling;
    machine->outer = outer_create(geometry, machine->outer_has_last);
    machine->last = &machine->outer->last;
    machine->strand.core = CORE_LIMIT;
    start_page(machine, observer->turn_page ? observer->turn_page(observer->context, 0)
                                            : allocate(PAGE_OUTCOMES, sizeof *machine->page));
    return machine;
}

/* NULL for the outer levels. */
static struct cache *cache_at(struct core *core, enum level level) {
    struct cache *const caches[LEVEL_COUNT] = {
        [LEVEL_L1I] = &core->sides[SIDE_CODE].cache,
        [LEVEL_L1D] = &core->sides[SIDE_DATA].cache,
        [LEVEL_L2] = &core->second,
        [LEVEL_ITLB] = &core->sides[SIDE_CODE].tlb,
        [LEVEL_DTLB] = &core->sides[SIDE_DATA].tlb,
    };
    return caches[level];
}

static void init_side(struct side *side, size_t first_slot, size_t first_tlb_slot) {
    size_t slots = (size_t)side->cache.sets * side->cache.stride;
    side->first_slot = (uint32_t)first_slot;
    side->first_tlb_slot = (uint32_t)first_tlb_slot;
    for (side->group_shift = 3; slots > (size_t)64 << side->group_shift;)
        side->group_shift++;
}

/* Gives each cache its ranks: in the core's row, if the shortcut is to store there. */
static void init_caches(struct core *core, const struct machine *machine, size_t starts[LEVEL_COUNT]) {
    const struct geometry *geometry = &machine->geometry;
    size_t other_starts[LEVEL_COUNT], others = 0;
    bool is_in_row[LEVEL_COUNT] = {0};
    for (size_t i = 0; machine->gives_keys && i < COUNT_OF(first_levels); i++) {
        is_in_row[first_levels[i]] = geometry->levels[first_levels[i]].policy != POLICY_FIFO;
        starts[first_levels[i]] = core->slot_count;
        core->slot_count += (uint32_t)room_for(geometry, first_levels[i]);
    }
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        other_starts[level] = others;
        others += !cache_at(core, level) || is_in_row[level] ? 0 : cache_slot_count(geometry, level);
    }
    core->other_ranks = allocate_aligned(others, sizeof *core->other_ranks);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (cache_at(core, level))
            cache_init(cache_at(core, level), geometry, level,
                       is_in_row[level] ? core->ranks + starts[level]
                                        : core->other_ranks + other_starts[level]);
}

static void drop_all_keys(struct core *core) {
    for (enum request_kind kind = REQUEST_READ; kind <= REQUEST_FETCH; kind++) {
        for (size_t slot = 0; slot < core->slot_count; slot++)
            *key_of(core, kind, slot) = NO_KEY;
        *key_of(core, kind, VACANT_SLOT) = NO_KEY;
    }
}

/* Each slot stands for its own page, so that its rank goes nowhere. */
static void part_slots_from_pages(struct core *core) {
    for (uint32_t slot = 0; slot < core->slot_count; slot++)
        core->pages[slot] = FIRST_HINT + slot;
    core->sides[SIDE_DATA].gathered_at = core->sides[SIDE_DATA].true_until = 0;
    drop_all_keys(core);
}

static struct core *create_core(struct machine *machine, uint32_t number) {
    const struct geometry *geometry = &machine->geometry;
    /* allocate_aligned would touch all of it. */
    char *block = allocate(1, sizeof(struct core) + _Alignof(struct core));
    struct core *core = (struct core *)(block + -(uintptr_t)block % _Alignof(struct core));
    size_t starts[LEVEL_COUNT] = {0};
    core->block = block;
    core->machine = machine;
    core->as_user = (uint16_t)(number + 1 < SEVERAL_USERS ? number + 1 : SEVERAL_USERS + 1);
    core->page_shift = machine->page_bits - machine->line_bits;
    core->number = (uint16_t)number;
    init_caches(core, machine, starts);
    for (size_t i = 0; i < HINT_COUNT; i++)
        core->hints[i] = FIRST_HINT + VACANT_SLOT;
    part_slots_from_pages(core);
    init_side(&core->sides[SIDE_CODE], starts[LEVEL_L1I], starts[LEVEL_ITLB]);
    init_side(&core->sides[SIDE_DATA], starts[LEVEL_L1D], starts[LEVEL_DTLB]);
    struct side *data = &core->sides[SIDE_DATA];
    data->drops_hints = machine_has_small_pages(machine);
    data->uses_frames = machine->is_express && data->drops_hints && data->tlb.stride == WAY_GROUP &&
                        __builtin_popcount(data->tlb.sets) == 1 && core->slot_count <= FIRST_FRAME_SLOT;
    data->ranks_pages_lazily = machine_ranks_pages_lazily(machine);
    data->has_one_wide_set =
        data->ranks_pages_lazily && data->tlb.sets == 1 && data->tlb.stride <= VICTIM_LIMIT;
    if (geometry->prefetcher != PREFETCH_NONE)
        core->prefetched = allocate(cache_slot_count(geometry, LEVEL_L1D), sizeof *core->prefetched);
    return core;
}

static void free_core(struct core *core) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (cache_at(core, level))
            cache_free(cache_at(core, level));
    free(core->prefetched);
    free(core->other_ranks);
    free(core->block);
}

void machine_destroy(struct machine *machine) {
    for (size_t i = 0; i < CORE_LIMIT; i++)
        if (machine->cores[i])
            free_core(machine->cores[i]);
    outer_destroy(machine->outer);
    if (!machine->observer.turn_page)
        free(machine->page);
    directory_free(&machine->lower.directory);
    free(machine);
}

/* Ranks of caches and of TLBs are renumbered apart, and can then no longer be compared. */
static void prepare_to_rewind(struct core *core) {
    const struct side *side = &core->sides[SIDE_DATA];
    for (size_t slot = 0; slot < (size_t)side->cache.sets * side->cache.stride; slot++)
        hand_rank_to_page(core, side->first_slot + slot);
    if (side->uses_frames)
        leave_frames(core);
    part_slots_from_pages(core);
}

static void rewind_clock(struct machine *machine) {
    finish_pending(machine);
    recent_forget_all(&machine->recent);
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        struct core *core = machine->cores[i];
        if (core && machine->is_simple)
            prepare_to_rewind(core);
        for (enum level level = 0; core && level < LEVEL_COUNT; level++)
            if (cache_at(core, level) && !(level == LEVEL_L2 && machine->lends_lower))
                cache_rewind(cache_at(core, level));
    }
    if (!machine->outer_has_last)
        cache_rewind(machine->last);
    if (!machine->lends_lower)
        machine->lower.clock = FIRST_TICK;
    machine->clock = FIRST_TICK;
}

/* The second levels' clock must not be ahead of the machine's, which is the one that is watched. */
static void take_lower_back(struct machine *machine) {
    machine_flush(machine);
    machine->observer.await_settling(machine->observer.context);
    machine->lends_lower = false;
    machine->outer->lent_core = NULL;
    cache_rewind(&machine->core->second);
    machine->lower.clock = FIRST_TICK;
}

static void add_core(struct machine *machine, uint32_t number) {
    if (machine->lends_lower && machine->core)
        take_lower_back(machine);
    machine->cores[number] = create_core(machine, number);
    if (machine->lends_lower) {
        machine_flush(machine);
        machine->observer.await_settling(machine->observer.context);
        machine->outer->lent_core = machine->cores[number];
    }
}

static void announce(struct machine *machine, const struct strand *strand) {
    machine->strand = (struct outcome){
        .strand = {strand->thread, strand->space}, .core = strand->core, .remark = REMARK_STRAND};
    if (machine->next_outcome > machine->page && machine->next_outcome[-1].remark == REMARK_STRAND)
        machine->next_outcome[-1] = machine->strand;
    else
        add_outcome(machine, machine->strand);
    machine->first_pending = machine->next_outcome;
}

static void change_strand(struct machine *machine, const struct strand *strand) {
    finish_pending(machine);
    if (!machine->cores[strand->core])
        add_core(machine, strand->core);
    struct core *core = machine->core = machine->cores[strand->core];
    if (core->space != strand->space)
        drop_all_keys(core);
    core->space = strand->space;
    core->first_line = space_number(strand->space) << machine->lower.directory.space_shift;
    core->user_salt = user_salt((uint32_t)space_number(strand->space));
    announce(machine, strand);
}

struct core *machine_enter(struct machine *machine, const struct strand *strand) {
    const struct outcome *last = &machine->strand;
    if (machine->clock > UINT32_MAX - TICKS_PER_RUN)
        rewind_clock(machine);
    if (last->strand.thread != strand->thread || last->strand.space != strand->space ||
        last->core != strand->core)
        change_strand(machine, strand);
    return machine->core;
}

size_t machine_run(struct machine *machine, const struct strand *strand, size_t due, size_t count) {
    return machine->step(machine, machine_enter(machine, strand), strand, due, count);
}

bool machine_takes_probes(const struct machine *machine) {
    return machine->is_express && has_avx2();
}

void machine_feed(struct machine *machine, struct reuse *reuse) {
    recent_forget_all(&machine->recent);
    machine->recent.reuse = reuse;
    for (size_t i = 0; i < CORE_LIMIT; i++)
        if (machine->cores[i])
            drop_all_keys(machine->cores[i]);
}

void machine_advance_reuse(struct machine *machine, uint64_t time) {
    if (reuse_advance(machine->recent.reuse, time))
        recent_forget_all(&machine->recent);
}

size_t machine_outcome_count(const struct machine *machine) {
    return (size_t)(machine->next_outcome - machine->page);
}

void machine_flush(struct machine *machine) {
    const struct machine_observer *observer = &machine->observer;
    size_t count = machine_outcome_count(machine);
    finish_pending(machine);
    if (!observer->turn_page)
        machine_settle(machine, machine->page, count);
    start_page(machine, observer->turn_page ? observer->turn_page(observer->context, count) : machine->page);
}

void machine_settle(struct machine *machine, struct outcome *outcomes, size_t count) {
    machine->settle(machine, outcomes, count);
}

void machine_restart_settled_counts(struct machine *machine) {
    memset(machine->outer->last_misses, 0, sizeof machine->outer->last_misses);
    machine->outer->tlb_misses = 0;
}

void machine_remap(struct machine *machine, uint32_t space, uint64_t address, uint64_t size) {
    uint64_t regions = size ? (size >> REGION_BITS) + 2 : 0;
    for (uint64_t i = 0; i < regions && i < REGION_COUNT; i++)
        machine->users[user_index(address + (i << REGION_BITS), user_salt((uint32_t)space_number(space)))] =
            SEVERAL_USERS;
    machine->has_shared_mappings = true;
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        if (machine->cores[i]) {
            memset(machine->cores[i]->locations, 0, sizeof machine->cores[i]->locations);
            drop_all_keys(machine->cores[i]);
        }
    }
}

uint64_t machine_locate(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    unsigned to_page = SMALL_PAGE_BITS - machine->line_bits,
             space_shift = machine->lower.directory.space_shift;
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
    finish_pending(machine);
    if (machine->lends_lower)
        add_outcome(machine, (struct outcome){.strand.space = space, .remark = REMARK_SPACE_END});
    else
        directory_forget(&machine->lower.directory, space_number(space));
}

struct machine_counts machine_counts(struct machine *machine) {
    if (!machine->observer.turn_page)
        machine_flush(machine);
    struct machine_counts counts = machine->counts;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        for (enum level level = 0; level <= LEVEL_L2; level++)
            counts.misses[level][cause] += machine->lower.misses[level][cause];
        counts.misses[LEVEL_LL][cause] += machine->outer->last_misses[cause];
    }
    for (size_t i = 0; i < CORE_LIMIT; i++)
        for (unsigned side = SIDE_CODE; machine->cores[i] && side <= SIDE_DATA; side++)
            counts.misses[LEVEL_ITLB + side][CAUSE_CAPACITY] += machine->cores[i]->sides[side].tlb_misses;
    counts.misses[LEVEL_L2TLB][CAUSE_CAPACITY] = machine->outer->tlb_misses;
    return counts;
}

void machine_restart_counts(struct machine *machine) {
    machine_flush(machine);
    machine->counts = (struct machine_counts){0};
    memset(machine->lower.misses, 0, sizeof machine->lower.misses);
    for (size_t i = 0; i < CORE_LIMIT; i++)
        for (unsigned side = SIDE_CODE; machine->cores[i] && side <= SIDE_DATA; side++)
            machine->cores[i]->sides[side].tlb_misses = 0;
    if (!machine->observer.turn_page)
        machine_restart_settled_counts(machine);
}
