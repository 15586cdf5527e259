#include "analysis/cache/runner.h"

#include "analysis/cache/probing.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "format/heap_events.h"

#include <stdlib.h>
#include <sys/wait.h>

/* Only a damaged trace reaches this limit. */
#define TIME_LIMIT (UINT64_C(1) << 50)

static struct access_result *exchange_page(void *runner, size_t count) {
    return result_queue_exchange_page(((struct runner *)runner)->queue, count);
}

static void await_completion(void *runner) {
    page_ring_await_reader(&((struct runner *)runner)->queue->ring);
}

static bool locate(void *runner, uint32_t space, uint64_t address, uint32_t *backing, uint64_t *offset) {
    return shared_maps_locate(&((struct runner *)runner)->shared_maps, space, address, backing, offset);
}

static void remap(void *context, uint32_t space, uint64_t start, uint64_t end) {
    struct runner *runner = context;
    for (size_t i = 0; i < runner->machine_count; i++)
        machine_remap(runner->machines[i], space, start, end - start);
}

static void forget_backing(void *context, uint32_t backing) {
    struct runner *runner = context;
    for (size_t i = 0; i < runner->machine_count; i++)
        machine_forget_backing(runner->machines[i], backing);
}

static void define_path(void *runner, const struct path_definition *definition) {
    result_queue_add_path(((struct runner *)runner)->queue, definition);
}

static void run_buffer(void *runner, const request *requests, const uint32_t *sites, size_t count) {
    runner_run_requests(runner, requests, sites, count);
}

static bool is_whole_run(const struct extent *extent) {
    return !extent->skip && !extent->warm_up && !extent->limit;
}

void runner_init(struct runner *runner, const struct geometry *geometries, size_t count,
                 struct runner_options options) {
    runner->shared_maps = (struct shared_maps){remap, forget_backing, runner};
    runner->encoder.client = (struct encoder_client){runner, define_path, run_buffer};
    runner->is_counting = !runner->extent.warm_up;
    runner->machine_count = count;
    for (size_t i = 0; i < count; i++) {
        struct machine_observer observer = {runner, i ? NULL : exchange_page,
                                            i || runner->extent.warm_up ? NULL : await_completion, locate};
        runner->machines[i] = machine_create(&geometries[i], &observer);
        runner->cores[i].limit = geometries[i].cores ?: CORE_LIMIT;
    }
    struct machine *first = runner->queue->machine = runner->machines[0];
    runner->allows_fusing = options.allows_fusing;
    runner->may_fuse = options.allows_fusing && count == 1 && !runner->timeline;
    runner->probing = allocate(1, sizeof *runner->probing);
    probing_init(runner->probing, first, &runner->encoder, options.counts_runs);
    runner->alarm = machine_alarm(first);
    runner->alarm->limit = &runner->probing->probes.plugin.instruction_limit;
}

static void end_warm_up(struct runner *runner) {
    runner->is_counting = true;
    for (size_t i = 0; i < arrlenu(runner->encoder.patterns); i++)
        runner->encoder.patterns[i]->runs = 0;
    reuse_restart(runner->reuse);
    result_queue_add_restart(runner->queue);
    for (size_t i = 0; i < runner->machine_count; i++)
        machine_restart_counts(runner->machines[i]);
    for (size_t i = 0; i < arrlenu(runner->work); i++)
        runner->work[i] = (struct work){0};
}

void runner_finish(struct runner *runner) {
    if (!runner->is_counting)
        end_warm_up(runner);
    result_queue_end(runner->queue);
}

void runner_free(struct runner *runner) {
    for (size_t i = 0; i < runner->machine_count; i++)
        machine_destroy(runner->machines[i]);
    int_map_free(&runner->probing->probes.inline_caches);
    free(runner->probing);
    encoder_free(&runner->encoder);
    shared_maps_free(&runner->shared_maps);
    arrfree(runner->work);
    free(runner->command);
    arrfree(runner->crashes);
}

void runner_begin_window(struct runner *runner) {
    uint64_t time = runner->time < TIME_LIMIT ? runner->time : TIME_LIMIT;
    if (runner->feeds_reuse)
        machine_advance_reuse(runner->machines[0], time);
    else
        reuse_advance(runner->reuse, time);
    runner->window_end = time < TIME_LIMIT ? reuse_window_end(runner->reuse) : UINT64_MAX;
    if (runner->timeline) {
        machine_flush(runner->machines[0]); /* the misses so far belong to the window before */
        timeline_advance(runner->timeline, time);
    }
}

bool runner_admits(struct runner *runner, const struct memtick_batch *batch) {
    const struct extent *extent = &runner->extent;
    uint64_t before = runner->references;
    runner->references += batch->instruction_count + batch->address_count;
    if (before < extent->skip)
        return false;
    if (before - extent->skip < extent->warm_up)
        return true;
    if (!runner->is_counting)
        end_warm_up(runner);
    return !extent->limit || before - extent->skip - extent->warm_up < extent->limit;
}

/* The first idle core; or else, in turn, one with the fewest threads. */
static uint16_t choose_core(struct core_pool *pool) {
    uint32_t best = 0;
    while (best < pool->limit && pool->threads[best])
        best++;
    if (best == pool->limit) {
        best = (pool->latest + 1) % pool->limit;
        for (uint32_t i = 2; i <= pool->limit; i++)
            if (pool->threads[(pool->latest + i) % pool->limit] < pool->threads[best])
                best = (pool->latest + i) % pool->limit;
    }
    pool->threads[best]++;
    pool->used = best < pool->used ? pool->used : best + 1;
    pool->latest = best;
    return (uint16_t)best;
}

void runner_give_cores(struct runner *runner, struct simulated_thread *thread) {
    for (size_t i = 0; i < runner->machine_count; i++)
        thread->cores[i] = choose_core(&runner->cores[i]);
    thread->has_cores = true;
    extend_to(runner->work, thread->number);
}

void runner_end_thread(struct runner *runner, struct simulated_thread *thread) {
    for (size_t i = 0; thread->has_cores && i < runner->machine_count; i++)
        runner->cores[i].threads[thread->cores[i]]--;
    thread->has_cores = false;
}

/* Once the same lines will be followed to the end, a machine that takes probes can find their uses itself. */
static void measure_reuse(struct runner *runner, const request *requests, size_t count) {
    if (reuse_is_stable(runner->reuse) && machine_takes_probes(runner->machines[0]) &&
        is_whole_run(&runner->extent)) {
        machine_feed(runner->machines[0], runner->reuse);
        runner->feeds_reuse = true;
    } else {
        reuse_add(runner->reuse, runner->thread->space, runner->reuse->time, requests, count);
    }
}

void runner_run_requests(struct runner *runner, const request *requests, const uint32_t *sites,
                         size_t count) {
    if (!runner->feeds_reuse)
        measure_reuse(runner, requests, count);
    if (runner->timeline)
        timeline_add_requests(runner->timeline, runner->thread->space, requests, count);
    for (size_t i = 0; i < runner->machine_count; i++) {
        struct requester requester = runner_requester(runner, i);
        requester.requests = requests;
        requester.sites = sites;
        machine_run(runner->machines[i], &requester, count);
    }
}

struct timed_work runner_run_fused(struct runner *runner, struct memtick_reader *reader,
                                   uint64_t duration_limit, uint64_t tsc_limit) {
    struct requester requester = runner_requester(runner, 0);
    uint64_t left_in_window = runner->window_end - runner->time;
    struct plugin *plugin =
        probing_begin(runner->probing, &requester,
                      left_in_window < duration_limit ? left_in_window : duration_limit, tsc_limit);
    struct timed_work done = probing_end(runner->probing, plugin_read(reader, requester.thread, plugin));
    runner_add_work(runner, &done.work);
    return done;
}

void runner_take_event(struct runner *runner, const struct simulated_thread *thread,
                       const struct memtick_event *event) {
    if (event->kind < EVENT_FRAMES && event->kind != MEMTICK_EVENT_SYSCALL &&
        event->kind != MEMTICK_EVENT_SYSCALL_END)
        return;
    result_queue_add_event(runner->queue, thread->number, event);
    shared_maps_take_event(&runner->shared_maps, thread->space, event);
    if (runner->timeline && runner->live_heap_bytes)
        timeline_set_heap(runner->timeline, *runner->live_heap_bytes);
}

static char *joined_arguments(const struct memtick_record *run) {
    char *command = allocate(run->data_size + 1, 1);
    memcpy(command, run->data, run->data_size);
    for (size_t i = 0; i + 1 < run->data_size; i++)
        command[i] = command[i] ? command[i] : ' ';
    return command;
}

/* Programs often end their helpers with other signals, on purpose. */
static void note_ending(struct runner *runner, const struct memtick_record *end) {
    int number = end->wait_status != -1 && WIFSIGNALED(end->wait_status) ? WTERMSIG(end->wait_status) : 0;
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
                    number == SIGABRT || number == SIGTRAP || number == SIGSYS;
    if (is_fault || (number && end->pid == runner->first_pid))
        arrput(runner->crashes, ((struct crash){end->pid, end->wait_status}));
}

void runner_take_record(struct runner *runner, struct memtick_record *record) {
    if (record->kind == MEMTICK_SPACE_START && !runner->first_pid)
        runner->first_pid = record->pid;
    if (record->kind == MEMTICK_PROCESS_END)
        note_ending(runner, record);
    if (record->kind == MEMTICK_RUN && record->data_size && !runner->command)
        runner->command = joined_arguments(record);
    if (record->kind == MEMTICK_RUN && record->flags & MEMTICK_RUN_IMPORTED) {
        runner->encoder.lacks_instructions = true;
        runner->may_fuse = false;
    }
    for (size_t i = 0; record->kind == MEMTICK_SPACE_END && i < runner->machine_count; i++)
        machine_forget(runner->machines[i], record->space);
    shared_maps_take_record(&runner->shared_maps, record);
    result_queue_add_record(runner->queue, record);
}

struct work runner_work(const struct runner *runner, uint32_t thread) {
    return thread < arrlenu(runner->work) ? runner->work[thread] : (struct work){0};
}
