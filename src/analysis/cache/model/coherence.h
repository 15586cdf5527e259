/*
 * MESI between the cores' private caches, for lines that more than one core has used.
 *
 * The directory holds the states: a line's `owner` has it Exclusive or Modified, and without an owner every
 * copy is Shared. Write-backs are not modelled, so nothing tells Exclusive from Modified.
 */
#pragma once

#include "analysis/cache/model/core.h"

/* Whether the core may write the line without telling the directory. */
INLINE bool may_write(const struct core *core, const struct shared_line *shared) {
    return shared->owner == core->number && shared->last_writer == core->number;
}

/* A request has had a coherence miss on the line, or has removed another core's copy. */
INLINE void note_transfer(struct contention_alarm *alarm, const struct core *core, struct shared_line *shared,
                          uint32_t site) {
    /* Cores' times are not in order, and may differ either way. */
    uint32_t interval = (uint32_t)alarm->time - shared->taken_at + CONTENTION_INTERVAL;
    if (shared->last_taker != core->number && shared->last_taker != NO_CORE &&
        interval < 2 * CONTENTION_INTERVAL) {
        alarm->is_raised = true;
        alarm->site = site;
        if (alarm->limit)
            *alarm->limit = 0;
    }
    shared->last_taker = core->number;
    shared->taken_at = (uint32_t)alarm->time;
}

static inline bool holds(const struct core *core, uint64_t line) {
    return slot_of(&core->sides[SIDE_DATA].cache, line) != NO_SLOT || second_level_holds(core, line) ||
           slot_of(&core->sides[SIDE_CODE].cache, line) != NO_SLOT;
}

static inline void drop_keys_for_line(struct core *core, uint64_t line) {
    for (unsigned side = SIDE_CODE; side <= SIDE_DATA; side++) {
        uint32_t slot = slot_of(&core->sides[side].cache, line);
        if (slot != NO_SLOT)
            drop_keys(core, side, slot);
    }
}

/* Returns whether it was there. */
static inline bool remove_from_first_level(struct core *core, uint64_t line) {
    bool found = false;
    for (unsigned side = SIDE_CODE; side <= SIDE_DATA; side++) {
        uint32_t slot = slot_of(&core->sides[side].cache, line);
        if (slot != NO_SLOT) {
            if (core->machine->is_simple)
                hand_on_lru_time(core, side, core->sides[side].first_slot + slot);
            drop_keys(core, side, slot);
            cache_remove(&core->sides[side].cache, slot);
            found = true;
        }
    }
    return found;
}

static inline bool remove_from_core(struct core *core, uint64_t line) {
    uint32_t slot = slot_of(&core->second, line);
    if (slot != NO_SLOT)
        cache_remove(&core->second, slot);
    bool was_queued = queues_remove(&core->queued_second, line);
    return remove_from_first_level(core, line) || was_queued || slot != NO_SLOT;
}

/* For an inclusive last level, when it evicts a line. */
static inline void remove_from_all_cores(struct machine *machine, uint64_t line) {
    line_state state = *directory_state(&machine->lower.directory, line);
    const struct shared_line *shared = directory_shared(&machine->lower.directory, state);
    if (!shared && state != LINE_UNTOUCHED)
        remove_from_core(machine->cores[state - 1], line);
    for (size_t i = 0; shared && i < shared->copy_count; i++)
        if (shared->copies[i].state == COPY_HELD)
            remove_from_core(machine->cores[shared->copies[i].core], line);
}

/* A reader gets the line Exclusive if no other core has it, and otherwise leaves every copy Shared. */
static inline void share_for_reading(struct machine *machine, const struct core *reader, uint64_t line,
                                     struct shared_line *shared) {
    for (struct copy *copy = shared->copies; copy < shared->copies + shared->copy_count; copy++) {
        if (copy->core == reader->number || copy->state != COPY_HELD)
            continue;
        if (holds(machine->cores[copy->core], line)) {
            if (shared->owner == copy->core && !shared->watch) /* a watched line has no keys */
                drop_keys_for_line(machine->cores[copy->core], line);
            shared->owner = NO_CORE;
            return;
        }
        copy->state = COPY_GONE;
    }
    shared->owner = reader->number;
}

static inline struct copy *copy_of(struct shared_line *shared, const struct core *core) {
    for (size_t i = 0; shared && i < shared->copy_count; i++)
        if (shared->copies[i].core == core->number)
            return &shared->copies[i];
    return NULL;
}

/* The core missed the line in all its private caches. Returns why, judged by the bytes in `mask`. */
static inline enum cause coherence_acquire(struct machine *machine, struct core *core, uint64_t line,
                                           line_state *state, uint64_t mask, bool for_writing) {
    struct shared_line *shared = directory_shared(&machine->lower.directory, *state);
    struct copy *copy = copy_of(shared, core);
    enum cause cause = copy ? CAUSE_CAPACITY : CAUSE_COLD;
    mark_as_shared(machine, line);
    if (!copy)
        shared = directory_add_copy(&machine->lower.directory, state, core->number);
    else if (copy->state == COPY_LOST)
        cause = copy->written & mask ? CAUSE_TRUE_SHARING : CAUSE_FALSE_SHARING;
    if (copy)
        copy->state = COPY_HELD;
    if (!for_writing)
        share_for_reading(machine, core, line, shared);
    return cause;
}

/* Returns whether the line should be watched afresh. */
static inline bool invalidate_others(struct machine *machine, const struct core *writer, uint64_t line,
                                     struct shared_line *shared) {
    bool changes_hands = false;
    for (struct copy *copy = shared->copies; copy < shared->copies + shared->copy_count; copy++) {
        if (copy->state == COPY_LOST) {
            changes_hands |= shared->last_writer != writer->number;
        } else if (copy->state == COPY_HELD && copy->core != writer->number) {
            bool was_there = remove_from_core(machine->cores[copy->core], line);
            *copy = (struct copy){.core = copy->core, .state = was_there ? COPY_LOST : COPY_GONE};
            machine->counts.invalidations += was_there;
            changes_hands |= was_there;
        }
    }
    return changes_hands;
}

/* Removes the other cores' copies. `was_hit` tells whether the writer had the line already. */
static inline void coherence_write(struct machine *machine, struct core *core, uint64_t line,
                                   struct shared_line *shared, uint64_t mask, bool was_hit) {
    if (!may_write(core, shared)) {
        machine->counts.upgrades += was_hit && shared->owner != core->number;
        if (invalidate_others(machine, core, line, shared)) {
            if (!shared->watch)
                drop_keys_for_line(core, line);
            shared->watch = WATCH_LENGTH;
        }
        shared->owner = shared->last_writer = core->number;
    }
    for (size_t i = 0; shared->watch && i < shared->copy_count; i++)
        shared->copies[i].written |= mask;
}
