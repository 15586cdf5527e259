#include "cachesim/code_side.h"

#include "base/memory.h"
#include "cachesim/visit.h"

#include <stdlib.h>
#include <string.h>

static struct code_side *create_side(const struct core *core) {
    enum { ADDED_LIMIT = PAGE_NOTES + NOTE_ROOM };
    struct code_side *side = allocate_aligned(1, sizeof *side);
    side->space = core->space;
    side->known = side->lines = allocate(NUMBER_LIMIT, sizeof *side->lines);
    side->cache = core->sides[SIDE_CODE].cache;
    side->tlb = core->sides[SIDE_CODE].tlb;
    side->cache.ranks = side->ranks + NUMBER_LIMIT;
    side->tlb.ranks = side->cache.ranks + EXPRESS_SLOTS;
    side->first_line = core->first_line;
    for (uint32_t slot = 0; slot < EXPRESS_SLOTS; slot++)
        side->rank_places[slot] = NUMBER_LIMIT + slot;
    side->added = allocate(ADDED_LIMIT, sizeof *side->added);
    side->insertions = allocate(ADDED_LIMIT, sizeof *side->insertions);
    side->merged = allocate(ADDED_LIMIT + PAGE_OUTCOMES, sizeof *side->merged);
    return side;
}

void code_side_free(struct code_side *side) {
    if (!side)
        return;
    int_map_free(&side->numbers);
    free(side->lines);
    free(side->added);
    free(side->insertions);
    free(side->merged);
    free(side);
}

/* The two sides' clocks differ. */
static void hand_ranks(struct cache *to, const struct cache *from) {
    memcpy(to->ranks, from->ranks, (size_t)from->sets * from->stride * sizeof *from->ranks);
    cache_rewind(to);
}

bool machine_lend_code(struct machine *machine) {
    struct core *core = machine->core;
    if (machine->next_note)
        return true;
    if (!machine->lends_lower || !machine->observer.fetch_page ||
        (machine->code_side && machine->code_side->space != core->space))
        return false;
    struct code_side *side = machine->code_side = machine->code_side ?: create_side(core);
    hand_ranks(&side->cache, &core->sides[SIDE_CODE].cache);
    hand_ranks(&side->tlb, &core->sides[SIDE_CODE].tlb);
    side->clock = FIRST_TICK;
    drop_all_keys(core);
    machine->step = step_around_fetches;
    start_fetch_page(machine);
    return true;
}

void machine_take_code_back(struct machine *machine) {
    struct code_side *side = machine->code_side;
    if (!machine->next_note)
        return;
    machine_flush(machine);
    machine->observer.await_settling(machine->observer.context);
    struct side *own = &machine->core->sides[SIDE_CODE];
    unlink_all(side);
    hand_ranks(&own->cache, &side->cache);
    hand_ranks(&own->tlb, &side->tlb);
    guess_pages_afresh(own);
    machine->step = step_avx2;
    machine->next_note = NULL;
}

bool can_know_fetches(struct machine *machine, uint64_t address, uint64_t size, uint32_t count) {
    struct core *core = machine->core;
    for (uint64_t at = address / 64 * 64; at < address + size; at += 64) {
        uint64_t line = core->first_line + request_address(at) / 64;
        if (real_line(machine, core, core->space, line) != line)
            return false;
    }
    return machine->code_side->line_count + count < NUMBER_LIMIT;
}

uint32_t make_fetch_known(struct machine *machine, uint64_t address, uint32_t site) {
    struct code_side *side = machine->code_side;
    uint32_t number = (uint32_t)int_map_get(&side->numbers, address);
    if (!number || side->lines[number].site_count == LINE_SITES) {
        int_map_put(&side->numbers, address, number = ++side->line_count);
        side->lines[number].address = address;
        note_user(machine, machine->core, address);
    }
    struct known_line *line = &side->lines[number];
    line->sites[line->site_count] = site;
    return line->site_count++ << NUMBER_BITS | number;
}
