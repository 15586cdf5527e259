/* The code that the simulator has generated into the decoder: for each fetch and access, the shortcut. */
#pragma once

#include "analysis/cache/model/probe.h"
#include "base/int_map.h"
#include "trace/read/plugin.h"

/* So many bits count the reads, and the writes are above them. It is enough for a piece of log. */
enum { READ_COUNT_BITS = 25 };

/* How far a run of the generated code had got at a stamp. */
struct mark {
    uint64_t instructions;
    uint32_t tick; /* the next */
};

struct probes {
    struct plugin plugin;    /* first, since its callbacks are given only that */
    struct machine *machine; /* between runs, another with the same first levels may stand in */
    bool counts_runs;        /* of each pattern */
    bool marks_stamps; /* set before any code is generated: each stamp that it runs through leaves a mark */
    const uint8_t *exits[PROBE_KINDS], *vector_exit;
    struct int_map inline_caches; /* see INLINE_CACHE_LIMIT */

    /* For each run of the generated code. */
    struct core *core;
    uint64_t accesses;
    uint64_t mask;                          /* of the latest vector */
    uint64_t element_reads, element_writes; /* which `accesses` leaves out */
    struct mark *next_mark;                 /* NULL unless it marks stamps */
};

/* The architecture's, if it has one. The machine must take probes. */
void attach_probe_backend(struct probes *probes);
