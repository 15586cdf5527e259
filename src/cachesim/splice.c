#include "cachesim/splice.h"

#include "cachesim/express.h"

#include "base/memory.h"

#include <string.h>

enum { FIRST_LEVELS = 4, OUTCOMES_AHEAD = 64 };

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

bool touches_shared_mapping(struct core *core, const struct outcome *outcomes, size_t count) {
    struct machine *machine = core->machine;
    for (size_t i = 0; machine->has_shared_mappings && i < count; i++) {
        uint64_t line = virtual_line(core, &outcomes[i]);
        if (!is_own_region(core, outcomes[i].part) && !outcomes[i].remark &&
            machine_locate(machine, core, core->space, line) != line)
            return true;
    }
    return false;
}

void splice_begin(struct splice *splice, struct core *core) {
    recent_forget_all(&core->machine->recent);
    core_part_ranks(core);
    splice->core = core;
    splice->clock = core->machine->clock;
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
    --*doubts;
    uint32_t found = cache_find(cache, set, tag), slot = found == NO_SLOT ? cache_lowest(cache, set) : found;
    cache->tags[slot] = tag;
    cache->ranks[slot] = ++splice->clock;
    return found == NO_SLOT;
}

__attribute__((noinline)) static void judge(struct splice *splice, struct outcome outcome) {
    struct core *core = splice->core;
    unsigned which = request_kind(outcome.part) != REQUEST_FETCH;
    struct side *side = &core->sides[which];
    uint64_t line = virtual_line(core, &outcome), page = line >> core->page_shift;
    bool missed_cache = outcome.flags & OUTCOME_PENDING &&
                        truly_misses(splice, &side->cache, line % EXPRESS_SETS * side->cache.stride, line);
    bool missed_tlb =
        outcome.missed & TLB_MISSES && truly_misses(splice, &side->tlb, cache_set(&side->tlb, page), page);
    if (!is_own_region(core, outcome.part))
        note_user(core->machine, core, outcome.part);
    side->tlb_misses += missed_tlb;
    if (missed_cache | missed_tlb)
        add_outcome(core->machine,
                    outcome_of((struct express){core, outcome.part, outcome.site, .side = which},
                               missed_cache, missed_tlb));
}

/* Copies first-level misses that are beyond doubt, while the page has room. Returns where it stopped. */
static const struct outcome *copy_sure_misses(const struct splice *splice, const struct outcome *outcome,
                                              const struct outcome *end, const uint32_t *sites) {
    const struct core *core = splice->core;
    struct machine *machine = core->machine;
    struct outcome *next = machine->next_outcome;
    size_t strides[] = {core->sides[SIDE_CODE].cache.stride, core->sides[SIDE_DATA].cache.stride};
    uint32_t salt = core->user_salt, as_user = core->as_user;
    if (end - outcome > machine->last_outcome - next)
        end = outcome + (machine->last_outcome - next);
    for (; outcome < end; outcome++, next++) {
        /* They are in the cache of the core that wrote them. */
        __builtin_prefetch(outcome + OUTCOMES_AHEAD);
        request part = outcome->part;
        size_t side = outcome->missed >> LEVEL_L1D & 1;
        if (unlikely(fate_of(outcome) & FATE(TLB_MISSES, 0, 0, UINT8_MAX) ||
                     splice->doubts[side * EXPRESS_SLOTS + part / 64 % EXPRESS_SETS * strides[side]] ||
                     machine->users[user_index(part, salt)] != as_user))
            break;
        *next = *outcome;
        next->site = sites[outcome->site];
    }
    machine->next_outcome = next;
    return outcome;
}

void splice_outcomes(struct splice *splice, const struct outcome *outcomes, size_t count,
                     const uint32_t *sites) {
    const struct outcome *end = outcomes + count;
    for (const struct outcome *next = outcomes; (next = copy_sure_misses(splice, next, end, sites)) < end;
         next++)
        if (!next->remark)
            judge(splice,
                  (struct outcome){
                      .part = next->part, .site = sites[next->site], next->missed, .flags = next->flags});
}

/* By now the set holds every tag that the second machine's does, unless that one has filled. */
static void take_over_set(const struct splice *splice, struct cache *cache, uint32_t set,
                          const struct ending *ending) {
    size_t start = first_slot(splice->core, cache) + set;
    uint32_t used = cache->ways - splice->doubts[start], origin = splice->core->machine->clock;
    if (used == cache->ways)
        memcpy(cache->tags + set, ending->tags + start, used * sizeof *cache->tags);
    for (uint32_t way = 0; way < used; way++) {
        uint32_t slot = used == cache->ways ? set + way : cache_find(cache, set, ending->tags[start + way]);
        cache->ranks[slot] = origin + ending->ranks[start + way];
    }
}

void splice_end(const struct splice *splice, const struct ending *ending) {
    struct core *core = splice->core;
    for (unsigned i = 0; i < FIRST_LEVELS; i++) {
        struct cache *cache = first_level(core, i);
        for (uint32_t set = 0; set < cache->sets * cache->stride; set += cache->stride)
            take_over_set(splice, cache, set, ending);
    }
    guess_all_pages_afresh(core);
    recent_forget_all(&core->machine->recent);
    core->machine->clock += ending->clock;
}
