#include "sim/ways.h"

#include "base/threads.h"
#include "cachesim/lent_code.h"

#include <stdlib.h>

enum { PERIOD_ACCESSES = 1 << 20, LONGEST_PAUSE = 1 << 10, HANDICAP_PERIODS = 32 };

/* In tenths of a nanosecond, as measured on Zen 5. */
enum {
    KEYED_ACCESS = 8,
    KEYED_OUTCOME = 220,
    WIDE_TLB_MISS = 700,
    NARROW_TLB_MISS = 250,
    BULK_ACCESS = 33,
    BULK_OUTCOME = 100,
    BULK_FETCH = 3000, /* each that lacks a key cuts a portion short */
    FOREIGN_PART = 500,
    PART_BY_HAND = 150,
};

void ways_init(struct ways *ways, struct machine *machine, bool counts_runs) {
    *ways = (struct ways){.may_lend = usable_cores() > 1, .lending_pause = 1};
    probes_init(&ways->by_keys, machine, counts_runs);
    probes_init_for_bulk(&ways->in_bulk, machine, counts_runs);
    probes_init_for_lent_code(&ways->with_lent_code, machine, counts_runs);
    ways->current = &ways->by_keys;
    if (getenv("LEND")) ways->may_lend = atoi(getenv("LEND"));
}

void ways_free(struct ways *ways) {
    bulk_destroy(ways->in_bulk.bulk);
}

/* To take the code side back is to wait for another thread, so it is lent again only after a growing pause. */
static bool lends(struct ways *ways, struct machine *machine) {
    if (ways->current == &ways->with_lent_code && !machine->next_note) {
        ways->pause_left = ways->lending_pause;
        ways->lending_pause *= ways->lending_pause < LONGEST_PAUSE ? 2 : 1;
    }
    if (ways->may_lend && !ways->prefers_bulk && !ways->pause_left && !ways->with_lent_code.tap.is_outgrown)
        return machine_lend_code(machine);
    machine_take_code_back(machine);
    return false;
}

struct probes *ways_begin_turn(struct ways *ways, const struct strand *strand) {
    struct machine *machine = ways->by_keys.machine;
    struct core *core = (ways->prefers_bulk ? machine_enter : machine_enter_ranked)(machine, strand);
    ways->current = lends(ways, machine) ? &ways->with_lent_code
                    : ways->prefers_bulk ? &ways->in_bulk
                                         : &ways->by_keys;
    ways->current->core = core;
    ways->tlb_misses_at_turn = core->sides[SIDE_DATA].tlb_misses;
    return ways->current;
}

static void weigh_bulk(struct ways *ways, const struct core *core) {
    const struct tallies *now = &ways->now, *before = &ways->before;
    uint64_t accesses = now->accesses - before->accesses, outcomes = now->outcomes - before->outcomes;
    uint64_t by_keys = KEYED_ACCESS * accesses + KEYED_OUTCOME * outcomes +
                       (core->sides[SIDE_DATA].has_one_wide_set ? WIDE_TLB_MISS : NARROW_TLB_MISS) *
                           (now->tlb_misses - before->tlb_misses);
    ways->bulk_handicap -= ways->bulk_handicap / HANDICAP_PERIODS;
    if (ways->prefers_bulk)
        ways->bulk_handicap = BULK_FETCH * (now->keyless_fetches - before->keyless_fetches) +
                              FOREIGN_PART * (now->bulk.foreign_parts - before->bulk.foreign_parts) +
                              PART_BY_HAND * (now->bulk.parts_by_hand - before->bulk.parts_by_hand);
    uint64_t in_bulk = BULK_ACCESS * accesses + BULK_OUTCOME * outcomes + ways->bulk_handicap;
    /* A change has its own cost. */
    ways->prefers_bulk = ways->prefers_bulk ? in_bulk < by_keys + by_keys / 8 : in_bulk + in_bulk / 8 < by_keys;
    if (getenv("BULK")) ways->prefers_bulk = atoi(getenv("BULK"));
}

void ways_end_turn(struct ways *ways, uint64_t accesses) {
    const struct machine *machine = ways->current->machine;
    const struct core *core = ways->current->core;
    ways->now.accesses += accesses;
    ways->now.tlb_misses += core->sides[SIDE_DATA].tlb_misses - ways->tlb_misses_at_turn;
    if (ways->now.accesses - ways->before.accesses < PERIOD_ACCESSES)
        return;
    ways->pause_left -= ways->pause_left > 0;
    if (ways->in_bulk.bulk) {
        ways->now.outcomes = machine->outcomes_before_page + machine_outcome_count(machine);
        ways->now.keyless_fetches = machine->keyless_fetches;
        ways->now.bulk = ways->in_bulk.bulk->effort;
        weigh_bulk(ways, core);
    }
    ways->before = ways->now;
}
