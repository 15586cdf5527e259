/*
 * The parallel order: threads advance in step, as on an ideal machine with a core each.
 *
 * Each thread has a clock that counts its instructions, and the ready thread with the lowest clock runs for a
 * quantum. Its plan, which comes from the analysis (analysis.h), says where it must wait for another.
 *
 *   scheduler.c  quanta                  waits.c     constraints and wait loops    planning.c  gets plans
 *   records.c    threads and processes   solo.c      one thread by itself
 *   speculation.c  its time slices, on other cores
 */
#pragma once

#include "analysis/cache/order/analysis.h"
#include "analysis/cache/order/order.h"
#include "analysis/cache/speculation/pool.h"

#include <pthread.h>

struct process {
    struct memtick_record **records; /* an stb_ds array; those from `next_record` on are still to be sent */
    size_t next_record;
    struct memtick_record *end; /* held back while it has threads */
    uint32_t thread_count;
};

enum thread_state {
    THREAD_IDLE, /* it has not started, or is idle at the end of its plan */
    THREAD_READY,
    THREAD_BLOCKED,
};

enum { POLL_ADDRESS_LIMIT = 8 };

/* The step with which a thread last polled in a wait loop. */
struct poll {
    struct memtick_step step;                   /* without a path if there is none */
    uint64_t addresses[2 * POLL_ADDRESS_LIMIT]; /* the encoder reads whole groups */
    uint64_t spin_end;
    uint64_t until; /* a wait before this position is still that loop's */
};

struct scheduled_thread {
    struct simulated_thread simulated;
    uint64_t clock, position, instructions;
    uint64_t attention; /* the next position at which its plan or its waiters need a look */
    struct steps steps;
    uint64_t batch_end; /* the position after them, if it has been worked out */
    bool is_left_out;   /* those steps are outside the part of the run that is simulated */
    bool was_idle;      /* it has done nothing since it was idle */
    enum thread_state state;
    uint64_t event_clock; /* at its latest event or wait */

    struct plan plan;
    size_t next_constraint, next_spin, next_checkpoint;

    /* While it is blocked: whom it waits for, and to release which lock or else to reach which position. */
    struct scheduled_thread *awaited;
    uint64_t awaited_lock, awaited_position, blocked_number;
    struct scheduled_thread **waiters; /* an stb_ds array, oldest first */
    uint64_t wake_position;            /* the lowest that one of them waits for */

    uint64_t *locks; /* an stb_ds array: those of the critical sections that it is in */
    bool lacks_locks;
    bool is_polling;
    struct poll poll;

    struct process *process;
    struct memtick_record *start, *end; /* not yet sent; or NULL */
};

struct held_lock {
    uint64_t number;
    struct scheduled_thread *holder;
};

/* The analysis goes in rounds. While the scheduler follows one's plans, a helper thread may do the next. */
struct rounds {
    struct analysis *analysis;
    int64_t size; /* the budget of the next round */
    bool is_exhausted;
    bool is_open;                        /* one has been started, and its plans have not been taken */
    const struct queued_piece **fetched; /* stb_ds arrays: pieces, while a fetch lasts, */
    uint32_t *finished; /* and the threads that have been simulated to their ends since the last */
    bool has_helper, may_have_helper;
    pthread_t helper;
    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    bool is_running, is_stopping;
};

struct scheduler {
    struct memtick_reader *reader;
    struct runner *runner;
    struct worker_pool *pool;
    struct progress progress;
    uint64_t now;
    uint64_t uncontended_since; /* the latest time at which a thread went on after a wait, or a line was
                                   contended */
    struct priority_queue ready;
    /* These are stb_ds arrays. The first is by number, with NULL for those that have finished. */
    struct scheduled_thread **threads, **woken, **pollers;
    struct held_lock *locks;
    uint64_t next_poll, block_count;
    struct scheduled_thread *solo; /* it goes on without the analysis from its plan's end; or NULL */
    uint64_t offered_position;     /* the `log_before` of the latest piece that workers were told of */
    struct spinning spinning;
    struct {
        uint32_t key;
        struct process *value;
    } * processes;
    struct rounds rounds;
};

static inline void count_work(struct scheduled_thread *thread, const struct timed_work *done) {
    thread->clock += done->duration;
    thread->position += work_references(&done->work);
    thread->instructions += done->work.instructions;
}

/* The first checkpoint after its position; or NULL. */
static inline const struct checkpoint *next_checkpoint(struct scheduled_thread *thread) {
    for (; thread->next_checkpoint < arrlenu(thread->plan.checkpoints); thread->next_checkpoint++)
        if (thread->plan.checkpoints[thread->next_checkpoint].position > thread->position)
            return &thread->plan.checkpoints[thread->next_checkpoint];
    return NULL;
}

/* ---- scheduler.c ---- */

void take_event(struct scheduler *scheduler, struct scheduled_thread *thread,
                const struct memtick_event *event);

/* Takes the thread's next batch: passes an event on, or sets `steps`. NULL if its lane has none. */
const struct memtick_batch *read_batch(struct scheduler *scheduler, struct scheduled_thread *thread);

void run_steps(struct scheduler *scheduler, struct scheduled_thread *thread,
               const struct step_limits *limits);

/* Between batches. Does nothing, and gives false, unless the thread's log goes on with code that fused
 * simulation can take. The limits are runner_run_fused's. */
bool run_fused(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t duration_limit,
               uint64_t tsc_limit);

/* ---- waits.c ---- */

enum plan_status {
    PLAN_RUNS,
    PLAN_BLOCKS,
    PLAN_ENDS,
};

/* Does what is due at the thread's position, and sets `attention`. */
enum plan_status apply_plan(struct scheduler *scheduler, struct scheduled_thread *thread);

/* Moves `attention` past waits that are over already. */
void update_attention(const struct scheduler *scheduler, struct scheduled_thread *thread);

/* It joins the ready threads once the quantum is over, and not before this time. */
void make_ready(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t time);
void admit_woken(struct scheduler *scheduler);

/* For a thread that has just left the ready ones. */
void note_blocked(struct scheduler *scheduler, struct scheduled_thread *thread);
void note_idle(struct scheduler *scheduler, struct scheduled_thread *thread);
void note_finished(struct scheduler *scheduler, struct scheduled_thread *thread);

/* Lets threads in wait loops poll up to the present. */
void run_pollers(struct scheduler *scheduler);

/* A thread that is idle may only seem to hold a lock, and must not keep others out for ever. */
void lend_idle_locks(struct scheduler *scheduler);

/* ---- planning.c ---- */

void planning_begin(struct scheduler *scheduler);
void planning_end(struct scheduler *scheduler);

/* Extends the threads' plans. False once all have been simulated to their ends. */
bool plan_further(struct scheduler *scheduler);

/* Takes in more of the run, while no round is running. False if there is no more. */
bool fetch_more(struct scheduler *scheduler);

/* ---- records.c ---- */

/* Takes over a record_copy. */
void take_record(struct scheduler *scheduler, struct memtick_record *record);

/* Sends the thread's start, if it is still due, and its process's records up to the time. */
void send_records_until(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t tsc);

/* The time of the first that is still to be sent, or UINT64_MAX. */
static inline uint64_t next_record_tsc(const struct scheduled_thread *thread) {
    const struct process *process = thread->process;
    return thread->start ? 0 : process->records ? process->records[process->next_record]->tsc : UINT64_MAX;
}

/* Sends its end, and frees it. */
void retire_thread(struct scheduler *scheduler, struct scheduled_thread *thread);
void end_processes(struct scheduler *scheduler);

/* ---- solo.c ---- */

/* Runs the solo thread until another may have something to do. */
void run_solo(struct scheduler *scheduler);

/* For an event that the solo thread has just passed. Returns whether it may have set another going. */
bool analyse_solo_event(struct scheduler *scheduler, const struct memtick_event *event);

/* ---- speculation.c ---- */

/* While the solo thread is between pieces. Gives out slices, and commits the one that begins here, if any.
 * Returns whether it committed one. */
bool speculate(struct scheduler *scheduler);
