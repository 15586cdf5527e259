/*
 * The levels that affect nothing within the cores: the second-level TLBs, and on a simple machine a last
 * level that is not inclusive. They are run from the results, later, and perhaps by another thread.
 */
#pragma once

#include "analysis/cache/model/machine.h"
#include "analysis/cache/model/queues.h"

/* One of these, by its policy. */
struct second_tlb {
    struct queues lru;
    struct cache other;
};

struct outer {
    /* The last level is one of these. The machine's own thread runs the second. */
    struct queues queues;
    struct cache last;
    struct core *lent_core; /* whose second level is run from here too: see struct lower */
    uint32_t clock;
    unsigned line_bits, page_bits;
    uint64_t first_line;    /* of the space that the latest remark gave */
    struct second_tlb *tlb; /* of its core */
    uint64_t last_misses[CAUSE_COUNT], tlb_misses;
    struct geometry geometry;
    struct second_tlb tlbs[CORE_LIMIT];
};

struct outer *outer_create(const struct geometry *geometry, bool has_last);
void outer_destroy(struct outer *outer);

/* Follows a remark on a requester. */
void outer_heed(struct outer *outer, const struct access_result *remark);

/* Makes sure of so many more ticks. */
void outer_wind(struct outer *outer, size_t ticks);

/* outer_levels.c, built plainly and for wide vectors. */
typedef void completer(struct machine *machine, struct access_result *results, size_t count);
completer complete_plain, complete_wide;
