#include "analysis/cache/model/splice.h"

#include "analysis/cache/model/fast_path.h"

#include "base/memory.h"

#include <assert.h>
#include <string.h>

enum { FIRST_LEVELS = 4 };

static struct cache *first_level(struct core *core, unsigned index) {
    return index % 2 ? &core->sides[index / 2].tlb : &core->sides[index / 2].cache;
}

INLINE size_t first_slot(const struct core *core, const struct cache *cache) {
    return (size_t)(cache->lru_times - core->lru_times);
}

static void guess_all_pages_afresh(struct core *core) {
    guess_pages_afresh(&core->sides[SIDE_CODE]);
    guess_pages_afresh(&core->sides[SIDE_DATA]);
}

static void never_wait(void *context) {
    (void)context;
}

struct machine *machine_for_slices(const struct geometry *geometry, struct machine_observer observer) {
    struct geometry inner = *geometry;
    inner.levels[LEVEL_LL] = geometry->levels[LEVEL_L1D]; /* it is never reached */
    inner.levels[LEVEL_LL].inclusive = false;
    observer.await_completion = never_wait;
    return machine_create(&inner, &observer);
}

bool machine_end_slice(struct machine *machine, struct ending *ending) {
    struct core *core = machine->core;
    if (!core)
        return false;
    bool fits_clock = !machine->has_rewound && machine->clock < TICKS_PER_RUN;
    recent_forget_all(&machine->recent);
    core_separate_lru_times(core);
    ending->clock = machine->clock;
    memcpy(ending->lru_times, core->lru_times, core->slot_count * sizeof *core->lru_times);
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        struct cache *cache = first_level(core, i);
        size_t slots = (size_t)cache->sets * cache->stride;
        memcpy(ending->tags + first_slot(core, cache), cache->tags, slots * sizeof *cache->tags);
        memset(cache->tags, EMPTY_TAG, slots * sizeof *cache->tags);
        for (size_t set = 0; set < slots; set += cache->stride)
            memset(cache->lru_times + set, 0, cache->ways * sizeof *cache->lru_times);
    }
    guess_all_pages_afresh(core);
    machine->clock = FIRST_TICK;
    machine->has_rewound = false;
    return fits_clock;
}

INLINE uint64_t virtual_line(const struct core *core, const struct access_result *result) {
    return core->first_line + request_address(result->part) / 64;
}

bool results_hold(struct core *core, const struct access_result *results, size_t count) {
    struct machine *machine = core->machine;
    if (!machine->has_shared_mappings)
        return true;
    for (const struct access_result *result = results; result < results + count; result++) {
        __builtin_prefetch(result + RESULTS_AHEAD);
        if (is_own_region(core, result->part) || result->marker)
            continue;
        uint64_t line = virtual_line(core, result);
        if (real_line(machine, core, core->space, line) != line)
            return false;
    }
    return true;
}

void splice_begin(struct splice *splice, struct core *core) {
    assert(core->machine->offloads_lower);
    recent_forget_all(&core->machine->recent);
    core_separate_lru_times(core);
    splice->core = core;
    splice->clock = core->machine->clock;
    splice->open_tlb_sets = core->sides[SIDE_DATA].tlb.sets;
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        const struct cache *cache = first_level(core, i);
        for (size_t set = 0; set < cache->sets; set++)
            splice->doubts[first_slot(core, cache) + set * cache->stride] = (uint16_t)cache->ways;
    }
}

/* For a miss on the second machine. What it hit in between does not matter: those tags are newer anyway. */
INLINE bool truly_misses(struct splice *splice, struct cache *cache, uint32_t set, uint64_t tag) {
    uint16_t *doubts = &splice->doubts[first_slot(splice->core, cache) + set];
    if (!unlikely(*doubts))
        return true;
    uint32_t found = cache_find(cache, set, tag), freed = found == NO_SLOT ? cache_lowest(cache, set) : found;
    uint32_t slot = set + cache->ways - (*doubts)--; /* the second machine fills its ways in order */
    cache->tags[freed] = cache->tags[slot];
    cache->lru_times[freed] = cache->lru_times[slot];
    cache->tags[slot] = tag;
    cache->lru_times[slot] = ++splice->clock;
    splice->open_tlb_sets -= !*doubts && cache == &splice->core->sides[SIDE_DATA].tlb;
    return found == NO_SLOT;
}

__attribute__((noinline)) static void judge(struct splice *splice, const struct access_result *result,
                                            uint32_t site) {
    struct core *core = splice->core;
    struct machine *machine = core->machine;
    enum request_kind kind = request_kind(result->part);
    struct visit visit = {machine,
                          core,
                          kind != REQUEST_FETCH,
                          true,
                          .part = result->part,
                          .writes = kind == REQUEST_WRITE && machine->geometry.coherent,
                          .counted = true};
    struct side *side = &core->sides[visit.side];
    uint64_t line = virtual_line(core, result), page = line >> core->page_shift;
    uint32_t set = line % FAST_PATH_SETS * side->cache.stride, slot = set + request_place(result->part);
    if (result->missed & TLB_MISSES && truly_misses(splice, &side->tlb, cache_set(&side->tlb, page), page)) {
        visit.missed = result->missed & TLB_MISSES;
        side->tlb_misses++;
    }
    note_user(machine, core, result->part);
    if (result->flags & RESULT_PENDING && truly_misses(splice, &side->cache, set, line))
        miss_first_level(&visit, line, false);
    side->cache.tags[slot] = line;
    report(&visit, site, line, line);
}

/* Copies misses that are beyond doubt and in the core's own regions, while the page has room. Returns where
 * it stopped. */
static const struct access_result *copy_sure_misses(const struct splice *splice,
                                                    const struct access_result *result,
                                                    const struct access_result *end, const uint32_t *sites) {
    struct core *core = splice->core;
    struct machine *machine = core->machine;
    struct side *data = &core->sides[SIDE_DATA];
    struct access_result *next = machine->next_result;
    size_t strides[] = {core->sides[SIDE_CODE].cache.stride, data->cache.stride};
    uint64_t *tags[] = {core->sides[SIDE_CODE].cache.tags, data->cache.tags};
    uint64_t first_line = core->first_line, tlb_misses = 0;
    uint32_t salt = core->user_salt, as_user = core->as_user;
    uint32_t unsure =
        STATUS_WORD(1 << LEVEL_ITLB | (splice->open_tlb_sets != 0) << LEVEL_DTLB, 0, 0, UINT8_MAX);
    if (end - result > machine->last_result - next)
        end = result + (machine->last_result - next);
    for (; result < end; result++, next++) {
        __builtin_prefetch(result + RESULTS_AHEAD);
        __builtin_prefetch(next + RESULTS_AHEAD, 1);
        request part = result->part;
        size_t side = request_kind(part) != REQUEST_FETCH, set = part / 64 % FAST_PATH_SETS * strides[side];
        if (unlikely(status_of(result) & unsure || splice->doubts[side * FAST_PATH_SLOTS + set] ||
                     machine->users[user_index(part, salt)] != as_user))
            break;
        tags[side][set + request_place(part)] = first_line + request_address(part) / 64;
        tlb_misses += result->missed >> LEVEL_DTLB & 1;
        *next = *result;
        next->site = sites[result->site];
    }
    data->tlb_misses += tlb_misses;
    machine->next_result = next;
    return result;
}

void splice_results(struct splice *splice, const struct access_result *results, size_t count,
                    const uint32_t *sites) {
    const struct access_result *end = results + count;
    for (const struct access_result *next = results;
         (next = copy_sure_misses(splice, next, end, sites)) < end; next++)
        if (!next->marker)
            judge(splice, next, sites[next->site]);
}

/* Copies a set's final state from the worker. Splicing has kept a cache's tags up to date, and a TLB's until
 * the set filled. */
static void take_over_set(const struct splice *splice, struct cache *cache, uint32_t set, bool is_tlb,
                          const struct ending *ending) {
    size_t start = first_slot(splice->core, cache) + set;
    uint32_t used = cache->ways - splice->doubts[start], origin = splice->core->machine->clock;
    if (is_tlb && used == cache->ways)
        memcpy(cache->tags + set, ending->tags + start, used * sizeof *cache->tags);
    for (uint32_t way = 0; way < used; way++)
        if (cache->tags[set + way] != EMPTY_TAG)
            cache->lru_times[set + way] = origin + ending->lru_times[start + way];
}

void splice_end(const struct splice *splice, const struct ending *ending) {
    struct core *core = splice->core;
    recent_forget_all(&core->machine->recent);
    machine_reserve_ticks(core->machine, ending->clock);
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        struct cache *cache = first_level(core, i);
        for (uint32_t set = 0; set < cache->sets * cache->stride; set += cache->stride)
            take_over_set(splice, cache, set, i % 2, ending);
    }
    guess_all_pages_afresh(core);
    core->machine->clock += ending->clock;
}
