/*
 * Generated code takes the shortcut of core.h by itself, on the core that machine_enter gave. It holds the next
 * tick in a register, and stores it back in the machine, less one, when it is done. These are its ways out for
 * a request without a key. Each returns the next tick.
 */
#pragma once

#include "cachesim/core.h"

/* A request that lacks only its address. */
struct probe {
    request what;
    uint32_t site;
    int32_t detail; /* see below */
};

typedef uint32_t probe_function(struct core *core, uint64_t address, const struct probe *probe, uint32_t tick);

probe_function probe_data;

/* `detail` is the index of the hint that the code looks at. It need not be the line's own. */
probe_function probe_fetch;

/* For probes in a row, up to one whose request is 0. Each adds its `detail` to the address. */
probe_function probe_group;
