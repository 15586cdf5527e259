#include "analysis/cache/model/core.h"

#include "base/memory.h"
#include "native/vectors.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL_PAGE_BITS = 12 };

/* A request ticks a few times for each line that it covers. */
_Static_assert(TICKS_PER_RUN / RUN_LIMIT >= 64, "the clock must not wrap within a run");

static bool is_simple(const struct geometry *geometry) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (geometry->levels[level].policy != POLICY_LRU)
            return false;
    return geometry->line_size == 64 && core_can_give_keys(geometry) && geometry->prefetcher == PREFETCH_NONE;
}

static bool is_fast_path(const struct geometry *geometry) {
    const struct shape *levels = geometry->levels;
    uint64_t second_sets = geometry_capacity(geometry, LEVEL_L2) / levels[LEVEL_L2].ways;
    for (enum level level = LEVEL_L1I; level <= LEVEL_L1D; level++)
        if (levels[level].ways > 2 * WAY_GROUP ||
            geometry_capacity(geometry, level) != FAST_PATH_SETS * levels[level].ways)
            return false;
    return is_simple(geometry) && __builtin_popcountll(second_sets) == 1 &&
           levels[LEVEL_L2].ways <= 2 * WAY_GROUP;
}

static void start_page(struct machine *machine, struct access_result *page) {
    machine->page = machine->next_result = machine->first_pending = page;
    machine->last_result = page + PAGE_RESULTS - 1 - MARKER_LIMIT;
}

struct machine *machine_create(const struct geometry *geometry, const struct machine_observer *observer) {
    struct machine *machine = allocate_aligned(1, sizeof *machine);
    machine->geometry = *geometry;
    machine->observer = *observer;
    machine->step = has_wide_vectors() ? step_wide : step_plain;
    machine->complete = has_wide_vectors() ? complete_wide : complete_plain;
    machine->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
    machine->page_bits = (unsigned)__builtin_ctz(geometry->page_size);
    machine->run_l2 = has_wide_vectors() ? run_l2_wide : run_l2_plain;
    machine->clock = FIRST_TICK;
    machine->is_simple = is_simple(geometry);
    machine->is_fast_path = is_fast_path(geometry);
    machine->gives_keys = core_can_give_keys(geometry);
    directory_init(&machine->lower.directory, REQUEST_ADDRESS_BITS - machine->line_bits);
    machine->outer_has_last = machine->is_simple && !geometry->levels[LEVEL_LL].inclusive;
    machine->puts_off_second_level =
        machine->is_fast_path && machine->outer_has_last && !geometry->levels[LEVEL_L2].inclusive;
    machine->offloads_lower = machine->puts_off_second_level && observer->await_completion;
    machine->outer = outer_create(geometry, machine->outer_has_last);
    machine->last = &machine->outer->last;
    machine->requester.core = CORE_LIMIT;
    start_page(machine, observer->exchange_page ? observer->exchange_page(observer->context, 0)
                                                : allocate(PAGE_RESULTS, sizeof *machine->page));
    return machine;
}

void machine_destroy(struct machine *machine) {
    for (size_t i = 0; i < CORE_LIMIT; i++)
        if (machine->cores[i])
            core_free(machine->cores[i]);
    outer_destroy(machine->outer);
    if (!machine->observer.exchange_page)
        free(machine->page);
    directory_free(&machine->lower.directory);
    free(machine);
}

static void rewind_clock(struct machine *machine) {
    finish_pending(machine);
    recent_forget_all(&machine->recent);
    for (size_t i = 0; i < CORE_LIMIT; i++)
        if (machine->cores[i])
            core_rewind(machine->cores[i]);
    if (!machine->outer_has_last)
        cache_rewind(machine->last);
    machine->clock = FIRST_TICK;
    machine->has_rewound = true;
}

static void take_lower_back(struct machine *machine) {
    machine_flush(machine);
    machine->observer.await_completion(machine->observer.context);
    machine->offloads_lower = false;
    machine->outer->offloaded_core = NULL;
}

static void add_core(struct machine *machine, uint32_t number) {
    if (machine->offloads_lower && machine->core)
        take_lower_back(machine);
    machine->cores[number] = core_create(machine, number);
    if (machine->offloads_lower) {
        machine_flush(machine);
        machine->observer.await_completion(machine->observer.context);
        machine->outer->offloaded_core = machine->cores[number];
    }
}

static void announce(struct machine *machine, const struct requester *requester) {
    struct access_result marker = {.requester = {requester->thread, requester->space},
                                   .core = requester->core,
                                   .marker = MARKER_REQUESTER};
    machine->requester = marker;
    machine->next_result -=
        machine->next_result > machine->page && machine->next_result[-1].marker == MARKER_REQUESTER;
    add_result(machine, marker);
    machine->first_pending = machine->next_result;
}

static void change_requester(struct machine *machine, const struct requester *requester) {
    finish_pending(machine);
    if (!machine->cores[requester->core])
        add_core(machine, requester->core);
    struct core *core = machine->core = machine->cores[requester->core];
    if (core->space != requester->space || !core->first_line) {
        drop_all_keys(core);
        core->space = requester->space;
        core->first_line = space_number(requester->space) << machine->lower.directory.space_shift;
        core->user_salt = user_salt((uint32_t)space_number(requester->space));
    }
    announce(machine, requester);
}

void machine_reserve_ticks(struct machine *machine, uint32_t ticks) {
    if ((uint64_t)machine->clock + ticks > UINT32_MAX - TICKS_PER_RUN)
        rewind_clock(machine);
}

struct core *machine_enter(struct machine *machine, const struct requester *requester) {
    const struct access_result *last = &machine->requester;
    machine_reserve_ticks(machine, 0);
    if (last->requester.thread != requester->thread || last->requester.space != requester->space ||
        last->core != requester->core)
        change_requester(machine, requester);
    return machine->core;
}

void machine_run(struct machine *machine, const struct requester *requester, size_t count) {
    assert(count <= RUN_LIMIT);
    machine->step(machine, machine_enter(machine, requester), requester, count);
}

struct contention_alarm *machine_alarm(struct machine *machine) {
    return &machine->alarm;
}

bool machine_takes_probes(const struct machine *machine) {
    return machine->is_fast_path && has_wide_vectors();
}

void machine_feed(struct machine *machine, struct reuse *reuse) {
    assert(!reuse || machine_takes_probes(machine));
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

size_t machine_result_count(const struct machine *machine) {
    return (size_t)(machine->next_result - machine->page);
}

void machine_flush(struct machine *machine) {
    const struct machine_observer *observer = &machine->observer;
    size_t count = machine_result_count(machine);
    finish_pending(machine);
    if (!observer->exchange_page)
        machine_complete(machine, machine->page, count);
    start_page(machine,
               observer->exchange_page ? observer->exchange_page(observer->context, count) : machine->page);
}

void machine_complete(struct machine *machine, struct access_result *results, size_t count) {
    machine->complete(machine, results, count);
}

void machine_restart_completed_counts(struct machine *machine) {
    memset(machine->outer->last_misses, 0, sizeof machine->outer->last_misses);
    machine->outer->tlb_misses = 0;
}

void machine_remap(struct machine *machine, uint32_t space, uint64_t address, uint64_t size) {
    uint64_t regions = size ? (size >> REGION_BITS) + 2 : 0;
    uint32_t salt = user_salt((uint32_t)space_number(space));
    for (uint64_t i = 0; i < regions && i < REGION_COUNT; i++)
        machine->users[user_index(address + (i << REGION_BITS), salt)] = SEVERAL_USERS;
    machine->has_shared_mappings = true;
    for (size_t i = 0; i < CORE_LIMIT; i++) {
        if (machine->cores[i]) {
            memset(machine->cores[i]->locations, 0, sizeof machine->cores[i]->locations);
            drop_all_keys(machine->cores[i]);
        }
    }
}

/* Backings are numbered above all spaces. */
static uint64_t backing_number(uint32_t backing) {
    return (1 << SPACE_BITS) + backing % (1 << SPACE_BITS);
}

uint64_t machine_locate(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    unsigned to_page = SMALL_PAGE_BITS - machine->line_bits,
             space_shift = machine->lower.directory.space_shift;
    uint64_t page = line >> to_page, offset, within_space = (UINT64_C(1) << space_shift) - 1;
    struct line_location *location = &core->locations[page % LOCATION_COUNT];
    if (location->page != page) {
        uint64_t first_line = page << to_page, address = (first_line & within_space) << machine->line_bits;
        uint32_t backing;
        *location = (struct line_location){.page = page};
        if (machine->observer.locate(machine->observer.context, space, address, &backing, &offset)) {
            location->shift = (backing_number(backing) << space_shift) +
                              (offset >> machine->line_bits & within_space) - first_line;
        }
    }
    return line + location->shift;
}

static void forget(struct machine *machine, uint64_t number) {
    finish_pending(machine);
    if (machine->offloads_lower)
        add_result(machine,
                   (struct access_result){.requester.space = (uint32_t)number, .marker = MARKER_SPACE_END});
    else
        directory_forget(&machine->lower.directory, number);
}

void machine_forget(struct machine *machine, uint32_t space) {
    forget(machine, space_number(space));
}

void machine_forget_backing(struct machine *machine, uint32_t backing) {
    forget(machine, backing_number(backing));
}

struct machine_counts machine_counts(struct machine *machine) {
    if (!machine->observer.exchange_page)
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
    if (!machine->observer.exchange_page)
        machine_restart_completed_counts(machine);
}
