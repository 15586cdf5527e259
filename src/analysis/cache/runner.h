/* Runs threads' work on the machines, in the order of its calls, and tells the queue what concerns names. */
#pragma once

#include "analysis/cache/model/config.h"
#include "analysis/cache/result_queue.h"
#include "analysis/cache/shared_maps.h"

enum { GEOMETRY_LIMIT = 16 };

/* The caller sets the first two, and zeroes the rest. */
struct simulated_thread {
    uint32_t number, space;
    bool has_cores;
    uint16_t cores[GEOMETRY_LIMIT]; /* on each machine */
};

struct core_pool {
    uint32_t limit, used, latest;
    uint32_t threads[CORE_LIMIT];
};

struct crash {
    uint32_t pid;
    int wait_status;
};

struct runner {
    /* The caller sets these before runner_init. */
    struct result_queue *queue;
    struct reuse *reuse;
    struct timeline *timeline;       /* or NULL; with one, the queue must be read at once */
    const uint64_t *live_heap_bytes; /* for it; or NULL */
    struct extent extent;

    size_t machine_count;
    struct machine *machines[GEOMETRY_LIMIT];
    struct simulated_thread *thread; /* whose requests the encoder has */
    struct contention_alarm *alarm;  /* of the first machine */
    uint64_t time, window_end;
    bool feeds_reuse;             /* the first machine does, and else the runner */
    bool allows_fusing, may_fuse; /* by the options; and by the machines and the input too */
    uint64_t references;          /* seen so far */
    bool is_counting;             /* the warm-up is over */
    struct work *work;            /* an stb_ds array, by thread */
    char *command;                /* NULL if the input does not say */
    uint32_t first_pid;
    struct crash *crashes; /* an stb_ds array */
    struct shared_maps shared_maps;
    struct probing *probing;
    struct core_pool cores[GEOMETRY_LIMIT];
    struct encoder encoder;
};

struct runner_options {
    bool allows_fusing;
    bool counts_runs; /* of each pattern, in fused simulation too */
};

void runner_init(struct runner *runner, const struct geometry *geometries, size_t count,
                 struct runner_options options);
void runner_finish(struct runner *runner);
void runner_free(struct runner *runner);

/* ---- Time, in any unit. One that goes back counts as the latest so far, except for contention. ---- */

void runner_begin_window(struct runner *runner);

static inline void runner_set_time(struct runner *runner, uint64_t time) {
    runner->time = time;
    if (time >= runner->window_end)
        runner_begin_window(runner);
}

/* ---- Code ---- */

/* Call once for each batch with steps. Returns whether it lies in the part of the run that is simulated. */
bool runner_admits(struct runner *runner, const struct memtick_batch *batch);

void runner_give_cores(struct runner *runner, struct simulated_thread *thread);

/* What follows is this thread's. */
static inline void runner_select(struct runner *runner, struct simulated_thread *thread) {
    runner->thread = thread;
    if (!thread->has_cores)
        runner_give_cores(runner, thread);
}

static inline struct requester runner_requester(const struct runner *runner, size_t machine) {
    const struct simulated_thread *thread = runner->thread;
    return (struct requester){.core = thread->cores[machine], thread->space, thread->number};
}

static inline void runner_add_work(struct runner *runner, const struct work *work) {
    work_add(&runner->work[runner->thread->number], work);
    if (runner->timeline)
        timeline_add_instructions(runner->timeline, runner->thread->number, work->instructions);
}

void runner_run_requests(struct runner *runner, const request *requests, const uint32_t *sites, size_t count);

static inline struct timed_work runner_run_steps(struct runner *runner, struct steps *steps,
                                                 const struct step_limits *limits) {
    struct encoder *encoder = &runner->encoder;
    struct timed_work done = {0};
    encode_steps(encoder, steps, limits, &done);
    runner_run_requests(runner, encoder->requests, encoder->sites, encoder->count);
    encoder->count = 0;
    runner_add_work(runner, &done.work);
    return done;
}

static inline bool runner_can_fuse(const struct runner *runner) {
    return runner->may_fuse && runner->feeds_reuse;
}

/* After plugin_peek, if it can. Runs whole batches, as runner_run_steps would. It stops at the first stamp
 * that reaches a limit or a new window, or finds the alarm raised; and at an event or a piece's end. */
struct timed_work runner_run_fused(struct runner *runner, struct memtick_reader *reader,
                                   uint64_t duration_limit, uint64_t tsc_limit);

/* ---- The rest ---- */

void runner_take_event(struct runner *runner, const struct simulated_thread *thread,
                       const struct memtick_event *event);

/* Takes over a record_copy. */
void runner_take_record(struct runner *runner, struct memtick_record *record);

/* Frees its cores. */
void runner_end_thread(struct runner *runner, struct simulated_thread *thread);

struct work runner_work(const struct runner *runner, uint32_t thread);
