#include "analysis/cache/model/splice.h"

#include "analysis/cache/model/express.h"

#include "base/memory.h"

#include <string.h>

enum { FIRST_LEVELS = 4 };

static struct cache *first_level(struct core *core, unsigned index) {
    return index % 2 ? &core->sides[index / 2].tlb : &core->sides[index / 2].cache;
}

INLINE size_t first_slot(const struct core *core, const struct cache *cache) {
    return (size_t)(cache->ranks - core->ranks);
}

static void guess_all_pages_afresh(struct core *core) {
    guess_pages_afresh(&core->sides[SIDE_CODE]);
    guess_pages_afresh(&core->sides[SIDE_DATA]);
}

static void never_wait(void *context) {
    (void)context;
}

struct machine *machine_for_stretches(const struct geometry *geometry, struct machine_observer observer) {
    struct geometry inner = *geometry;
    inner.levels[LEVEL_LL] = geometry->levels[LEVEL_L1D]; /* it is never reached */
    inner.levels[LEVEL_LL].inclusive = false;
    observer.await_settling = never_wait;
    return machine_create(&inner, &observer);
}

bool machine_end_stretch(struct machine *machine, struct ending *ending) {
    struct core *core = machine->core;
    bool fits_clock = !machine->has_rewound && machine->clock < TICKS_PER_RUN;
    recent_forget_all(&machine->recent);
    core_part_ranks(core);
    ending->clock = machine->clock;
    memcpy(ending->ranks, core->ranks, core->slot_count * sizeof *core->ranks);
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        struct cache *cache = first_level(core, i);
        size_t slots = (size_t)cache->sets * cache->stride;
        memcpy(ending->tags + first_slot(core, cache), cache->tags, slots * sizeof *cache->tags);
        memset(cache->tags, EMPTY_TAG, slots * sizeof *cache->tags);
        for (size_t set = 0; set < slots; set += cache->stride)
            memset(cache->ranks + set, 0, cache->ways * sizeof *cache->ranks);
    }
    guess_all_pages_afresh(core);
    machine->clock = FIRST_TICK;
    machine->has_rewound = false;
    return fits_clock;
}

INLINE uint64_t virtual_line(const struct core *core, const struct outcome *outcome) {
    return core->first_line + request_address(outcome->part) / 64;
}

bool outcomes_hold(struct core *core, const struct outcome *outcomes, size_t count) {
    struct machine *machine = core->machine;
    if (!machine->has_shared_mappings)
        return true;
    for (const struct outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
        __builtin_prefetch(outcome + OUTCOMES_AHEAD);
        if (is_own_region(core, outcome->part) || outcome->remark)
            continue;
        uint64_t line = virtual_line(core, outcome);
        if (real_line(machine, core, core->space, line) != line)
            return false;
    }
    return true;
}

void splice_begin(struct splice *splice, struct core *core) {
    recent_forget_all(&core->machine->recent);
    core_part_ranks(core);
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
    cache->ranks[freed] = cache->ranks[slot];
    cache->tags[slot] = tag;
    cache->ranks[slot] = ++splice->clock;
    splice->open_tlb_sets -= !*doubts && cache == &splice->core->sides[SIDE_DATA].tlb;
    return found == NO_SLOT;
}

__attribute__((noinline)) static void judge(struct splice *splice, const struct outcome *outcome,
                                            uint32_t site) {
    struct core *core = splice->core;
    struct machine *machine = core->machine;
    enum request_kind kind = request_kind(outcome->part);
    struct visit visit = {machine,
                          core,
                          kind != REQUEST_FETCH,
                          true,
                          .part = outcome->part,
                          .writes = kind == REQUEST_WRITE && machine->geometry.coherent,
                          .counted = true};
    struct side *side = &core->sides[visit.side];
    uint64_t line = virtual_line(core, outcome), page = line >> core->page_shift;
    uint32_t set = line % EXPRESS_SETS * side->cache.stride, slot = set + request_place(outcome->part);
    if (outcome->missed & TLB_MISSES && truly_misses(splice, &side->tlb, cache_set(&side->tlb, page), page)) {
        visit.missed = outcome->missed & TLB_MISSES;
        side->tlb_misses++;
    }
    note_user(machine, core, outcome->part);
    if (outcome->flags & OUTCOME_PENDING && truly_misses(splice, &side->cache, set, line))
        miss_first_level(&visit, line, false);
    side->cache.tags[slot] = line;
    report(&visit, site, line, line);
}

/* Copies misses that are beyond doubt and in the core's own regions, while the page has room. Returns where
 * it stopped. */
static const struct outcome *copy_sure_misses(const struct splice *splice, const struct outcome *outcome,
                                              const struct outcome *end, const uint32_t *sites) {
    struct core *core = splice->core;
    struct machine *machine = core->machine;
    struct side *data = &core->sides[SIDE_DATA];
    struct outcome *next = machine->next_outcome;
    size_t strides[] = {core->sides[SIDE_CODE].cache.stride, data->cache.stride};
    uint64_t *tags[] = {core->sides[SIDE_CODE].cache.tags, data->cache.tags};
    uint64_t first_line = core->first_line, tlb_misses = 0;
    uint32_t salt = core->user_salt, as_user = core->as_user;
    uint32_t unsure = FATE(1 << LEVEL_ITLB | (splice->open_tlb_sets != 0) << LEVEL_DTLB, 0, 0, UINT8_MAX);
    if (end - outcome > machine->last_outcome - next)
        end = outcome + (machine->last_outcome - next);
    for (; outcome < end; outcome++, next++) {
        __builtin_prefetch(outcome + OUTCOMES_AHEAD);
        __builtin_prefetch(next + OUTCOMES_AHEAD, 1);
        request part = outcome->part;
        size_t side = request_kind(part) != REQUEST_FETCH, set = part / 64 % EXPRESS_SETS * strides[side];
        if (unlikely(fate_of(outcome) & unsure || splice->doubts[side * EXPRESS_SLOTS + set] ||
                     machine->users[user_index(part, salt)] != as_user))
            break;
        tags[side][set + request_place(part)] = first_line + request_address(part) / 64;
        tlb_misses += outcome->missed >> LEVEL_DTLB & 1;
        *next = *outcome;
        next->site = sites[outcome->site];
    }
    data->tlb_misses += tlb_misses;
    machine->next_outcome = next;
    return outcome;
}

void splice_outcomes(struct splice *splice, const struct outcome *outcomes, size_t count,
                     const uint32_t *sites) {
    const struct outcome *end = outcomes + count;
    for (const struct outcome *next = outcomes; (next = copy_sure_misses(splice, next, end, sites)) < end;
         next++)
        if (!next->remark)
            judge(splice, next, sites[next->site]);
}

/* A cache's tags have been kept. So have a TLB's, until it filled. */
static void take_over_set(const struct splice *splice, struct cache *cache, uint32_t set, bool is_tlb,
                          const struct ending *ending) {
    size_t start = first_slot(splice->core, cache) + set;
    uint32_t used = cache->ways - splice->doubts[start], origin = splice->core->machine->clock;
    if (is_tlb && used == cache->ways)
        memcpy(cache->tags + set, ending->tags + start, used * sizeof *cache->tags);
    for (uint32_t way = 0; way < used; way++)
        if (cache->tags[set + way] != EMPTY_TAG)
            cache->ranks[set + way] = origin + ending->ranks[start + way];
}

void splice_end(const struct splice *splice, const struct ending *ending) {
    struct core *core = splice->core;
    recent_forget_all(&core->machine->recent);
    machine_wind(core->machine, ending->clock);
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        struct cache *cache = first_level(core, i);
        for (uint32_t set = 0; set < cache->sets * cache->stride; set += cache->stride)
            take_over_set(splice, cache, set, i % 2, ending);
    }
    guess_all_pages_afresh(core);
    core->machine->clock += ending->clock;
}
