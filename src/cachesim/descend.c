/*
 * Takes pending outcomes through the second level and the directory: see express.h. Unless nearly all hit,
 * that cannot be predicted, and nothing branches on it. This file is built twice: for any x86-64, and for
 * AVX2.
 */
#include "cachesim/core.h"

#ifdef FOR_AVX2
#define DESCEND descend_avx2
#else
#define DESCEND descend_plain
#endif

enum { STRETCH = 256, SETS_AHEAD = 16 };

struct descent {
    struct lower *lower;
    struct core *core;
    uint64_t first_line;
    size_t count;
    struct outcome *outcomes[STRETCH]; /* those that are pending, and then those that missed */
};

INLINE void list_pending(struct descent *descent, struct outcome *outcome, const struct outcome *end) {
    size_t count = 0;
    for (; outcome < end; outcome++) {
        descent->outcomes[count] = outcome;
        count += (outcome->flags & OUTCOME_PENDING) != 0;
    }
    descent->count = count;
}

static void count_pass(struct descent *descent, uint32_t pending, size_t fetches, size_t misses) {
    struct lower *lower = descent->lower;
    lower->misses[LEVEL_L1I][CAUSE_CAPACITY] += fetches;
    lower->misses[LEVEL_L1D][CAUSE_CAPACITY] += pending - fetches;
    lower->misses[LEVEL_L2][CAUSE_CAPACITY] += misses;
    lower->clock += pending;
    lower->mostly_hits = misses <= pending / 8;
    descent->count = misses;
}

INLINE void fetch_set(const uint64_t *tags, const uint32_t *ranks, uint64_t set, uint32_t stride) {
    for (uint32_t way = 0; way < stride; way += WAY_GROUP)
        __builtin_prefetch(tags + set + way);
    __builtin_prefetch(ranks + set);
}

INLINE void pass_expecting_hits(struct descent *descent, struct outcome *outcome, const struct outcome *end,
                                uint32_t stride) {
    const struct cache *second = &descent->core->second;
    uint64_t *tags = second->tags, first_line = descent->first_line, set_mask = second->sets - 1;
    uint32_t *ranks = second->ranks, clock = descent->lower->clock;
    size_t misses = 0, fetches = 0;
    for (; outcome < end; outcome++) {
        if (end - outcome > SETS_AHEAD)
            fetch_set(tags, ranks, (outcome[SETS_AHEAD].part / 64 & set_mask) * stride, stride);
        if (unlikely(!(outcome->flags & OUTCOME_PENDING)))
            continue;
        uint64_t line = real_line_of(outcome, first_line), set = (line & set_mask) * stride;
        unsigned ways = match_set(tags + set, stride, line);
        size_t slot = set + (ways ? (uint32_t)__builtin_ctz(ways) : lowest_of_set(ranks + set, stride));
        if (unlikely(!ways)) {
            tags[slot] = line;
            descent->outcomes[misses++] = outcome;
        }
        ranks[slot] = ++clock;
        fetches += outcome->missed >> LEVEL_L1I & 1;
    }
    count_pass(descent, clock - descent->lower->clock, fetches, misses);
}

INLINE void pass_without_branches(struct descent *descent, uint32_t stride) {
    const struct cache *second = &descent->core->second;
    uint64_t *tags = second->tags, first_line = descent->first_line, set_mask = second->sets - 1;
    uint32_t *ranks = second->ranks, clock = descent->lower->clock;
    size_t pending = descent->count, misses = 0, fetches = 0;
    for (size_t i = 0; i < pending && i < SETS_AHEAD; i++)
        fetch_set(tags, ranks, (descent->outcomes[i]->part / 64 & set_mask) * stride, stride);
    for (size_t i = 0; i < pending; i++) {
        struct outcome *outcome = descent->outcomes[i];
        if (i + SETS_AHEAD < pending)
            fetch_set(tags, ranks, (descent->outcomes[i + SETS_AHEAD]->part / 64 & set_mask) * stride,
                      stride);
        uint64_t line = real_line_of(outcome, first_line), set = (line & set_mask) * stride;
        unsigned ways = match_set(tags + set, stride, line);
        size_t slot =
            set + (uint32_t)__builtin_ctz(ways | (unsigned)!ways << lowest_of_set(ranks + set, stride));
        tags[slot] = line;
        ranks[slot] = ++clock;
        descent->outcomes[misses] = outcome;
        misses += !ways;
        fetches += outcome->missed >> LEVEL_L1I & 1;
    }
    count_pass(descent, (uint32_t)pending, fetches, misses);
}

INLINE void pass_second_level(struct descent *descent, struct outcome *first, const struct outcome *end,
                              uint32_t stride) {
    if (descent->lower->mostly_hits)
        return pass_expecting_hits(descent, first, end, stride);
    list_pending(descent, first, end);
    pass_without_branches(descent, stride);
}

static void count_as_cold(struct lower *lower, enum level level) {
    lower->misses[level][CAUSE_CAPACITY]--;
    lower->misses[level][CAUSE_COLD]++;
}

static void leave_core(const struct descent *descent, struct outcome *outcome) {
    struct lower *lower = descent->lower;
    outcome->missed |= 1 << LEVEL_L2;
    outcome->flags |= OUTCOME_LEAVES_CORE;
    if (unlikely(directory_claim(&lower->directory, real_line_of(outcome, descent->first_line),
                                 descent->core->number))) {
        outcome->flags |= OUTCOME_UNTOUCHED;
        outcome->cause = CAUSE_COLD;
        count_as_cold(lower, outcome->missed & 1 << LEVEL_L1I ? LEVEL_L1I : LEVEL_L1D);
        count_as_cold(lower, LEVEL_L2);
    }
}

void DESCEND(struct core *core, uint64_t first_line, struct outcome *first, const struct outcome *last) {
    struct descent descent;
    descent.lower = &core->machine->lower;
    descent.core = core;
    descent.first_line = first_line;
    for (struct outcome *end; first < last; first = end) {
        end = first + (last - first > STRETCH ? STRETCH : last - first);
        if (core->second.stride == WAY_GROUP)
            pass_second_level(&descent, first, end, WAY_GROUP);
        else
            pass_second_level(&descent, first, end, 2 * WAY_GROUP);
        for (size_t i = 0; i < descent.count; i++)
            leave_core(&descent, descent.outcomes[i]);
    }
}
