/* Contention by object: whether it is true or false sharing, and who takes part. Arrays are stb_ds's. */
#pragma once

#include "analysis/cache/contention.h"

/* Fewer are what any program has at its start and end. */
enum { NOTABLE_MISSES = 100 };

struct sharing_counts {
    uint64_t true_misses, false_misses;
    uint64_t misses_if_padded;
};

static inline uint64_t sharing_misses_of(const struct sharing_counts *counts) {
    return counts->true_misses + counts->false_misses;
}

/* A line, for as long as it held one set of objects. */
struct line_finding {
    uint64_t address;
    struct sharing_counts counts;
    object_handle object; /* the one that missed most */
    bool is_false;
    const struct line_use *uses; /* not an stb_ds array */
    size_t use_count;
};

/* An object's lines. It has a second finding only if both kinds of sharing are notable. */
struct finding {
    bool is_false;
    struct sharing_counts counts;
    const struct line_finding *lines; /* not an stb_ds array; the worst first */
    size_t line_count;
};

struct findings {
    struct finding *all; /* the worst first */
    struct line_finding *lines;
};

/* They point into the contention, whose uses this puts in another order. */
struct findings findings_of(struct contention *contention);
void findings_free(struct findings *findings);

/* Adds up uses of the same bytes by one thread at one source line, over all of the finding's lines. The main
 * writer comes first, and then each thread's worst before any thread's second. Leaves out those past the
 * limit, and says how many. */
struct line_use *finding_uses(const struct finding *finding, struct names *names, size_t limit,
                              uint64_t *omitted);

/* Adds up all uses by thread, the worst first. Those past the limit become thread 0. An stb_ds array. */
struct line_use *finding_threads(const struct finding *finding, size_t limit);

/* Its own, and then others that take a real part. */
object_handle *finding_objects(const struct finding *finding);
