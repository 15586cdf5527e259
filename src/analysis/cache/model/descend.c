/*
 * Takes pending outcomes through the second level and the directory: see express.h. This file is built twice:
 * for any x86-64, and for AVX2.
 */
#include "analysis/cache/model/core.h"

#ifdef FOR_AVX2
#define DESCEND descend_avx2
#else
#define DESCEND descend_plain
#endif

enum { STRETCH = 256, PENDING_FETCH = FATE(1 << LEVEL_L1I, 0, OUTCOME_PENDING, 0) };

struct descent {
    struct lower *lower;
    struct core *core;
    uint64_t first_line;
    size_t miss_count;
    struct outcome *misses[STRETCH];
};

/* Short loops overlap their rounds better than a long one. */
INLINE void pass_second_level(struct descent *descent, struct outcome *outcome, const struct outcome *end,
                              struct queues second) {
    struct look {
        struct outcome *outcome;
        uint32_t set;
        union {
            uint32_t tag, place; /* before and after */
        };
    } looks[STRETCH], *last = looks;
    size_t misses = 0, fetches = 0;
    for (uint64_t first_line = descent->first_line; outcome < end; outcome++) {
        uint64_t line = real_line_of(outcome, first_line);
        *last = (struct look){outcome,
                              (uint32_t)(queue_of(second, line) - second.tags),
                              {short_tag(second.numbers, long_tag(second, line))}};
        __builtin_prefetch(queue_of(second, line));
        last += (outcome->flags & OUTCOME_PENDING) != 0;
        fetches += (fate_of(outcome) & PENDING_FETCH) == PENDING_FETCH;
    }
    for (struct look *look = looks; look < last; look++)
        look->place = move_to_front(second.tags + look->set, second.stride, look->tag);
    for (const struct look *look = looks; look < last; look++) {
        descent->misses[misses] = look->outcome;
        misses += look->place >= second.ways;
    }
    struct lower *lower = descent->lower;
    lower->misses[LEVEL_L1I][CAUSE_CAPACITY] += fetches;
    lower->misses[LEVEL_L1D][CAUSE_CAPACITY] += (size_t)(last - looks) - fetches;
    lower->misses[LEVEL_L2][CAUSE_CAPACITY] += misses;
    descent->miss_count = misses;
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
        if (queues_are_like(&core->queued_second, WAY_GROUP))
            pass_second_level(&descent, first, end, queues_like(&core->queued_second, WAY_GROUP));
        else
            pass_second_level(&descent, first, end, queues_like(&core->queued_second, 2 * WAY_GROUP));
        for (size_t i = 0; i < descent.miss_count; i++)
            leave_core(&descent, descent.misses[i]);
    }
}
