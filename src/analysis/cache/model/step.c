/* The way of a request through the machine. This file is built twice: plainly, and for wide vectors. */
#include "analysis/cache/model/shortcut.h"

#ifdef FOR_WIDE_VECTORS
#define STEP step_wide
#define VISIT visit_wide
#else
#define STEP step_plain
#define VISIT visit_plain
#endif

static void prefetch(struct machine *machine, struct core *core, uint32_t space, uint64_t virtual_line) {
    struct cache *first = &core->sides[SIDE_DATA].cache;
    if (virtual_line >> machine->lower.directory.space_shift != space_number(space))
        return;
    uint64_t line = real_line(machine, core, space, virtual_line);
    if (slot_of(first, line) != NO_SLOT)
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

/* The reuse analysis sees only the first line of a request. */
INLINE void visit_line(struct machine *machine, struct core *core, uint32_t site, request part, unsigned side,
                       bool is_simple, bool is_first) {
    struct visit visit = {machine, core, side, is_simple, ++machine->clock, part, .counted = true};
    uint64_t address = request_address(part) >> line_bits(&visit) << line_bits(&visit);
    uint64_t virtual_line = core->first_line + (address >> line_bits(&visit));
    visit.writes = side == SIDE_DATA && request_kind(part) == REQUEST_WRITE && machine->geometry.coherent;
    uint32_t tlb_slot = visit_tlbs(&visit, virtual_line);
    uint64_t line = real_line(machine, core, core->space, virtual_line);
    if (is_simple && machine->puts_off_second_level)
        note_user(machine, core, address);
    uint32_t slot = visit_first_level(&visit, line);
    keep_coherent(&visit, line, site);
    bool is_followed = is_simple && side == SIDE_DATA && recent_follows(&machine->recent, address);
    if (is_followed && is_first)
        recent_add(&machine->recent, core, core->sides[side].first_slot + slot, address);
    if (is_simple || machine->gives_keys)
        give_keys(&visit, address, slot, tlb_slot);
    if (visit.is_unkeyed || (is_followed && !is_first))
        drop_keys(core, side, slot);
    if (is_simple && machine->is_fast_path)
        visit.part = request_placed(part, slot & (core->sides[side].cache.stride - 1));
    report(&visit, site, virtual_line, line);
    if (side == SIDE_DATA && !is_simple && core->prefetched)
        train_prefetcher(machine, core, core->space, site, virtual_line, slot, visit.missed & 1 << LEVEL_L1D);
}

__attribute__((noinline)) static void visit_any(struct machine *machine, struct core *core, uint32_t site,
                                                request part) {
    visit_line(machine, core, site, part, request_kind(part) == REQUEST_FETCH ? SIDE_CODE : SIDE_DATA, false,
               true);
}

__attribute__((noinline)) static void visit_code(struct machine *machine, struct core *core, uint32_t site,
                                                 request part) {
    visit_line(machine, core, site, part, SIDE_CODE, true, true);
}

__attribute__((noinline)) static void visit_data(struct machine *machine, struct core *core, uint32_t site,
                                                 request part, bool is_first) {
    visit_line(machine, core, site, part, SIDE_DATA, true, is_first);
}

INLINE void visit_part(struct machine *machine, struct core *core, uint32_t site, request part,
                       bool is_first) {
    if (!machine->is_simple)
        visit_any(machine, core, site, part);
    else if (request_kind(part) == REQUEST_FETCH)
        visit_code(machine, core, site, part);
    else
        visit_data(machine, core, site, part, is_first);
}

/* For a request that covers several lines, each of which may have a key. */
__attribute__((noinline)) static void visit_lines(struct machine *machine, struct core *core, uint32_t site,
                                                  request what) {
    uint64_t address = request_address(what), end = address + request_size(what);
    for (uint64_t next; address < end && address <= REQUEST_ADDRESS_MASK; address = next) {
        next = (address | (machine->geometry.line_size - 1)) + 1;
        request part =
            request_make(request_kind(what), address, (uint32_t)((next < end ? next : end) - address));
        bool is_first = address == request_address(what);
        bool is_unseen = !is_first && recent_follows(&machine->recent, address);
        if (is_unseen || !take_shortcut(core, machine->line_bits, part, ++machine->clock)) {
            part |= what & REQUEST_ALSO_READS;
            if (is_unseen || !machine->is_fast_path || !take_fast_path(core, part, site, machine->clock))
                visit_part(machine, core, site, part, is_first);
        }
    }
}

void VISIT(struct core *core, request what, uint32_t site) {
    struct machine *machine = core->machine;
    if (straddles(what, machine->line_bits))
        visit_lines(machine, core, site, what);
    else
        visit_part(machine, core, site, what, true);
}

__attribute__((noinline)) static size_t run_fast_path(struct machine *machine, struct core *core,
                                                      const struct requester *requester, size_t index,
                                                      size_t count) {
    return run_quickly(machine, core, requester, index, count, true);
}

__attribute__((noinline)) static size_t run_shortcuts(struct machine *machine, struct core *core,
                                                      const struct requester *requester, size_t index,
                                                      size_t count) {
    return run_quickly(machine, core, requester, index, count, false);
}

void STEP(struct machine *machine, struct core *core, const struct requester *requester, size_t count) {
    for (size_t index = 0; index < count; index++) {
        index =
            (machine->is_fast_path ? run_fast_path : run_shortcuts)(machine, core, requester, index, count);
        if (index < count)
            VISIT(core, requester->requests[index],
                  request_site(requester->requests[index], requester->sites + index));
    }
}
