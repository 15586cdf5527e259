/* Runs a machine from a decoder's tap, a turn at a time: by probes where code is hot, and else by requests.
 */
#pragma once

#include "sim/encoder.h"
#include "sim/probes.h"

struct probing {
    struct probes probes; /* first, since the tap's callback is given only that */
    struct encoder *encoder;
    const struct strand *strand;
    struct work work;        /* of the turn */
    uint64_t steps, repeats; /* that were interpreted in it */
};

/* The machine must take probes, and the encoder have a player whenever a turn is taken. */
void probing_init(struct probing *probing, struct machine *machine, struct encoder *encoder,
                  bool counts_runs);

/* Returns the tap to read with. */
struct tap *probing_begin_turn(struct probing *probing, const struct strand *strand,
                               uint64_t instruction_limit, uint64_t tsc_limit);

/* With the batch that was read. Completes `work`, and returns how long the turn lasted. */
uint64_t probing_end_turn(struct probing *probing, const struct memtick_batch *batch);
