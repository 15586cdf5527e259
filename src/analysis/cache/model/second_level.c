/*
 * Takes pending results through the second level and the directory: see fast_path.h. This file is built
 * twice: plainly, and for wide vectors.
 */
#include "analysis/cache/model/core.h"

#ifdef FOR_WIDE_VECTORS
#define RUN_L2 run_l2_wide
#else
#define RUN_L2 run_l2_plain
#endif

enum { BULK_SIZE = 256, PENDING_FETCH = STATUS_WORD(1 << LEVEL_L1I, 0, RESULT_PENDING, 0) };

struct descent {
    struct lower *lower;
    struct core *core;
    uint64_t first_line;
    size_t miss_count;
    struct access_result *misses[BULK_SIZE];
};

/* Short loops overlap their rounds better than a long one. */
INLINE void pass_second_level(struct descent *descent, struct access_result *result,
                              const struct access_result *end, struct queues second) {
    struct look {
        struct access_result *result;
        uint32_t set;
        union {
            uint32_t tag, place; /* before and after */
        };
    } looks[BULK_SIZE], *last = looks;
    size_t misses = 0, fetches = 0;
    for (uint64_t first_line = descent->first_line; result < end; result++) {
        uint64_t line = real_line_of(result, first_line);
        *last = (struct look){result,
                              (uint32_t)(queue_of(second, line) - second.tags),
                              {short_tag(second.numbers, long_tag(second, line))}};
        __builtin_prefetch(queue_of(second, line));
        last += (result->flags & RESULT_PENDING) != 0;
        fetches += (status_of(result) & PENDING_FETCH) == PENDING_FETCH;
    }
    for (struct look *look = looks; look < last; look++)
        look->place = move_to_front(second.tags + look->set, second.stride, look->tag);
    for (const struct look *look = looks; look < last; look++) {
        descent->misses[misses] = look->result;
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

static void leave_core(const struct descent *descent, struct access_result *result) {
    struct lower *lower = descent->lower;
    result->missed |= 1 << LEVEL_L2;
    result->flags |= RESULT_LEAVES_CORE;
    if (unlikely(directory_claim(&lower->directory, real_line_of(result, descent->first_line),
                                 descent->core->number))) {
        result->flags |= RESULT_UNTOUCHED;
        result->cause = CAUSE_COLD;
        count_as_cold(lower, result->missed & 1 << LEVEL_L1I ? LEVEL_L1I : LEVEL_L1D);
        count_as_cold(lower, LEVEL_L2);
    }
}

void RUN_L2(struct core *core, uint64_t first_line, struct access_result *first,
            const struct access_result *last) {
    struct descent descent;
    descent.lower = &core->machine->lower;
    descent.core = core;
    descent.first_line = first_line;
    for (struct access_result *end; first < last; first = end) {
        end = first + (last - first > BULK_SIZE ? BULK_SIZE : last - first);
        if (queues_are_like(&core->queued_second, WAY_GROUP))
            pass_second_level(&descent, first, end, queues_like(&core->queued_second, WAY_GROUP));
        else
            pass_second_level(&descent, first, end, queues_like(&core->queued_second, 2 * WAY_GROUP));
        for (size_t i = 0; i < descent.miss_count; i++)
            leave_core(&descent, descent.misses[i]);
    }
}
