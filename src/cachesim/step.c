/* The way of a request through the machine. This file is built twice: for any x86-64, and for AVX2. */
#include "cachesim/shortcut.h"

#ifdef FOR_AVX2
#define STEP step_avx2
#define SETTLE settle_avx2
#else
#define STEP step_plain
#define SETTLE settle_plain
#endif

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

INLINE void visit_line(struct machine *machine, struct core *core, const struct strand *strand, size_t index,
                       request part, unsigned side, bool is_simple) {
    struct visit visit = {machine, core, side, is_simple, ++machine->clock, part, .counted = true};
    uint64_t address = request_address(part) >> line_bits(&visit) << line_bits(&visit);
    uint64_t virtual_line = core->first_line + (address >> line_bits(&visit));
    visit.writes = side == SIDE_DATA && request_kind(part) == REQUEST_WRITE && machine->geometry.coherent;
    uint32_t tlb_slot = visit_tlbs(&visit, virtual_line);
    uint64_t line = real_line(machine, core, core->space, virtual_line);
    uint32_t slot = visit_first_level(&visit, line);

    struct shared_line *shared = NULL;
    bool watched = false, writable = true;
    if (may_be_shared(machine, line) && machine->geometry.coherent)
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
    if (visit.missed || watched)
        report(&visit, strand, index, watched || is_sharing(visit.cause) ? &shared->note : NULL);
    if (side == SIDE_DATA && !is_simple && core->prefetched)
        train_prefetcher(machine, core, core->space, request_site(part, strand->sites + index), virtual_line,
                         slot, visit.missed & 1 << LEVEL_L1D);
}

__attribute__((noinline)) static void visit_any(struct machine *machine, struct core *core,
                                                const struct strand *strand, size_t index, request part) {
    visit_line(machine, core, strand, index, part,
               request_kind(part) == REQUEST_FETCH ? SIDE_CODE : SIDE_DATA, false);
}

__attribute__((noinline)) static void visit_code(struct machine *machine, struct core *core,
                                                 const struct strand *strand, size_t index, request part) {
    visit_line(machine, core, strand, index, part, SIDE_CODE, true);
}

__attribute__((noinline)) static void visit_data(struct machine *machine, struct core *core,
                                                 const struct strand *strand, size_t index, request part) {
    visit_line(machine, core, strand, index, part, SIDE_DATA, true);
}

INLINE void visit_part(struct machine *machine, struct core *core, const struct strand *strand, size_t index,
                       request part) {
    if (!machine->is_simple)
        visit_any(machine, core, strand, index, part);
    else if (request_kind(part) == REQUEST_FETCH)
        visit_code(machine, core, strand, index, part);
    else
        visit_data(machine, core, strand, index, part);
}

void SETTLE(struct machine *machine) {
    for (size_t i = 0; i < machine->last_visit_count; i++) {
        const struct last_visit *waiting = &machine->last_visits[i];
        struct visit visit = {
            .machine = machine, .is_simple = true, .clock = waiting->clock, .counted = true};
        visit_last_level(&visit, waiting->line, waiting->untouched);
        machine->outcomes[waiting->outcome].missed |= visit.missed;
    }
    machine->last_visit_count = 0;
}

/* On a simple machine: a line that no other core has used is in the first or second level. If it is not, this
 * changes nothing and returns false. */
INLINE bool visit_within_core(struct machine *machine, struct core *core, const struct strand *strand,
                              size_t index, request what, unsigned side) {
    struct cache *first = &core->sides[side].cache, *second = &core->second;
    uint64_t address = request_address(what) & ~UINT64_C(63), line = core->first_line + address / 64;
    if (may_be_shared(machine, line) || real_line(machine, core, core->space, line) != line)
        return false;
    uint32_t set = cache_set(first, line), slot = cache_find(first, set, line), second_slot = NO_SLOT;
    if (slot == NO_SLOT &&
        (!second->tags || (second_slot = cache_find(second, cache_set(second, line), line)) == NO_SLOT))
        return false;
    struct visit visit = {machine, core, side, true, ++machine->clock, what, .counted = true};
    uint32_t tlb_slot = visit_tlbs(&visit, line);
    if (slot == NO_SLOT) {
        second->ranks[second_slot] = visit.clock;
        slot = cache_lowest(first, set);
        first->tags[slot] = line;
        visit.cause = CAUSE_CAPACITY;
        count_miss(&visit, LEVEL_L1I + side, CAUSE_CAPACITY);
    }
    first->ranks[slot] = visit.clock;
    give_keys(&visit, address, slot, tlb_slot, true);
    if (visit.missed)
        report(&visit, strand, index, NULL);
    return true;
}

/* For a request that covers several lines, each of which may have a key. */
__attribute__((noinline)) static void visit_lines(struct machine *machine, struct core *core,
                                                  const struct strand *strand, size_t index, request what) {
    uint64_t address = request_address(what), end = address + request_size(what);
    for (uint64_t next; address < end && address <= REQUEST_ADDRESS_MASK; address = next) {
        next = (address | (machine->geometry.line_size - 1)) + 1;
        request part =
            request_make(request_kind(what), address, (uint32_t)((next < end ? next : end) - address));
        if (!take_shortcut(core, shortcut_for(machine->line_bits), part, ++machine->clock))
            visit_part(machine, core, strand, index,
                       part | (what & (REQUEST_ALSO_READS | REQUEST_PLACE_MASK)));
    }
}

__attribute__((noinline)) static size_t run_express(struct machine *machine, struct core *core,
                                                    const struct strand *strand, size_t index, size_t count) {
    return run_quickly(machine, core, strand, index, count, true);
}

__attribute__((noinline)) static size_t run_shortcuts(struct machine *machine, struct core *core,
                                                      const struct strand *strand, size_t index,
                                                      size_t count) {
    return run_quickly(machine, core, strand, index, count, false);
}

size_t STEP(struct machine *machine, struct core *core, const struct strand *strand, size_t due,
            size_t count) {
    for (size_t index = 0;; index++) {
        index = (machine->is_express ? run_express : run_shortcuts)(machine, core, strand, index, count);
        if (index == count)
            return count;
        request what = strand->requests[index];
        bool is_whole = !straddles(what, machine->line_bits);
        if (machine->is_simple && is_whole &&
            (request_kind(what) == REQUEST_FETCH
                 ? visit_within_core(machine, core, strand, index, what, SIDE_CODE)
                 : visit_within_core(machine, core, strand, index, what, SIDE_DATA)))
            continue;
        if (index >= due)
            return index;
        if (is_whole)
            visit_part(machine, core, strand, index, what);
        else
            visit_lines(machine, core, strand, index, what);
    }
}
