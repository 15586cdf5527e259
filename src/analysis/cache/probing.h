/*
 * Fused simulation: the decoder's generated code runs the machine, and writes no requests. Code that is not
 * hot yet goes through the encoder.
 */
#pragma once

#include "analysis/cache/encoder.h"
#include "analysis/cache/probes.h"

struct probing {
    struct probes probes; /* first, since the plugin's callback is given only that */
    struct encoder *encoder;
    struct work interpreted;
    uint64_t string_ticks;
};

/* The machine must take probes, and the encoder's client must run requests on it. */
void probing_init(struct probing *probing, struct machine *machine, struct encoder *encoder,
                  bool counts_runs);

/* Returns the plugin to read with. It stops at the first stamp that reaches either limit, if not before. */
struct plugin *probing_begin(struct probing *probing, const struct requester *requester,
                             uint64_t duration_limit, uint64_t tsc_limit);

/* With the batch that was read. */
struct timed_work probing_end(const struct probing *probing, const struct memtick_batch *batch);
