#include "sim/simulation.h"

#include "base/memory.h"
#include "sim/scouts.h"

#include <stdlib.h>
#include <string.h>

struct simulation *simulation_create(const struct simulation_options *options, struct names *names) {
    struct simulation *simulation = allocate_aligned(1, sizeof *simulation);
    uint32_t line_size = options->geometries[0].line_size;
    simulation->options = *options;
    simulation->names = names;
    simulation->reuse = reuse_create(line_size, options->reuse == REUSE_EXACT);
    simulation->timeline = options->wants_timeline ? allocate(1, sizeof *simulation->timeline) : NULL;
    simulation->blame.names = names;
    simulation->blame.epochs = names_data_epochs(names);
    simulation->blame.timeline = simulation->timeline;
    simulation->blame.contention.line_bits = (unsigned)__builtin_ctz(line_size);
    simulation->blame.contention.ended_stacks = names_ended_stacks(names);
    ledger_init(&simulation->ledger, &simulation->blame, options->wants_timeline);
    struct runner *runner = &simulation->runner;
    runner->ledger = &simulation->ledger;
    runner->reuse = simulation->reuse;
    runner->timeline = simulation->timeline;
    runner->live_heap_bytes = options->live_heap_bytes;
    runner->extent = options->extent;
    runner_init(runner, options->geometries, options->geometry_count,
                (struct runner_options){!options->only_batches, !options->skips_work_by_code});
    simulation->scouts = allocate(1, sizeof *simulation->scouts);
    scouts_init(simulation->scouts, options->spare_cores, simulation->options.geometries,
                !options->skips_work_by_code);
    return simulation;
}

void simulation_destroy(struct simulation *simulation) {
    runner_free(&simulation->runner);
    ledger_free(&simulation->ledger);
    if (simulation->timeline)
        timeline_free(simulation->timeline);
    free(simulation->timeline);
    scouts_free(simulation->scouts);
    free(simulation->scouts);
    reuse_destroy(simulation->reuse);
    blame_free(&simulation->blame);
    free(simulation);
}

bool simulation_run(struct simulation *simulation, struct memtick_reader *reader, struct progress progress,
                    struct error *error) {
    pthread_t namer;
    int failure = pthread_create(&namer, NULL, ledger_read, &simulation->ledger);
    if (failure)
        return fail(error, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`", strerror(failure));
    if (simulation->options.order == ORDER_OBSERVED)
        order_as_observed(reader, &simulation->runner, progress);
    else
        simulation->spinning = order_in_parallel(reader, &simulation->runner, simulation->scouts, progress);
    runner_finish(&simulation->runner);
    pthread_join(namer, NULL);
    return true;
}
