/*
 * Generated code takes the shortcut of core.h by itself, on the core that machine_enter gave. It holds the
 * next tick in a register, and stores it back in the machine, less one, when it is done. These are its ways
 * out for a request without a key. Each returns the next tick.
 */
#pragma once

#include "analysis/cache/model/core.h"
#include "native/vectors.h"

/* A request that lacks only its address. */
struct probe {
    request what;
    uint32_t site;
    int32_t detail; /* see below */
};

struct fetch_probe {
    struct probe probe;
    uint64_t line_address; /* without the bias */
};

typedef PROBE_CALL uint32_t probe_function(struct core *core, uint64_t address, const struct probe *probe,
                                           uint32_t tick);

enum probe_kind {
    PROBE_DATA,
    PROBE_FETCH, /* for a fetch_probe; `detail` is its inline cache */
    PROBE_GROUP, /* probes in a row, up to one whose request is 0; each adds its `detail` to the address */
    PROBE_KINDS,
};

/* Elements in a row from `address`, each like the probe, whose size is a power of two: one for each bit of
 * the mask. */
PROBE_CALL uint32_t probe_elements(struct core *core, uint64_t address, const struct probe *probe,
                                   uint32_t tick, uint64_t mask);

/* It serves for any core of the same geometry. */
probe_function *probe_function_for(const struct core *core, enum probe_kind kind);
