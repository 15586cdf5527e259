/*
 * Simulates a run, stored or live, on one or more machines, and holds what was counted.
 *
 *   reader -> order/ -> runner.c -> machines  ==result_queue.c==>  attribution.c
 *
 * One thread puts the run in order and runs the machines. Another owns the names, and attributes the misses.
 */
#pragma once

#include "analysis/cache/order/order.h"

enum reuse_mode { REUSE_SAMPLED, REUSE_EXACT };

struct simulation_options {
    struct geometry geometries[GEOMETRY_LIMIT]; /* misses are attributed for the first alone */
    size_t geometry_count;
    enum order order;
    struct extent extent;
    enum reuse_mode reuse;
    bool wants_timeline;
    bool skips_work_by_code;         /* instructions and accesses are wanted only by thread */
    bool only_batches;               /* no code is generated into decoders: see probing.h and listing.h */
    unsigned spare_cores;            /* they change no count */
    const uint64_t *live_heap_bytes; /* kept by an observer of the names; or NULL */
};

struct simulation {
    struct simulation_options options;
    struct names *names;
    struct reuse *reuse;
    struct timeline *timeline; /* or NULL */
    struct spinning spinning;
    struct worker_pool *pool;
    /* These are written by different threads. */
    _Alignas(64) struct runner runner;
    _Alignas(64) struct result_queue queue;
    _Alignas(64) struct attribution attribution;
};

/* The names stay the caller's. */
struct simulation *simulation_create(const struct simulation_options *options, struct names *names);
void simulation_destroy(struct simulation *simulation);

/* Reads to the end. The reader was opened with MEMTICK_DETAIL_BATCHES, and must outlast the simulation. */
bool simulation_run(struct simulation *simulation, struct memtick_reader *reader, struct progress progress,
                    struct error *error);
