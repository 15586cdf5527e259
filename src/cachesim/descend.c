/*
 * Takes pending outcomes through the second level and the directory: see express.h. Unless nearly all hit, that cannot be
 * predicted, and nothing branches on it. This file is built twice: for any x86-64, and for AVX2.
 */
#include "cachesim/core.h"

#ifdef FOR_AVX2
#define DESCEND descend_avx2
#else
#define DESCEND descend_plain
#endif

enum { STRETCH = 256 };

INLINE uint64_t line_of(const struct core *core, const struct outcome *outcome) {
    return core->first_line + request_address(outcome->part) / 64;
}

INLINE uint32_t way_for(const uint64_t *tags, const uint32_t *ranks, uint32_t stride, uint64_t line, bool expects_hit, bool *missed) {
    unsigned ways = match_64(tags, line) | (stride > WAY_GROUP ? match_64(tags + WAY_GROUP, line) << WAY_GROUP : 0);
    *missed = !ways;
    if (expects_hit && __builtin_expect(ways != 0, 1))
        return (uint32_t)__builtin_ctz(ways);
    uint32_t oldest = stride > WAY_GROUP ? lowest_of_two_groups(ranks) : lowest_of_group(ranks);
    return (uint32_t)__builtin_ctz(ways | (unsigned)*missed << oldest);
}

/* Returns how many missed, and lists them. */
INLINE size_t pass_second_level(struct machine *machine, struct outcome *outcome, const struct outcome *end,
                                struct outcome **misses, uint32_t stride, bool expects_hit) {
    const struct core *core = machine->core;
    uint64_t *all_tags = core->second.tags, first_line = core->first_line, set_mask = core->second.sets - 1;
    uint32_t *all_ranks = core->second.ranks, clock = machine->second_clock;
    size_t count = 0, fetches = 0;
    for (; outcome < end; outcome++) {
        if (outcome->flags != OUTCOME_PENDING)
            continue;
        uint64_t line = first_line + request_address(outcome->part) / 64, set = (line & set_mask) * stride;
        bool missed;
        uint32_t way = way_for(all_tags + set, all_ranks + set, stride, line, expects_hit, &missed);
        all_tags[set + way] = line;
        all_ranks[set + way] = ++clock;
        fetches += outcome->missed >> LEVEL_L1I & 1;
        outcome->flags = 0;
        misses[count] = outcome;
        count += missed;
    }
    machine->counts.misses[LEVEL_L1I][CAUSE_CAPACITY] += fetches;
    machine->counts.misses[LEVEL_L1D][CAUSE_CAPACITY] += clock - machine->second_clock - fetches;
    machine->counts.misses[LEVEL_L2][CAUSE_CAPACITY] += count;
    machine->second_clock = clock;
    return count;
}

static void count_as_cold(struct machine *machine, enum level level) {
    machine->counts.misses[level][CAUSE_CAPACITY]--;
    machine->counts.misses[level][CAUSE_COLD]++;
}

static void leave_core(struct machine *machine, struct outcome *outcome) {
    outcome->missed |= 1 << LEVEL_L2;
    outcome->flags = OUTCOME_LEAVES_CORE;
    if (unlikely(directory_claim(&machine->directory, line_of(machine->core, outcome), machine->core->number))) {
        outcome->flags |= OUTCOME_UNTOUCHED;
        outcome->cause = CAUSE_COLD;
        count_as_cold(machine, outcome->missed & 1 << LEVEL_L1I ? LEVEL_L1I : LEVEL_L1D);
        count_as_cold(machine, LEVEL_L2);
    }
}

void DESCEND(struct machine *machine) {
    for (struct outcome *first; (first = machine->first_pending) < machine->next_outcome;) {
        struct outcome *misses[STRETCH];
        machine->first_pending = machine->next_outcome - first > STRETCH ? first + STRETCH : machine->next_outcome;
        struct outcome *end = machine->first_pending;
        size_t count = machine->core->second.stride != WAY_GROUP ? pass_second_level(machine, first, end, misses, 2 * WAY_GROUP, false)
                       : machine->second_mostly_hits ? pass_second_level(machine, first, end, misses, WAY_GROUP, true)
                       : pass_second_level(machine, first, end, misses, WAY_GROUP, false);
        machine->second_mostly_hits = count <= (size_t)(end - first) / 8;
        for (size_t i = 0; i < count; i++)
            leave_core(machine, misses[i]);
    }
}
