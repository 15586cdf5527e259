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
    bool is_simple; /* as the machine is; a constant, so that the common case has its own code */
    uint32_t clock;
    request part;
    bool writes;  /* as far as coherence goes */
    bool counted; /* false for a prefetch */
    uint8_t missed, cause;
    bool acquired; /* it came from beyond the core */
};

INLINE unsigned line_bits(const struct visit *visit) {
    return visit->is_simple ? 6 : visit->machine->line_bits;
}

INLINE void touch(const struct visit *visit, struct cache *cache, uint32_t slot) {
    if (visit->is_simple)
        cache->ranks[slot] = visit->clock;
    else
        cache_touch(cache, slot, visit->clock);
}

INLINE uint32_t place(const struct visit *visit, struct cache *cache, uint32_t set) {
    if (!visit->is_simple)
        return cache_place(cache, set, visit->clock);
    uint32_t slot = cache_lowest(cache, set);
    cache->ranks[slot] = visit->clock;
    return slot;
}

INLINE void count_miss(struct visit *visit, enum level level, enum cause cause) {
    visit->missed |= (uint8_t)(1 << level);
    if (visit->counted)
        visit->machine->counts.misses[level][cause]++;
}

INLINE void drop_keys_of_page(struct core *core, unsigned which, uint32_t tlb_slot) {
    struct side *side = &core->sides[which];
    uint32_t slots = side->cache.sets * side->cache.stride, page = side->first_tlb_slot + tlb_slot;
    for (uint64_t groups = side->keyed_groups[tlb_slot]; groups; groups &= groups - 1) {
        uint32_t start = (uint32_t)__builtin_ctzll(groups) << side->group_shift;
        for (uint32_t slot = start; slot < start + (1U << side->group_shift) && slot < slots;
             slot += WAY_GROUP)
            for (unsigned ways = match_32(core->pages + side->first_slot + slot, page); ways;
                 ways &= ways - 1)
                drop_keys(core, which, slot + (uint32_t)__builtin_ctz(ways));
    }
    side->keyed_groups[tlb_slot] = 0;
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
    drop_keys_of_page(core, which, slot);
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
    uint64_t page = virtual_line >> (visit->machine->page_bits - line_bits(visit));
    uint32_t *guess = &side->page_guesses[page % PAGE_GUESSES];
    if (unlikely(side->tlb.tags[*guess] != page)) {
        uint64_t found = search_tlbs(visit->machine, visit->core, visit->side, page, visit->clock);
        visit->missed = (uint8_t)(found >> 32);
        return *guess = (uint32_t)found;
    }
    touch(visit, &side->tlb, *guess);
    return *guess;
}

INLINE bool would_hit_without_sets(const struct visit *visit, struct cache *cache, uint64_t line) {
    return !visit->is_simple && cache->shadow && cache_shadow_hits(cache, line);
}

INLINE enum cause refined(enum cause cause, bool conflict) {
    return conflict && cause == CAUSE_CAPACITY ? CAUSE_CONFLICT : cause;
}

INLINE void visit_last_level(struct visit *visit, uint64_t line, bool untouched) {
    struct cache *last = &visit->machine->last;
    bool conflict = would_hit_without_sets(visit, last, line);
    uint32_t set = cache_set(last, line), slot = cache_find(last, set, line);
    if (slot != NO_SLOT) {
        touch(visit, last, slot);
        return;
    }
    count_miss(visit, LEVEL_LL, untouched ? CAUSE_COLD : refined(CAUSE_CAPACITY, conflict));
    slot = place(visit, last, set);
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
        conflict = would_hit_without_sets(visit, second, line);
        set = cache_set(second, line);
        uint32_t slot = cache_find(second, set, line);
        if (slot != NO_SLOT) {
            touch(visit, second, slot);
            return CAUSE_CAPACITY;
        }
    }
    enum cause cause = acquire(visit, line);
    if (second->tags) {
        count_miss(visit, LEVEL_L2, refined(cause, conflict));
        uint32_t slot = place(visit, second, set);
        if (second->inclusive && second->tags[slot] != EMPTY_TAG)
            remove_from_first_level(visit->core, second->tags[slot]);
        second->tags[slot] = line;
    }
    return cause;
}

/* Returns the line's slot. */
INLINE uint32_t visit_first_level(struct visit *visit, uint64_t line) {
    struct cache *first = &visit->core->sides[visit->side].cache;
    bool conflict = would_hit_without_sets(visit, first, line);
    uint32_t set = cache_set(first, line), slot = cache_find(first, set, line);
    if (slot != NO_SLOT) {
        touch(visit, first, slot);
        return slot;
    }
    visit->cause = (uint8_t)refined(visit_second_level(visit, line), conflict);
    count_miss(visit, LEVEL_L1I + visit->side, visit->cause);
    slot = place(visit, first, set);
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
    drop_keys(core, SIDE_DATA, slot);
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

INLINE void give_keys(struct visit *visit, uint64_t address, uint32_t slot, uint32_t tlb_slot,
                      bool writable) {
    struct core *core = visit->core;
    struct side *side = &core->sides[visit->side];
    size_t index = side->first_slot + slot;
    request read = request_make(visit->side == SIDE_CODE ? REQUEST_FETCH : REQUEST_READ, address, 1);
    request write = request_make(REQUEST_WRITE, address, 1);
    side->keyed_groups[tlb_slot] |= UINT64_C(1) << (slot >> side->group_shift);
    core->pages[index] = side->first_tlb_slot + tlb_slot;
    core->keys[2 * index] = read;
    core->hints[(read >> line_bits(visit)) % HINT_COUNT] = (uint16_t)(2 * index);
    if (visit->side == SIDE_DATA) {
        core->keys[2 * index + 1] = writable ? write : 0;
        core->hints[(write >> line_bits(visit)) % HINT_COUNT] = (uint16_t)(2 * index + 1);
    }
}

INLINE void visit_line(struct machine *machine, struct core *core, const uint32_t *site, request part,
                       unsigned side, bool is_simple) {
    struct visit visit = {machine, core, side, is_simple, ++machine->clock, part, .counted = true};
    uint64_t address = request_address(part) >> line_bits(&visit) << line_bits(&visit);
    uint64_t virtual_line = core->first_line + (address >> line_bits(&visit));
    visit.writes = side == SIDE_DATA && request_kind(part) == REQUEST_WRITE && machine->geometry.coherent;
    uint32_t tlb_slot = visit_tlbs(&visit, virtual_line);
    uint64_t line = real_line(machine, core, core->space, virtual_line);
    uint32_t slot = visit_first_level(&visit, line);

    struct shared_line *shared = NULL;
    bool watched = false, writable = true;
    if (machine->has_shared_lines && machine->geometry.coherent)
        shared = directory_shared(&machine->directory, *directory_state(&machine->directory, line));
    if (shared) {
        if (visit.writes)
            coherence_write(machine, core, line, shared, line_mask(part, line_bits(&visit)), !visit.acquired);
        watched = shared->watch;
        shared->watch -= watched;
        writable = shared->owner == core->number && shared->last_writer == core->number;
    }
    if ((is_simple || machine->gives_keys) && !watched)
        give_keys(&visit, address, slot, tlb_slot, writable);
    else
        drop_keys(core, side, slot);
    if (visit.missed || watched) {
        struct outcome outcome = {part, request_site(part, site), visit.missed, visit.cause,
                                  watched || is_sharing(visit.cause) ? &shared->note : NULL};
        machine->observer.observe(machine->observer.context, &outcome);
    }
    if (side == SIDE_DATA && !is_simple && core->prefetched)
        train_prefetcher(machine, core, core->space, request_site(part, site), virtual_line, slot,
                         visit.missed & 1 << LEVEL_L1D);
}

__attribute__((noinline)) static void visit_any(struct machine *machine, struct core *core,
                                                const uint32_t *site, request part) {
    visit_line(machine, core, site, part, request_kind(part) == REQUEST_FETCH ? SIDE_CODE : SIDE_DATA, false);
}

__attribute__((noinline)) static void visit_code(struct machine *machine, struct core *core,
                                                 const uint32_t *site, request part) {
    visit_line(machine, core, site, part, SIDE_CODE, true);
}

__attribute__((noinline)) static void visit_data(struct machine *machine, struct core *core,
                                                 const uint32_t *site, request part) {
    visit_line(machine, core, site, part, SIDE_DATA, true);
}

INLINE void visit_part(struct machine *machine, struct core *core, const uint32_t *site, request part) {
    if (!machine->is_simple)
        visit_any(machine, core, site, part);
    else if (request_kind(part) == REQUEST_FETCH)
        visit_code(machine, core, site, part);
    else
        visit_data(machine, core, site, part);
}

/* The bits of a request that tell its kind and its line. */
INLINE uint64_t key_mask(unsigned bits) {
    return (REQUEST_KIND_MASK | REQUEST_ADDRESS_MASK) >> bits << bits;
}

/* The core's arrays, in registers. */
struct shortcut {
    const uint16_t *hints;
    const request *keys;
    const char *pages;
    char *ranks;
};

INLINE struct shortcut shortcut_of(const struct core *core) {
    return (struct shortcut){core->hints, core->keys, (const char *)core->pages, (char *)core->ranks};
}

/* The hottest code. Adding the size carries out of the offset if the request straddles lines, so one test
 * catches that too. */
INLINE bool take_shortcut(struct shortcut core, request what, uint32_t clock, unsigned bits) {
    size_t key = core.hints[(what >> bits) % HINT_COUNT];
    if (unlikely(((what ^ core.keys[key]) + (what >> REQUEST_SIZE_SHIFT)) & key_mask(bits)))
        return false;
    size_t offset = (key & ~(size_t)1) * (sizeof(uint32_t) / 2);
    size_t page = *(const uint32_t *)(core.pages + offset);
    *(uint32_t *)(core.ranks + offset) = ((uint32_t *)core.ranks)[page] = clock;
    return true;
}

/* For a request that covers several lines, each of which may have a key. */
__attribute__((noinline)) static void visit_lines(struct machine *machine, struct core *core,
                                                  const uint32_t *site, request what) {
    uint64_t address = request_address(what), end = address + request_size(what);
    for (uint64_t next; address < end && address <= REQUEST_ADDRESS_MASK; address = next) {
        next = (address | (machine->geometry.line_size - 1)) + 1;
        request part =
            request_make(request_kind(what), address, (uint32_t)((next < end ? next : end) - address));
        if (!take_shortcut(shortcut_of(core), part, ++machine->clock, machine->line_bits))
            visit_part(machine, core, site, part | (what & (REQUEST_ALSO_READS | REQUEST_PLACE_MASK)));
    }
}

/* Returns the first request without a key. */
INLINE const request *take_shortcuts(struct machine *machine, const struct core *core, const request *next,
                                     const request *end, unsigned bits) {
    enum { UNROLLED = 4 };
    struct shortcut arrays = shortcut_of(core);
    uint32_t clock = machine->clock, start = clock;
    const request *first = next;
    for (; end - next >= UNROLLED; next += UNROLLED) {
        if (!take_shortcut(arrays, next[0], ++clock, bits) ||
            !take_shortcut(arrays, next[1], ++clock, bits) ||
            !take_shortcut(arrays, next[2], ++clock, bits) ||
            !take_shortcut(arrays, next[3], ++clock, bits)) {
            machine->clock = clock;
            return first + (clock - start - 1);
        }
    }
    while (next < end && take_shortcut(arrays, *next, ++clock, bits))
        next++;
    machine->clock = clock;
    return next;
}

size_t STEP(struct machine *machine, struct core *core, const struct strand *strand, size_t due,
            size_t count) {
    const request *first = strand->requests, *end = first + count;
    for (const request *next = first;; next++) {
        if (machine->line_bits == 6)
            next = take_shortcuts(machine, core, next, end, 6);
        else
            next = take_shortcuts(machine, core, next, end, machine->line_bits);
        size_t index = (size_t)(next - first);
        if (index >= due)
            return index;
        if (unlikely((*next ^ (*next + request_size(*next) - 1)) >> machine->line_bits))
            visit_lines(machine, core, strand->sites + index, *next);
        else
            visit_part(machine, core, strand->sites + index, *next);
    }
}
