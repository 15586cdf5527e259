#include "analysis/cache/simulation.h"

#include "analysis/cache/speculation/pool.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct simulation *simulation_create(const struct simulation_options *options, struct names *names) {
    struct simulation *simulation = allocate_aligned(1, sizeof *simulation);
    uint32_t line_size = options->geometries[0].line_size;
    simulation->options = *options;
    simulation->names = names;
    simulation->reuse = reuse_create(line_size, options->reuse == REUSE_EXACT);
    simulation->timeline = options->wants_timeline ? allocate(1, sizeof *simulation->timeline) : NULL;
    simulation->attribution.names = names;
    simulation->attribution.epochs = names_data_epochs(names);
    simulation->attribution.timeline = simulation->timeline;
    simulation->attribution.contention.line_bits = (unsigned)__builtin_ctz(line_size);
    simulation->attribution.contention.ended_stacks = names_ended_stacks(names);
    result_queue_init(&simulation->queue, &simulation->attribution, options->wants_timeline);
    struct runner *runner = &simulation->runner;
    runner->queue = &simulation->queue;
    runner->reuse = simulation->reuse;
    runner->timeline = simulation->timeline;
    runner->live_heap_bytes = options->live_heap_bytes;
    runner->extent = options->extent;
    runner_init(runner, options->geometries, options->geometry_count,
                (struct runner_options){!options->only_batches, !options->skips_work_by_code});
    simulation->pool = allocate(1, sizeof *simulation->pool);
    pool_init(simulation->pool, options->spare_cores, simulation->options.geometries,
              !options->skips_work_by_code);
    return simulation;
}

void simulation_destroy(struct simulation *simulation) {
    runner_free(&simulation->runner);
    result_queue_free(&simulation->queue);
    if (simulation->timeline)
        timeline_free(simulation->timeline);
    free(simulation->timeline);
    pool_free(simulation->pool);
    free(simulation->pool);
    reuse_destroy(simulation->reuse);
    attribution_free(&simulation->attribution);
    free(simulation);
}

bool simulation_run(struct simulation *simulation, struct memtick_reader *reader, struct progress progress,
                    struct error *error) {
    pthread_t namer;
    int failure = pthread_create(&namer, NULL, result_queue_read, &simulation->queue);
    if (failure)
        return fail(error, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`", strerror(failure));
    if (simulation->options.order == ORDER_OBSERVED)
        order_as_observed(reader, &simulation->runner, progress);
    else
        simulation->spinning = order_in_parallel(reader, &simulation->runner, simulation->pool, progress);
    runner_finish(&simulation->runner);
    pthread_join(namer, NULL);
    return true;
}
