/* The way of a request through the machine. This file is built twice: for any x86-64, and for AVX2. */
#include "cachesim/coherence.h"

#ifndef STEP
#define STEP step_plain
#endif

#define INLINE static inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* One line's way, and what has become of it so far. */
struct visit {
    struct machine *machine;
    struct core *core;
    unsigned side;
    uint32_t clock;
    request part;
    bool writes;  /* as far as coherence goes */
    bool counted; /* false for a prefetch */
    uint8_t missed, cause;
    bool acquired; /* it came from beyond the core */
};

INLINE void count_miss(struct visit *visit, enum level level, enum cause cause) {
    visit->missed |= (uint8_t)(1 << level);
    if (visit->counted)
        visit->machine->counts.misses[level][cause]++;
}

INLINE void drop_hints_of_page(struct core *core, unsigned which, uint32_t tlb_slot) {
    struct side *side = &core->sides[which];
    for (uint64_t groups = side->hinted_sets[tlb_slot]; groups; groups &= groups - 1) {
        uint32_t start = (uint32_t)__builtin_ctzll(groups) << side->set_group_shift;
        for (uint32_t slot = start; slot < start + (1U << side->set_group_shift); slot += WAY_GROUP)
            for (unsigned ways = match_32(side->hinted_page + slot, tlb_slot); ways; ways &= ways - 1)
                drop_hints(core, which, slot + (uint32_t)__builtin_ctz(ways));
    }
    side->hinted_sets[tlb_slot] = 0;
}

/* Returns the page's slot in the first-level TLB, with the levels that missed above bit 32. */
__attribute__((noinline)) static uint64_t search_tlbs(struct machine *machine, struct core *core,
                                                      unsigned which, uint64_t page, uint32_t clock) {
    struct visit visit = {.machine = machine, .counted = true};
    struct cache *first = &core->sides[which].tlb, *second = &core->second_tlb;
    uint32_t set = cache_set(first, page), slot = cache_find(first, set, page);
    if (slot != NO_SLOT) {
        cache_touch(first, slot, clock);
        return slot;
    }
    count_miss(&visit, LEVEL_ITLB + which, CAUSE_CAPACITY);
    slot = cache_place(first, set, clock);
    first->tags[slot] = page;
    drop_hints_of_page(core, which, slot);
    if (second->tags) {
        uint32_t second_set = cache_set(second, page), second_slot = cache_find(second, second_set, page);
        if (second_slot != NO_SLOT) {
            cache_touch(second, second_slot, clock);
        } else {
            count_miss(&visit, LEVEL_L2TLB, CAUSE_CAPACITY);
            second->tags[cache_place(second, second_set, clock)] = page;
        }
    }
    return slot | (uint64_t)visit.missed << 32;
}

INLINE uint32_t visit_tlbs(struct visit *visit, uint64_t virtual_line) {
    struct side *side = &visit->core->sides[visit->side];
    uint64_t page = virtual_line >> (visit->machine->page_bits - visit->machine->line_bits);
    uint32_t *guess = &side->page_guesses[page % PAGE_GUESSES];
    if (unlikely(side->tlb.tags[*guess] != page)) {
        uint64_t found = search_tlbs(visit->machine, visit->core, visit->side, page, visit->clock);
        visit->missed = (uint8_t)(found >> 32);
        return *guess = (uint32_t)found;
    }
    cache_touch(&side->tlb, *guess, visit->clock);
    return *guess;
}

INLINE bool would_hit_without_sets(struct cache *cache, uint64_t line) {
    return unlikely(cache->shadow) && cache_shadow_hits(cache, line);
}

INLINE enum cause refined(enum cause cause, bool conflict) {
    return conflict && cause == CAUSE_CAPACITY ? CAUSE_CONFLICT : cause;
}

INLINE void visit_last_level(struct visit *visit, uint64_t line, bool untouched) {
    struct cache *last = &visit->machine->last;
    bool conflict = would_hit_without_sets(last, line);
    uint32_t set = cache_set(last, line), slot = cache_find(last, set, line);
    if (slot != NO_SLOT) {
        cache_touch(last, slot, visit->clock);
        return;
    }
    count_miss(visit, LEVEL_LL, untouched ? CAUSE_COLD : refined(CAUSE_CAPACITY, conflict));
    slot = cache_place(last, set, visit->clock);
    if (last->inclusive && last->tags[slot] != EMPTY_TAG)
        remove_from_all_cores(visit->machine, last->tags[slot]);
    last->tags[slot] = line;
}

/* Brings in a line that the core's caches lack, and says why they do. */
INLINE enum cause acquire(struct visit *visit, uint64_t line) {
    struct machine *machine = visit->machine;
    line_state *state = directory_state(&machine->directory, line), own = visit->core->number + 1U;
    bool untouched = *state == LINE_UNTOUCHED;
    enum cause cause = untouched ? CAUSE_COLD : CAUSE_CAPACITY;
    if (untouched)
        *state = own;
    else if (*state != own)
        cause = coherence_acquire(machine, visit->core, line, state,
                                  line_mask(visit->part, machine->line_bits), visit->writes);
    visit->acquired = true;
    visit_last_level(visit, line, untouched);
    return cause;
}

INLINE enum cause visit_second_level(struct visit *visit, uint64_t line) {
    struct cache *second = &visit->core->second;
    bool conflict = false;
    uint32_t set = 0;
    if (second->tags) {
        conflict = would_hit_without_sets(second, line);
        set = cache_set(second, line);
        uint32_t slot = cache_find(second, set, line);
        if (slot != NO_SLOT) {
            cache_touch(second, slot, visit->clock);
            return CAUSE_CAPACITY;
        }
    }
    enum cause cause = acquire(visit, line);
    if (second->tags) {
        count_miss(visit, LEVEL_L2, refined(cause, conflict));
        uint32_t slot = cache_place(second, set, visit->clock);
        if (second->inclusive && second->tags[slot] != EMPTY_TAG)
            remove_from_first_level(visit->core, second->tags[slot]);
        second->tags[slot] = line;
    }
    return cause;
}

/* Returns the line's slot. */
INLINE uint32_t visit_first_level(struct visit *visit, uint64_t line) {
    struct cache *first = &visit->core->sides[visit->side].cache;
    bool conflict = would_hit_without_sets(first, line);
    uint32_t set = cache_set(first, line), slot = cache_find(first, set, line);
    if (slot != NO_SLOT) {
        cache_touch(first, slot, visit->clock);
        return slot;
    }
    visit->cause = (uint8_t)refined(visit_second_level(visit, line), conflict);
    count_miss(visit, LEVEL_L1I + visit->side, visit->cause);
    slot = cache_place(first, set, visit->clock);
    first->tags[slot] = line;
    return slot;
}

INLINE uint64_t real_line(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    return unlikely(machine->has_shared_mappings) ? machine_locate(machine, core, space, line) : line;
}

static void prefetch(struct machine *machine, struct core *core, uint32_t space, uint64_t virtual_line) {
    struct cache *first = &core->sides[SIDE_DATA].cache;
    if (virtual_line >> machine->directory.space_shift != space_number(space))
        return;
    uint64_t line = real_line(machine, core, space, virtual_line);
    if (cache_find(first, cache_set(first, line), line) != NO_SLOT)
        return;
    struct visit visit = {.machine = machine, .core = core, .side = SIDE_DATA, .clock = ++machine->clock};
    uint32_t slot = visit_first_level(&visit, line);
    drop_hints(core, SIDE_DATA, slot);
    core->prefetched[slot] = true;
    machine->counts.prefetches++;
}

/* Both prefetchers act on misses. The stride prefetcher also acts on the first use of a line that it got. */
__attribute__((noinline)) static void train_prefetcher(struct machine *machine, struct core *core,
                                                       uint32_t space, uint32_t site, uint64_t line,
                                                       uint32_t slot, bool missed) {
    bool useful = !missed && core->prefetched[slot];
    core->prefetched[slot] = false;
    machine->counts.useful_prefetches += useful;
    if (machine->geometry.prefetcher == PREFETCH_NEXT_LINE) {
        if (missed)
            prefetch(machine, core, space, line + 1);
    } else if (missed || useful) {
        struct stream *stream = &core->streams[site % STREAM_COUNT], before = *stream;
        *stream = (struct stream){line, (int64_t)(line - before.line)};
        if (stream->stride == before.stride)
            prefetch(machine, core, space, line + (uint64_t)stream->stride);
    }
}

INLINE void give_hints(struct visit *visit, uint64_t line, uint32_t slot, uint32_t tlb_slot, bool writable) {
    struct core *core = visit->core;
    struct side *side = &core->sides[visit->side];
    struct hint hint = {line, (side->first_cache_rank + slot) & side->cache_rank_mask,
                        (side->first_tlb_rank + tlb_slot) & side->tlb_rank_mask};
    side->hinted_line[slot] = line;
    side->hinted_page[slot] = tlb_slot;
    side->hinted_sets[tlb_slot] |= UINT64_C(1) << (slot >> side->set_group_shift);
    core->hints[visit->side == SIDE_CODE ? REQUEST_FETCH : REQUEST_READ][line % HINT_COUNT] = hint;
    if (visit->side == SIDE_DATA && writable)
        core->hints[REQUEST_WRITE][line % HINT_COUNT] = hint;
}

INLINE void visit_line(struct machine *machine, struct core *core, const struct strand *strand, size_t index,
                       request part, uint64_t virtual_line, unsigned side) {
    struct visit visit = {machine, core, side, ++machine->clock, part, .counted = true};
    visit.writes = side == SIDE_DATA && request_kind(part) == REQUEST_WRITE && machine->geometry.coherent;
    uint32_t tlb_slot = visit_tlbs(&visit, virtual_line);
    uint64_t line = real_line(machine, core, strand->space, virtual_line);
    uint32_t slot = visit_first_level(&visit, line);
    drop_hints(core, side, slot);

    struct shared_line *shared = NULL;
    bool watched = false, writable = true;
    if (machine->has_shared_lines && machine->geometry.coherent)
        shared = directory_shared(&machine->directory, *directory_state(&machine->directory, line));
    if (shared) {
        if (visit.writes)
            coherence_write(machine, core, line, shared, line_mask(part, machine->line_bits),
                            !visit.acquired);
        watched = shared->watch;
        shared->watch -= watched;
        writable = shared->owner == core->number && shared->last_writer == core->number;
    }
    if (machine->gives_hints && !watched)
        give_hints(&visit, virtual_line, slot, tlb_slot, writable);
    if (visit.missed || watched) {
        struct outcome outcome = {part, strand->sites[index], visit.missed, visit.cause,
                                  watched || is_sharing(visit.cause) ? &shared->note : NULL};
        machine->observer.observe(machine->observer.context, &outcome);
    }
    if (side == SIDE_DATA && unlikely(core->prefetched))
        train_prefetcher(machine, core, strand->space, strand->sites[index], virtual_line, slot,
                         visit.missed & 1 << LEVEL_L1D);
}

__attribute__((noinline)) static void visit_code(struct machine *machine, struct core *core,
                                                 const struct strand *strand, size_t index, request part,
                                                 uint64_t line) {
    visit_line(machine, core, strand, index, part, line, SIDE_CODE);
}

__attribute__((noinline)) static void visit_data(struct machine *machine, struct core *core,
                                                 const struct strand *strand, size_t index, request part,
                                                 uint64_t line) {
    visit_line(machine, core, strand, index, part, line, SIDE_DATA);
}

/* For a request that covers several lines, each of which may have a hint. */
__attribute__((noinline)) static void visit_lines(struct machine *machine, struct core *core,
                                                  const struct strand *strand, size_t index,
                                                  uint64_t origin) {
    request what = strand->requests[index];
    enum request_kind kind = request_kind(what);
    uint64_t address = request_address(what), end = address + request_size(what);
    while (address < end && !(address >> REQUEST_ADDRESS_BITS)) {
        uint64_t line = origin + (address >> machine->line_bits);
        uint64_t next = (address | (machine->geometry.line_size - 1)) + 1;
        uint32_t size = (uint32_t)((next < end ? next : end) - address);
        request part = request_make(kind, address, size) | (what & REQUEST_ALSO_READS);
        const struct hint *hint = &core->hints[kind][line % HINT_COUNT];
        if (hint->line == line)
            core->ranks[hint->cache_rank] = core->ranks[hint->tlb_rank] = ++machine->clock;
        else
            (kind == REQUEST_FETCH ? visit_code : visit_data)(machine, core, strand, index, part, line);
        address = next;
    }
}

INLINE request at_last_byte(request what) {
    return what + (what % REQUEST_SIZE_LIMIT << REQUEST_ADDRESS_SHIFT);
}

/* The hottest loop. A hint is found by a request's first byte and checked against its last, so one test also
 * catches requests that straddle lines. Returns the index of the first request without a hint. */
INLINE size_t follow_hints(struct machine *machine, struct core *core, const request *requests, size_t index,
                           size_t count, uint64_t origin, unsigned shift) {
    const char *hints = (const char *)core->hints;
    uint32_t *ranks = core->ranks, clock = machine->clock;
    const request *next = requests + index, *end = requests + count;
#pragma GCC unroll 4
    for (; next < end; next++) {
        request what = *next;
        size_t table = (what & 3 << REQUEST_KIND_SHIFT) * (sizeof core->hints[0] >> REQUEST_KIND_SHIFT);
        const struct hint *hint = (const struct hint *)(hints + table) + (what >> shift) % HINT_COUNT;
        if (unlikely(hint->line != origin + (at_last_byte(what) >> shift)))
            break;
        uint32_t cache_rank = hint->cache_rank, tlb_rank = hint->tlb_rank;
        ranks[cache_rank] = ranks[tlb_rank] = ++clock;
    }
    machine->clock = clock;
    return (size_t)(next - requests);
}

size_t STEP(struct machine *machine, struct core *core, const struct strand *strand, size_t due,
            size_t count) {
    uint64_t origin = first_line_of(machine, strand->space);
    unsigned shift = REQUEST_ADDRESS_SHIFT + machine->line_bits;
    for (size_t index = 0;; index++) {
        if (machine->line_bits == 6)
            index = follow_hints(machine, core, strand->requests, index, count, origin,
                                 REQUEST_ADDRESS_SHIFT + 6);
        else
            index = follow_hints(machine, core, strand->requests, index, count, origin, shift);
        if (index >= due)
            return index;
        request what = strand->requests[index];
        if (unlikely((what ^ at_last_byte(what)) >> shift))
            visit_lines(machine, core, strand, index, origin);
        else if (request_kind(what) == REQUEST_FETCH)
            visit_code(machine, core, strand, index, what, origin + (what >> shift));
        else
            visit_data(machine, core, strand, index, what, origin + (what >> shift));
    }
}
