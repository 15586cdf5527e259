/* Laying a core out, and what concerns all of its caches at once. */
#include "analysis/cache/model/frames.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static bool hits_only_store_the_clock(enum policy policy) {
    return policy != POLICY_LFU && policy != POLICY_BIT_PLRU;
}

static const enum level first_levels[] = {LEVEL_L1I, LEVEL_L1D, LEVEL_ITLB, LEVEL_DTLB};

static size_t room_for(const struct geometry *geometry, enum level level) {
    size_t slots = cache_slot_count(geometry, level);
    return is_tlb(level) || slots > FAST_PATH_SLOTS ? slots : FAST_PATH_SLOTS;
}

bool core_can_give_keys(const struct geometry *geometry) {
    size_t slots = 0;
    for (size_t i = 0; i < COUNT_OF(first_levels); i++) {
        slots += room_for(geometry, first_levels[i]);
        if (!hits_only_store_the_clock(geometry->levels[first_levels[i]].policy))
            return false;
    }
    return slots <= VACANT_SLOT && !geometry->classify_conflicts;
}

/* NULL for the outer levels, and for queues. */
static struct cache *cache_at(struct core *core, enum level level) {
    struct cache *const caches[LEVEL_COUNT] = {
        [LEVEL_L1I] = &core->sides[SIDE_CODE].cache,
        [LEVEL_L1D] = &core->sides[SIDE_DATA].cache,
        [LEVEL_L2] = core->queued_second.tags ? NULL : &core->second,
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

/* Gives each cache its LRU times: in the core's row, if the shortcut is to store there. */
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
    core->other_lru_times = allocate_aligned(others, sizeof *core->other_lru_times);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (cache_at(core, level))
            cache_init(cache_at(core, level), geometry, level,
                       is_in_row[level] ? core->lru_times + starts[level]
                                        : core->other_lru_times + other_starts[level],
                       machine->is_fast_path && level <= LEVEL_L1D ? core->fast_path_tags + starts[level]
                                                                   : NULL);
}

void drop_all_keys(struct core *core) {
    for (size_t slot = 0; slot < core->sides[SIDE_DATA].first_slot; slot++)
        clear_inline_caches(core, slot);
    for (enum request_kind kind = REQUEST_READ; kind <= REQUEST_FETCH; kind++) {
        for (size_t slot = 0; slot < core->slot_count; slot++)
            *key_of(core, kind, slot) = NO_KEY;
        *key_of(core, kind, VACANT_SLOT) = NO_KEY;
    }
}

void guess_pages_afresh(struct side *side) {
    memset(side->page_guesses, 0, sizeof side->page_guesses);
    for (uint32_t slot = 0; slot < side->tlb.sets * side->tlb.stride; slot++) {
        uint64_t page = side->tlb.tags[slot];
        struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
        if (page != EMPTY_TAG)
            *guess = (struct page_guess){page, side->first_tlb_slot + slot, guess->count + 1};
    }
    side->victim_count = 0;
}

/* Each slot stands for its own page, so that its LRU time goes nowhere. */
static void separate_slots_from_pages(struct core *core) {
    for (uint32_t slot = 0; slot < core->slot_count; slot++)
        core->pages[slot] = FIRST_HINT + slot;
    core->sides[SIDE_DATA].gathered_at = core->sides[SIDE_DATA].true_until = 0;
    drop_all_keys(core);
}

struct core *core_create(struct machine *machine, uint32_t number) {
    const struct geometry *geometry = &machine->geometry;
    /* allocate_aligned would touch all of it. */
    char *block = allocate(1, sizeof(struct core) + UINT16_MAX);
    struct core *core =
        (struct core *)(block + (uint16_t)(HINT_BITS_CONTROL - ((uintptr_t)block + WRITE_KEY_BASE)));
    size_t starts[LEVEL_COUNT] = {0};
    core->block = block;
    core->machine = machine;
    core->as_user = number + 1 < SEVERAL_USERS ? number + 1 : SEVERAL_USERS + 1;
    core->page_shift = machine->page_bits - machine->line_bits;
    core->number = (uint16_t)number;
    if (machine->puts_off_second_level)
        core->queued_second = queues_create(geometry, LEVEL_L2);
    init_caches(core, machine, starts);
    for (size_t i = 0; i < HINT_COUNT; i++)
        core->hints[i] = FIRST_HINT + VACANT_SLOT;
    separate_slots_from_pages(core);
    init_side(&core->sides[SIDE_CODE], starts[LEVEL_L1I], starts[LEVEL_ITLB]);
    init_side(&core->sides[SIDE_DATA], starts[LEVEL_L1D], starts[LEVEL_DTLB]);
    struct side *data = &core->sides[SIDE_DATA];
    data->drops_hints = machine_has_small_pages(machine);
    data->uses_frames = machine->is_fast_path && data->drops_hints && data->tlb.stride == WAY_GROUP &&
                        __builtin_popcount(data->tlb.sets) == 1 && core->slot_count <= FIRST_FRAME_SLOT;
    data->times_pages_lazily = machine_times_pages_lazily(machine);
    data->has_one_wide_set =
        data->times_pages_lazily && data->tlb.sets == 1 && data->tlb.stride <= VICTIM_LIMIT;
    if (geometry->prefetcher != PREFETCH_NONE)
        core->prefetched = allocate(cache_slot_count(geometry, LEVEL_L1D), sizeof *core->prefetched);
    return core;
}

void core_free(struct core *core) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (cache_at(core, level))
            cache_free(cache_at(core, level));
    queues_free(core->queued_second);
    free(core->prefetched);
    free(core->other_lru_times);
    free(core->block);
}

void core_separate_lru_times(struct core *core) {
    const struct side *side = &core->sides[SIDE_DATA];
    for (size_t slot = 0; slot < (size_t)side->cache.sets * side->cache.stride; slot++)
        hand_lru_time_to_page(core, side->first_slot + slot);
    if (side->uses_frames)
        leave_frames(core);
    separate_slots_from_pages(core);
}

void core_rewind(struct core *core) {
    /* LRU times of caches and of TLBs are renumbered apart, and can then no longer be compared. */
    if (core->machine->is_simple)
        core_separate_lru_times(core);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (cache_at(core, level))
            cache_rewind(cache_at(core, level));
}
