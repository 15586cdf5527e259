/* One line's way through the TLBs and caches: the parts that step.c puts together. */
#pragma once

#include "analysis/cache/model/coherence.h"
#include "analysis/cache/model/pages.h"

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
    uint8_t missed, cause, flags;
    bool acquired;                 /* it came from beyond the core */
    bool is_read_only, is_unkeyed; /* it gets no key for writing; or none at all */
    struct shared_line *contended; /* the line, if it is watched or this is a coherence miss */
};

INLINE unsigned line_bits(const struct visit *visit) {
    return visit->is_simple ? 6 : visit->machine->line_bits;
}

INLINE void touch(const struct visit *visit, struct cache *cache, uint32_t slot, uint32_t clock) {
    if (visit->is_simple)
        cache->lru_times[slot] = clock;
    else
        cache_touch(cache, slot, clock);
}

INLINE uint32_t place(const struct visit *visit, struct cache *cache, uint32_t set, uint32_t clock) {
    if (!visit->is_simple)
        return cache_place(cache, set, clock);
    uint32_t slot = cache_lowest(cache, set);
    cache->lru_times[slot] = clock;
    return slot;
}

INLINE void count_miss(struct visit *visit, enum level level, enum cause cause) {
    visit->missed |= (uint8_t)(1 << level);
    if (visit->counted)
        visit->machine->counts.misses[level][cause]++;
}

/* Returns the page's place in the core's arrays. */
INLINE uint32_t visit_tlbs(struct visit *visit, uint64_t virtual_line) {
    struct side *side = &visit->core->sides[visit->side];
    uint64_t page = virtual_line >> visit->core->page_shift;
    const struct page_guess *guess = &side->page_guesses[page % PAGE_GUESSES];
    if (unlikely(guess->page != page))
        visit->missed =
            (uint8_t)(search_tlb(visit->core, visit->side, page, visit->clock) << (LEVEL_ITLB + visit->side));
    else
        touch(visit, &side->tlb, guess->slot - side->first_tlb_slot, visit->clock);
    return guess->slot;
}

INLINE bool would_hit_without_sets(const struct visit *visit, struct cache *cache, uint64_t line) {
    return !visit->is_simple && cache->shadow && cache_shadow_hits(cache, line);
}

INLINE enum cause refined(enum cause cause, bool conflict) {
    return conflict && cause == CAUSE_CAPACITY ? CAUSE_CONFLICT : cause;
}

INLINE void visit_last_level(struct visit *visit, uint64_t line, bool untouched) {
    struct cache *last = visit->machine->last;
    bool conflict = would_hit_without_sets(visit, last, line);
    uint32_t set = cache_set(last, line), slot = cache_find(last, set, line);
    if (slot != NO_SLOT) {
        touch(visit, last, slot, visit->clock);
        return;
    }
    count_miss(visit, LEVEL_LL, untouched ? CAUSE_COLD : refined(CAUSE_CAPACITY, conflict));
    slot = place(visit, last, set, visit->clock);
    if (last->inclusive && last->tags[slot] != EMPTY_TAG)
        remove_from_all_cores(visit->machine, last->tags[slot]);
    last->tags[slot] = line;
}

/* Brings in a line that the core's caches lack, and says why they do. */
INLINE enum cause acquire(struct visit *visit, uint64_t line) {
    struct machine *machine = visit->machine;
    line_state *state = directory_state(&machine->lower.directory, line), own = visit->core->number + 1U;
    bool untouched = *state == LINE_UNTOUCHED;
    enum cause cause = untouched ? CAUSE_COLD : CAUSE_CAPACITY;
    if (untouched)
        *state = own;
    else if (*state != own)
        cause = coherence_acquire(machine, visit->core, line, state,
                                  line_mask(visit->part, machine->line_bits), visit->writes);
    visit->acquired = true;
    if (machine->outer_has_last)
        visit->flags = RESULT_LEAVES_CORE | (untouched ? RESULT_UNTOUCHED : 0);
    else
        visit_last_level(visit, line, untouched);
    return cause;
}

INLINE enum cause visit_queued_second_level(struct visit *visit, uint64_t line) {
    if (queues_hit(visit->core->queued_second, line))
        return CAUSE_CAPACITY;
    enum cause cause = acquire(visit, line);
    count_miss(visit, LEVEL_L2, cause);
    return cause;
}

INLINE enum cause visit_second_level(struct visit *visit, uint64_t line) {
    if (visit->is_simple && visit->machine->puts_off_second_level)
        return visit_queued_second_level(visit, line);
    struct cache *second = &visit->core->second;
    bool conflict = false;
    uint32_t set = 0;
    if (second->tags) {
        conflict = would_hit_without_sets(visit, second, line);
        set = cache_set(second, line);
        uint32_t slot = cache_find(second, set, line);
        if (slot != NO_SLOT) {
            touch(visit, second, slot, visit->clock);
            return CAUSE_CAPACITY;
        }
    }
    enum cause cause = acquire(visit, line);
    if (second->tags) {
        count_miss(visit, LEVEL_L2, refined(cause, conflict));
        uint32_t slot = place(visit, second, set, visit->clock);
        if (second->inclusive && second->tags[slot] != EMPTY_TAG)
            remove_from_first_level(visit->core, second->tags[slot]);
        second->tags[slot] = line;
    }
    return cause;
}

INLINE void miss_first_level(struct visit *visit, uint64_t line, bool conflict) {
    if (visit->is_simple && (visit->machine->offloads_lower || is_own_region(visit->core, visit->part))) {
        visit->missed |= (uint8_t)(1 << (LEVEL_L1I + visit->side));
        visit->cause = CAUSE_CAPACITY;
        visit->flags = RESULT_PENDING;
        return;
    }
    finish_pending(visit->machine);
    visit->cause = (uint8_t)refined(visit_second_level(visit, line), conflict);
    count_miss(visit, LEVEL_L1I + visit->side, visit->cause);
}

/* Returns the line's slot. */
INLINE uint32_t visit_first_level(struct visit *visit, uint64_t line) {
    struct side *side = &visit->core->sides[visit->side];
    struct cache *first = &side->cache;
    bool conflict = would_hit_without_sets(visit, first, line);
    uint32_t set = cache_set(first, line), slot = cache_find(first, set, line);
    if (slot == NO_SLOT) {
        miss_first_level(visit, line, conflict);
        slot = visit->is_simple ? cache_lowest(first, set) : cache_place(first, set, visit->clock);
        first->tags[slot] = line;
    } else if (!visit->is_simple) {
        cache_touch(first, slot, visit->clock);
    }
    if (visit->is_simple) {
        hand_on_lru_time(visit->core, visit->side, side->first_slot + slot);
        first->lru_times[slot] = visit->clock;
    }
    return slot;
}

INLINE uint64_t real_line(struct machine *machine, struct core *core, uint32_t space, uint64_t line) {
    return unlikely(machine->has_shared_mappings) ? machine_locate(machine, core, space, line) : line;
}

INLINE void note_user(struct machine *machine, const struct core *core, uint64_t address) {
    uint8_t *user = &machine->users[user_index(address, core->user_salt)];
    bool is_alone = (*user == NO_USER || *user == core->as_user) && core->as_user < SEVERAL_USERS;
    *user = is_alone ? (uint8_t)core->as_user : SEVERAL_USERS;
}

/* NULL unless the line must be kept coherent. */
INLINE struct shared_line *shared_line_of(struct machine *machine, uint64_t line) {
    if (!may_be_shared(machine, line) || !machine->geometry.coherent)
        return NULL;
    return directory_shared(&machine->lower.directory, *directory_state(&machine->lower.directory, line));
}

/* Once the line is in the first level. */
INLINE void keep_coherent(struct visit *visit, uint64_t line, uint32_t site) {
    struct machine *machine = visit->machine;
    struct shared_line *shared = shared_line_of(machine, line);
    if (!shared)
        return;
    finish_pending(machine);
    if (visit->writes)
        coherence_write(machine, visit->core, line, shared, line_mask(visit->part, line_bits(visit)),
                        !visit->acquired);
    visit->is_read_only = !may_write(visit->core, shared);
    visit->is_unkeyed = shared->watch;
    if (!shared->watch && !is_sharing(visit->cause))
        return;
    if (shared->watch == WATCH_LENGTH || is_sharing(visit->cause))
        note_transfer(&machine->alarm, visit->core, shared, site);
    visit->contended = shared;
    shared->watch -= visit->is_unkeyed;
}

/* Both slots are places in the core's arrays. */
INLINE void set_keys(struct core *core, unsigned side, size_t slot, size_t tlb_slot, uint64_t address,
                     unsigned bits, bool writable) {
    core->pages[slot] = FIRST_HINT + (uint32_t)tlb_slot;
    core->hints[(address >> bits) % HINT_COUNT] = (uint16_t)(FIRST_HINT + slot);
    if (side == SIDE_CODE)
        return set_fetch_key(core, slot, address);
    *key_of(core, REQUEST_READ, slot) = address;
    *key_of(core, REQUEST_WRITE, slot) = writable ? address : NO_KEY;
}

INLINE void give_keys(struct visit *visit, uint64_t address, uint32_t slot, uint32_t tlb_slot) {
    const struct side *side = &visit->core->sides[visit->side];
    visit->core->keyed_groups[tlb_slot] |= UINT64_C(1) << (slot >> side->group_shift);
    set_keys(visit->core, visit->side, side->first_slot + slot, tlb_slot, address, line_bits(visit),
             !visit->is_read_only);
}

INLINE void add_marker(struct machine *machine, enum marker marker, uint64_t value) {
    *machine->next_result++ = (struct access_result){.line_number = value, .marker = (uint8_t)marker};
}

INLINE void report(struct visit *visit, uint32_t site, uint64_t virtual_line, uint64_t line) {
    struct machine *machine = visit->machine;
    struct shared_line *contended = visit->contended;
    bool none_is_pending = machine->first_pending == machine->next_result && !(visit->flags & RESULT_PENDING);
    if (contended && !contended->number && is_sharing(visit->cause))
        contended->number = ++machine->contended_lines;
    if (contended && contended->number) {
        visit->flags |= RESULT_CONTENDED;
        add_marker(machine, MARKER_CONTENDED, contended->number);
    }
    if (unlikely(line != virtual_line) && visit->flags & (RESULT_LEAVES_CORE | RESULT_PENDING)) {
        visit->flags |= RESULT_RELOCATED;
        add_marker(machine, MARKER_REAL_LINE, line);
    }
    if (!(visit->missed |
          visit->flags)) /* with ||, gcc would keep the visit in memory, to load both at once */
        return;
    if (none_is_pending)
        machine->first_pending = machine->next_result + 1;
    add_result(machine, (struct access_result){
                            .part = visit->part, .site = site, visit->missed, visit->cause, visit->flags});
}
