#include "sim/simulation.h"

#include "base/memory.h"
#include "sim/direct.h"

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
    ledger_init(&simulation->ledger, &simulation->blame, options->wants_timeline);
    simulation->runner = (struct runner){.script = &simulation->script,
                                         &simulation->ledger,
                                         simulation->timeline,
                                         options->live_heap_bytes,
                                         .restarts = options->extent.warm_up};
    runner_init(&simulation->runner, options->geometries, options->geometry_count,
                options->order == ORDER_OBSERVED);
    encoder_init(&simulation->encoder, &simulation->script, simulation->reuse, options->extent);
    simulation->direct = simulation->runner.direct = direct_create(simulation);
    return simulation;
}

void simulation_destroy(struct simulation *simulation) {
    runner_free(&simulation->runner);
    ledger_free(&simulation->ledger);
    if (simulation->timeline)
        timeline_free(simulation->timeline);
    free(simulation->timeline);
    direct_destroy(simulation->direct);
    reuse_destroy(simulation->reuse);
    blame_free(&simulation->blame);
    encoder_free(&simulation->encoder);
    free(simulation);
}

static bool start_thread(pthread_t *thread, void *(*work)(void *), void *context, struct error *error) {
    int failure = pthread_create(thread, NULL, work, context);
    return !failure ||
           fail(error, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`", strerror(failure));
}

bool simulation_run(struct simulation *simulation, struct memtick_reader *reader, struct progress progress,
                    struct error *error) {
    pthread_t namer, player;
    if (!start_thread(&namer, ledger_read, &simulation->ledger, error))
        return false;
    if (!start_thread(&player, runner_play, &simulation->runner, error)) {
        ledger_end(&simulation->ledger);
        pthread_join(namer, NULL);
        return false;
    }
    if (simulation->options.order == ORDER_OBSERVED)
        order_as_observed(reader, &simulation->encoder, progress);
    else
        order_in_parallel(reader, &simulation->encoder, simulation->direct, progress);
    encoder_end_script(&simulation->encoder);
    pthread_join(player, NULL);
    pthread_join(namer, NULL);
    if (simulation->timeline)
        timeline_advance(simulation->timeline, simulation->reuse->time);
    return true;
}
