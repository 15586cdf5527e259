/* The code that the simulator has generated into the decoder: for each fetch and access, the shortcut; or
 * for data, a place in the queue of bulk.h. */
#pragma once

#include "cachesim/bulk.h"
#include "cachesim/probe.h"
#include "trace/tap.h"

/* So many bits count the reads, and the writes are above them. It is enough for a piece of log. */
enum { READ_COUNT_BITS = 25 };

struct probes {
    struct tap tap; /* first, since its callbacks are given only that */
    struct machine *machine;
    struct bulk *bulk; /* NULL if data goes by keys */
    bool notes_fetches; /* as in lent_code.h */
    struct direct *owner;
    bool counts_runs; /* of each pattern */
    const uint8_t *exits[PROBE_KINDS], *vector_exit;

    /* For each run of the generated code. */
    struct core *core;
    uint64_t accesses;
    uint64_t mask;                          /* of the latest vector */
    uint64_t element_reads, element_writes; /* which `accesses` leaves out */
};

/* Sets all but the tap's `take_steps` and limits. The machine must take probes. */
void probes_init(struct probes *probes, struct machine *machine, bool counts_runs);

/* Likewise, for while the machine's code side is lent. */
void probes_init_for_lent_code(struct probes *probes, struct machine *machine, bool counts_runs);

/* Likewise. They are of no use if `bulk` stays NULL. Otherwise the caller destroys it. */
void probes_init_for_bulk(struct probes *probes, struct machine *machine, bool counts_runs);
