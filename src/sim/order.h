/* The two orders in which a run can be simulated. Each reads to the run's end. */
#pragma once

#include "sim/encoder.h"

enum order { ORDER_PARALLEL, ORDER_OBSERVED };

/* Called every few thousand batches. */
struct progress {
    void (*show)(void *context);
    void *context;
};

enum { BATCHES_PER_PROGRESS = 4096 };

/* The reader must have been opened with MEMTICK_DETAIL_BATCHES. */
void order_as_observed(struct memtick_reader *reader, struct encoder *encoder, struct progress progress);

/* `direct` may be NULL. */
void order_in_parallel(struct memtick_reader *reader, struct encoder *encoder, struct direct *direct,
                       struct progress progress);
