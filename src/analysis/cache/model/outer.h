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
    struct core *offloaded_core; /* whose second level is run from here too: see struct lower */
    uint32_t clock;
    unsigned line_bits, page_bits;
    uint64_t first_line;    /* of the space that the latest marker gave */
    struct second_tlb *tlb; /* of its core */
    uint64_t last_misses[CAUSE_COUNT], tlb_misses;
    struct geometry geometry;
    struct second_tlb tlbs[CORE_LIMIT];
};

struct outer *outer_create(const struct geometry *geometry, bool has_last);
void outer_destroy(struct outer *outer);

/* Selects the space and the core that a MARKER_REQUESTER names. */
void outer_select(struct outer *outer, const struct access_result *marker);

/* Renumbers the LRU times if the clock could not advance by so many ticks. */
void outer_reserve_ticks(struct outer *outer, size_t ticks);

/* outer_levels.c, built plainly and for wide vectors. */
typedef void completer(struct machine *machine, struct access_result *results, size_t count);
completer complete_plain, complete_wide;
