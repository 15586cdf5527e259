/* The two orders in which a run can be simulated. Each reads to the run's end. */
#pragma once

#include "analysis/cache/runner.h"

struct worker_pool;

enum order { ORDER_PARALLEL, ORDER_OBSERVED };

/* Is called now and then. */
struct progress {
    void (*show)(void *context);
    void *context;
};

enum { BATCHES_PER_PROGRESS = 4096 };

/* Instructions that threads spent in wait loops. */
struct spinning {
    uint64_t recorded;  /* in the run; these were left out */
    uint64_t simulated; /* in their place */
};

/* The reader must have been opened with MEMTICK_DETAIL_BATCHES. */
void order_as_observed(struct memtick_reader *reader, struct runner *runner, struct progress progress);

/* If the pool may have workers, the run is analysed on another core too. */
struct spinning order_in_parallel(struct memtick_reader *reader, struct runner *runner,
                                  struct worker_pool *pool, struct progress progress);
