/*
 * A quantum is a small share of the time since anything was last contended, so the start of any contention is
 * seen soon enough. In a short one, a thread runs ahead of the others only through code that has met no
 * contention. A long one ends only at a stamp, where generated code can stop too: fused simulation then gives
 * the same order as requests do.
 */
#include "analysis/cache/order/scheduler.h"

#include "base/arrays.h"

#include <stdlib.h>

/* In ticks. */
enum { CALM_PER_QUANTUM = 8, SHORTEST_QUANTUM = 1 << 8, LONG_QUANTUM = 1 << 11, LONGEST_QUANTUM = 1 << 14 };

void take_event(struct scheduler *scheduler, struct scheduled_thread *thread,
                const struct memtick_event *event) {
    runner_take_event(scheduler->runner, &thread->simulated, event);
    thread->poll.until = thread->position < thread->poll.spin_end ? thread->poll.until : 0;
    thread->position++;
    thread->event_clock = thread->clock;
}

const struct memtick_batch *read_batch(struct scheduler *scheduler, struct scheduled_thread *thread) {
    const struct memtick_batch *batch = memtick_thread_read(scheduler->reader, thread->simulated.number);
    if (!batch)
        return NULL;
    if (next_record_tsc(thread) <= batch->end_tsc)
        send_records_until(scheduler, thread, batch->end_tsc);
    if (batch->event) {
        take_event(scheduler, thread, batch->event);
    } else if (batch->step_count) {
        thread->steps = steps_of(batch);
        thread->is_left_out = !runner_admits(scheduler->runner, batch);
        runner_set_time(scheduler->runner, thread->clock);
    }
    return batch;
}

static void pass_steps(struct scheduled_thread *thread, const struct step_limits *limits) {
    struct timed_work done = {0};
    for (struct steps *steps = &thread->steps; steps->next < steps->end && done.duration < limits->duration &&
                                               work_references(&done.work) < limits->references;
         steps_advance(steps)) {
        struct work work = step_work(steps);
        work_add(&done.work, &work);
        done.duration += work.instructions ?: 1;
    }
    count_work(thread, &done);
}

void run_steps(struct scheduler *scheduler, struct scheduled_thread *thread,
               const struct step_limits *limits) {
    if (thread->is_left_out)
        return pass_steps(thread, limits);
    runner_select(scheduler->runner, &thread->simulated);
    struct timed_work done = runner_run_steps(scheduler->runner, &thread->steps, limits);
    count_work(thread, &done);
}

bool run_fused(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t duration_limit,
               uint64_t tsc_limit) {
    struct runner *runner = scheduler->runner;
    struct plugin_view view;
    if (!runner_can_fuse(runner) || !plugin_peek(scheduler->reader, thread->simulated.number, &view) ||
        next_record_tsc(thread) <= view.last_tsc)
        return false;
    runner_select(runner, &thread->simulated);
    runner_set_time(runner, thread->clock);
    struct timed_work done = runner_run_fused(runner, scheduler->reader, duration_limit, tsc_limit);
    count_work(thread, &done);
    return true;
}

/* How many of the wanted instructions the thread can run in whole batches before it needs attention. */
static uint64_t unattended_instructions(const struct scheduler *scheduler, struct scheduled_thread *thread,
                                        uint64_t wanted) {
    const struct checkpoint *all = thread->plan.checkpoints;
    uint64_t count = 0;
    update_attention(scheduler, thread);
    next_checkpoint(thread);
    for (size_t i = thread->next_checkpoint;
         i < arrlenu(all) && all[i].position <= thread->attention && count < wanted; i++)
        count = all[i].instructions > thread->instructions ? all[i].instructions - thread->instructions : 0;
    return count < wanted ? count : wanted;
}

static bool try_fusing(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t ticks) {
    if (!runner_can_fuse(scheduler->runner))
        return false;
    uint64_t limit =
        unattended_instructions(scheduler, thread, ticks < 4 * LONGEST_QUANTUM ? ticks : 4 * LONGEST_QUANTUM);
    return limit && run_fused(scheduler, thread, limit, UINT64_MAX);
}

struct quantum {
    uint64_t end;
    uint64_t end_time; /* the time from which another thread would go first */
    bool is_long;
};

static void obey_alarm(struct scheduler *scheduler) {
    struct runner *runner = scheduler->runner;
    if (!runner->alarm->is_raised)
        return;
    runner->alarm->is_raised = false;
    runner->encoder.by_site[runner->alarm->site]->is_contended = true;
    scheduler->uncontended_since =
        scheduler->now > scheduler->uncontended_since ? scheduler->now : scheduler->uncontended_since;
}

static struct quantum next_quantum(struct scheduler *scheduler, const struct scheduled_thread *thread) {
    uint64_t now = scheduler->now, second = priority_queue_second_tsc(&scheduler->ready);
    obey_alarm(scheduler);
    scheduler->runner->alarm->time = now;
    if (second == UINT64_MAX && !arrlenu(scheduler->pollers))
        return (struct quantum){UINT64_MAX, UINT64_MAX, true};
    uint64_t length =
        now > scheduler->uncontended_since ? (now - scheduler->uncontended_since) / CALM_PER_QUANTUM : 0;
    length = length < SHORTEST_QUANTUM  ? SHORTEST_QUANTUM
             : length < LONGEST_QUANTUM ? length
                                        : LONGEST_QUANTUM;
    uint64_t end_time = second == UINT64_MAX || second <= thread->clock ? thread->clock + 1 : second;
    bool is_long = length >= LONG_QUANTUM;
    return (struct quantum){end_time + length, is_long ? UINT64_MAX : end_time, is_long};
}

enum quantum_end { ENDING_READY, ENDING_BLOCKED, ENDING_UNPLANNED, ENDING_FINISHED };

/* Returns whether the quantum may go on. */
static bool run_to_attention(struct scheduler *scheduler, struct scheduled_thread *thread,
                             const struct quantum *quantum) {
    struct step_limits limits = NO_STEP_LIMITS;
    limits.references = thread->attention - thread->position;
    if (!quantum->is_long) {
        limits.duration = quantum->end > thread->clock ? quantum->end - thread->clock : 0;
        limits.duration_if_contended =
            quantum->end_time > thread->clock ? quantum->end_time - thread->clock : 0;
    }
    run_steps(scheduler, thread, &limits);
    return thread->steps.next == thread->steps.end || thread->position >= thread->attention;
}

static enum quantum_end run_quantum(struct scheduler *scheduler, struct scheduled_thread *thread,
                                    struct quantum quantum) {
    runner_set_time(scheduler->runner, thread->clock);
    for (;;) {
        if (thread->position >= thread->attention) {
            /* Locks are taken, and others are woken, in the order of time. */
            if (thread->clock >= quantum.end_time)
                return ENDING_READY;
            enum plan_status status = apply_plan(scheduler, thread);
            if (status != PLAN_RUNS)
                return status == PLAN_BLOCKS ? ENDING_BLOCKED : ENDING_UNPLANNED;
            if (thread->was_idle)
                scheduler->uncontended_since = thread->clock;
            bool yields = thread->was_idle || arrlenu(scheduler->woken);
            thread->was_idle = false;
            if (yields)
                return ENDING_READY;
        }
        if (thread->steps.next < thread->steps.end) {
            if (!run_to_attention(scheduler, thread, &quantum))
                return ENDING_READY;
        } else if (quantum.is_long && (thread->clock >= quantum.end || scheduler->runner->alarm->is_raised)) {
            return ENDING_READY;
        } else if (!(quantum.is_long && try_fusing(scheduler, thread, quantum.end - thread->clock)) &&
                   !read_batch(scheduler, thread)) {
            if (thread->plan.end == UINT64_MAX)
                return ENDING_FINISHED;
            thread->position = thread->plan.end; /* the log has changed since it was analysed */
        }
    }
}

/* Returns whether plans are needed. */
static bool end_quantum(struct scheduler *scheduler, struct scheduled_thread *thread,
                        enum quantum_end ending) {
    bool awaits_plan = ending == ENDING_UNPLANNED && (!thread->plan.is_idle || thread == scheduler->solo);
    if (ending == ENDING_READY || awaits_plan) {
        priority_queue_postpone_first(&scheduler->ready, thread->clock);
        return awaits_plan && scheduler->ready.items[0].subject == thread && !arrlenu(scheduler->woken);
    }
    priority_queue_remove_first(&scheduler->ready);
    if (!scheduler->ready.count && thread->clock > scheduler->now)
        scheduler->now = thread->clock;
    if (ending == ENDING_BLOCKED) {
        note_blocked(scheduler, thread);
    } else if (ending == ENDING_UNPLANNED) {
        note_idle(scheduler, thread);
    } else {
        note_finished(scheduler, thread);
        retire_thread(scheduler, thread);
    }
    return false;
}

/* Until the earliest thread needs more of its plan, or none is ready. */
static void follow_plans(struct scheduler *scheduler) {
    for (bool needs_plans = false; !needs_plans;) {
        if (arrlenu(scheduler->woken))
            admit_woken(scheduler);
        if (!scheduler->ready.count)
            return;
        struct scheduled_thread *thread = scheduler->ready.items[0].subject;
        scheduler->now = thread->clock > scheduler->now ? thread->clock : scheduler->now;
        if (arrlenu(scheduler->pollers) && scheduler->now >= scheduler->next_poll) {
            obey_alarm(scheduler);
            run_pollers(scheduler);
        }
        needs_plans =
            end_quantum(scheduler, thread, run_quantum(scheduler, thread, next_quantum(scheduler, thread)));
    }
    struct scheduled_thread *first = scheduler->ready.items[0].subject;
    scheduler->now = first->clock > scheduler->now ? first->clock : scheduler->now;
}

struct spinning order_in_parallel(struct memtick_reader *reader, struct runner *runner,
                                  struct worker_pool *pool, struct progress progress) {
    struct scheduler scheduler = {reader, runner, pool, progress};
    planning_begin(&scheduler);
    while (plan_further(&scheduler)) {
        do {
            lend_idle_locks(&scheduler);
            follow_plans(&scheduler);
        } while (scheduler.solo && scheduler.solo->state != THREAD_READY);
        if (scheduler.solo)
            run_solo(&scheduler);
        progress.show(progress.context);
    }
    planning_end(&scheduler);
    pool_stop(pool);
    end_processes(&scheduler);
    free(scheduler.ready.items);
    arrfree(scheduler.threads);
    arrfree(scheduler.woken);
    arrfree(scheduler.pollers);
    arrfree(scheduler.locks);
    return scheduler.spinning;
}
