/* Carries out a plan's constraints, and replaces its wait loops by as much polling as the model needs. */
#include "analysis/cache/order/scheduler.h"

#include "base/arrays.h"

#include <xxhash.h>

enum {
    POLL_PERIOD = 8,            /* ticks, at least */
    POLL_EXIT_REFERENCES = 128, /* from a wait loop's last round to the read that ends it */
    JITTER_TICKS = 32,
    COMPUTING_TICKS = 10000, /* a thread that has had no event for so long is computing */
};

static uint64_t earlier(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

/* ---- Polling ---- */

static void poll_until(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t time) {
    struct runner *runner = scheduler->runner;
    struct poll *poll = &thread->poll;
    const struct memtick_path *path = poll->step.path;
    uint64_t period = path->instruction_count > POLL_PERIOD ? path->instruction_count : POLL_PERIOD;
    uint64_t count = time > thread->clock ? (time - thread->clock) / period : 0;
    if (!count)
        return;
    /* Nothing else has run meanwhile, so all but the first would hit. */
    runner_select(runner, &thread->simulated);
    runner_run_steps(runner,
                     &(struct steps){&poll->step, &poll->step + 1, poll->addresses, thread->simulated.space},
                     &NO_STEP_LIMITS);
    uint64_t more = count - 1;
    runner_add_work(runner,
                    &(struct work){more * path->instruction_count, more * path->reads, more * path->writes});
    encoder_pattern(&runner->encoder, path)->runs += more;
    scheduler->spinning.simulated += count * path->instruction_count;
    thread->clock += count * period;
}

void run_pollers(struct scheduler *scheduler) {
    for (size_t i = 0; i < arrlenu(scheduler->pollers); i++)
        poll_until(scheduler, scheduler->pollers[i], scheduler->now);
    scheduler->next_poll = scheduler->now + POLL_PERIOD;
}

static void start_polling(struct scheduler *scheduler, struct scheduled_thread *thread) {
    thread->is_polling = thread->poll.step.path && thread->position < thread->poll.until;
    if (thread->is_polling)
        arrput(scheduler->pollers, thread);
}

static void remember_poll(struct scheduled_thread *thread) {
    const struct memtick_path *path = thread->steps.next->path;
    thread->poll.step.path = NULL;
    if (path->address_count > POLL_ADDRESS_LIMIT || path->repeats || thread->is_left_out)
        return;
    thread->poll.step = *thread->steps.next;
    memcpy(thread->poll.addresses, thread->steps.addresses, path->address_count * sizeof(uint64_t));
}

/* Takes no time, and simulates nothing. */
static void skip_spin(struct scheduler *scheduler, struct scheduled_thread *thread, struct spin spin,
                      uint64_t until) {
    thread->poll.until = spin.to + POLL_EXIT_REFERENCES;
    thread->poll.spin_end = spin.to;
    while (thread->position < until) {
        if (thread->steps.next == thread->steps.end) {
            if (!read_batch(scheduler, thread))
                thread->position = until;
            continue;
        }
        if (thread->position == spin.from)
            remember_poll(thread);
        struct timed_work skipped = {step_work(&thread->steps)};
        count_work(thread, &skipped);
        scheduler->spinning.recorded += skipped.work.instructions;
        steps_advance(&thread->steps);
    }
}

/* ---- Blocking and waking ---- */

void make_ready(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t time) {
    thread->state = THREAD_READY;
    thread->awaited = NULL;
    thread->attention = 0;
    thread->event_clock = time > thread->clock ? time : thread->clock;
    arrput(scheduler->woken, thread);
}

void admit_woken(struct scheduler *scheduler) {
    for (size_t i = 0; i < arrlenu(scheduler->woken); i++) {
        struct scheduled_thread *thread = scheduler->woken[i];
        if (thread->is_polling) {
            poll_until(scheduler, thread, thread->event_clock);
            remove_value(scheduler->pollers, thread);
            thread->is_polling = false;
        }
        thread->clock = thread->event_clock;
        priority_queue_add(&scheduler->ready,
                           (struct queue_entry){thread->clock, thread->simulated.number, thread});
    }
    empty_array(scheduler->woken);
}

static void block(struct scheduled_thread *thread, struct scheduled_thread *awaited, uint64_t lock,
                  uint64_t position) {
    thread->state = THREAD_BLOCKED;
    thread->awaited = awaited;
    thread->awaited_lock = lock;
    thread->awaited_position = position;
    arrput(awaited->waiters, thread);
    awaited->wake_position = earlier(awaited->wake_position, position);
    awaited->attention = earlier(awaited->attention, position);
}

static void unblock(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t time) {
    scheduler->uncontended_since = time > scheduler->uncontended_since ? time : scheduler->uncontended_since;
    make_ready(scheduler, thread, time);
}

static void wake_waiters(struct scheduler *scheduler, struct scheduled_thread *thread) {
    size_t kept = 0;
    thread->wake_position = UINT64_MAX;
    for (size_t i = 0; i < arrlenu(thread->waiters); i++) {
        struct scheduled_thread *waiter = thread->waiters[i];
        if (waiter->awaited_position <= thread->position) {
            unblock(scheduler, waiter, thread->clock);
        } else {
            thread->waiters[kept++] = waiter;
            thread->wake_position = earlier(thread->wake_position, waiter->awaited_position);
        }
    }
    arrsetlen(thread->waiters, kept);
}

/* ---- Locks ---- */

static struct held_lock *find_lock(const struct scheduler *scheduler, uint64_t number) {
    for (size_t i = 0; i < arrlenu(scheduler->locks); i++)
        if (scheduler->locks[i].number == number)
            return &scheduler->locks[i];
    return NULL;
}

/* The successor waits for the lock; NULL stands for the one that has waited longest, if any. The other
 * waiters then wait for the successor. */
static void pass_lock(struct scheduler *scheduler, struct held_lock *lock, struct scheduled_thread *successor,
                      uint64_t time) {
    struct scheduled_thread *holder = lock->holder;
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(holder->waiters); i++) {
        struct scheduled_thread *waiter = holder->waiters[i];
        if (waiter->awaited_lock != lock->number)
            holder->waiters[kept++] = waiter;
        else if (!successor || waiter == successor)
            unblock(scheduler, successor = waiter, time);
        else
            block(waiter, successor, lock->number, UINT64_MAX);
    }
    arrsetlen(holder->waiters, kept);
    if (successor)
        lock->holder = successor;
    else
        *lock = arrpop(scheduler->locks);
}

/* Takes the lock from its holder, who must take it again before going on. So the two critical sections still
 * do not overlap. */
static void lend_lock(struct scheduler *scheduler, struct held_lock *lock,
                      struct scheduled_thread *borrower) {
    struct scheduled_thread *holder = lock->holder;
    holder->lacks_locks = true;
    pass_lock(scheduler, lock, borrower, scheduler->now);
}

void lend_idle_locks(struct scheduler *scheduler) {
    for (size_t index = 0; index < arrlenu(scheduler->locks); index++) {
        struct held_lock *lock = &scheduler->locks[index];
        const struct scheduled_thread *holder = lock->holder;
        for (size_t i = 0; holder->state == THREAD_IDLE && i < arrlenu(holder->waiters); i++) {
            if (holder->waiters[i]->awaited_lock == lock->number) {
                lend_lock(scheduler, lock, holder->waiters[i]);
                break;
            }
        }
    }
}

/* Takes the locks of the critical sections that the thread is in. False if it has to wait for one. */
static bool take_locks(struct scheduler *scheduler, struct scheduled_thread *thread) {
    for (size_t i = 0; i < arrlenu(thread->locks); i++) {
        const struct held_lock *lock = find_lock(scheduler, thread->locks[i]);
        if (!lock) {
            arrput(scheduler->locks, ((struct held_lock){thread->locks[i], thread}));
        } else if (lock->holder != thread) {
            block(thread, lock->holder, lock->number, UINT64_MAX);
            return false;
        }
    }
    thread->lacks_locks = false;
    return true;
}

static void unlock(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t number) {
    struct held_lock *lock = find_lock(scheduler, number);
    remove_value(thread->locks, number);
    if (lock && lock->holder == thread)
        pass_lock(scheduler, lock, NULL, thread->clock);
}

/* ---- Circles ---- */

/* The position after the thread's batch; or just past its own, if it has yet to read the batch. */
static uint64_t batch_end(struct scheduled_thread *thread) {
    if (thread->batch_end <= thread->position) {
        thread->batch_end = thread->position + (thread->steps.next == thread->steps.end);
        for (struct steps rest = thread->steps; rest.next < rest.end; steps_advance(&rest))
            thread->batch_end += references_of(&rest);
    }
    return thread->batch_end;
}

/* Moves the wait that blocks the thread to the end of its batch. */
static void postpone_wait(struct scheduled_thread *thread) {
    struct constraint *at = &thread->plan.constraints[thread->next_constraint++], wait = *at;
    const struct constraint *last = &arrlast(thread->plan.constraints);
    wait.position = earlier(batch_end(thread), thread->plan.end);
    if (wait.position <= thread->position)
        return;
    size_t count = 0;
    for (; at + count < last && at[count + 1].position <= wait.position; count++)
        if (merge_waits(&at[count + 1], &wait))
            return;
    memmove(at, at + 1, count * sizeof *at);
    at[count] = wait;
    thread->next_constraint--;
}

/* Whether the first thread's wait is more likely than the second's to be a false dependency. */
static bool yields_before(const struct scheduled_thread *one, const struct scheduled_thread *other) {
    if (one->awaited_lock || other->awaited_lock)
        return !other->awaited_lock;
    bool one_updates = one->plan.constraints[one->next_constraint].kind == CONSTRAINT_UPDATE,
         other_updates = other->plan.constraints[other->next_constraint].kind == CONSTRAINT_UPDATE;
    return one_updates != other_updates ? one_updates : one->blocked_number < other->blocked_number;
}

/*
 * Threads can wait for each other in a circle in two ways. One has taken a lock out of the observed order,
 * and needs what another did under it before: it then lends the lock. Or their batches ran at the same time,
 * and a load was taken to follow a store that it preceded. One wait is then postponed: that of an update, or
 * else the longest, so that they take turns.
 */
static void break_deadlock(struct scheduler *scheduler, struct scheduled_thread *thread) {
    struct scheduled_thread *each = thread, *chosen = thread;
    do {
        if (each->state != THREAD_BLOCKED)
            return;
        chosen = yields_before(each, chosen) ? each : chosen;
    } while ((each = each->awaited) != thread);
    if (chosen->awaited_lock)
        return lend_lock(scheduler, find_lock(scheduler, chosen->awaited_lock), chosen);
    postpone_wait(chosen);
    remove_value(chosen->awaited->waiters, chosen);
    unblock(scheduler, chosen, thread->clock);
}

void note_blocked(struct scheduler *scheduler, struct scheduled_thread *thread) {
    thread->blocked_number = ++scheduler->block_count;
    /* Whether a thread spun for a lock is an accident of the run, and would sway the counts. */
    if (!thread->awaited_lock)
        start_polling(scheduler, thread);
    break_deadlock(scheduler, thread);
}

void note_idle(struct scheduler *scheduler, struct scheduled_thread *thread) {
    thread->state = THREAD_IDLE;
    thread->was_idle = true;
    start_polling(scheduler, thread);
}

void note_finished(struct scheduler *scheduler, struct scheduled_thread *thread) {
    while (arrlenu(thread->locks))
        unlock(scheduler, thread, thread->locks[0]);
    thread->position = UINT64_MAX;
    wake_waiters(scheduler, thread);
}

/* ---- Following a plan ---- */

static bool is_over(const struct scheduler *scheduler, const struct constraint *constraint) {
    if (!is_wait(constraint))
        return false;
    const struct scheduled_thread *other = scheduler->threads[constraint->thread];
    return !other || other->position >= constraint->value;
}

/* NULL if the plan has no more. */
static const struct constraint *next_constraint(const struct scheduler *scheduler,
                                                struct scheduled_thread *thread) {
    for (; thread->next_constraint < arrlenu(thread->plan.constraints); thread->next_constraint++)
        if (!is_over(scheduler, &thread->plan.constraints[thread->next_constraint]))
            return &thread->plan.constraints[thread->next_constraint];
    return NULL;
}

static const struct spin *next_spin(struct scheduled_thread *thread) {
    for (; thread->next_spin < arrlenu(thread->plan.spins); thread->next_spin++)
        if (thread->plan.spins[thread->next_spin].to > thread->position)
            return &thread->plan.spins[thread->next_spin];
    return NULL;
}

/* The next position at which something other than a spin is due. */
static uint64_t next_stop(const struct scheduled_thread *thread, const struct constraint *constraint) {
    return earlier(earlier(thread->plan.end, thread->wake_position),
                   constraint ? constraint->position : UINT64_MAX);
}

void update_attention(const struct scheduler *scheduler, struct scheduled_thread *thread) {
    const struct spin *spin = next_spin(thread);
    thread->attention =
        earlier(next_stop(thread, next_constraint(scheduler, thread)), spin ? spin->from : UINT64_MAX);
}

static bool is_another_computing(const struct scheduler *scheduler, const struct scheduled_thread *thread) {
    for (size_t i = 0; i < scheduler->ready.count; i++) {
        const struct scheduled_thread *other = scheduler->ready.items[i].subject;
        if (other != thread && other->clock - other->event_clock > COMPUTING_TICKS)
            return true;
    }
    return false;
}

/* Threads that repeat the same work would keep whatever distance they began with, and the misses on a lock
 * depend on it. Real ones drift. */
static uint64_t jitter(const struct scheduled_thread *thread) {
    return XXH3_64bits_withSeed(&thread->position, sizeof thread->position, thread->simulated.number) %
           JITTER_TICKS;
}

/* False if the thread has to wait. */
static bool follow(struct scheduler *scheduler, struct scheduled_thread *thread,
                   struct constraint constraint) {
    switch (constraint.kind) {
    case CONSTRAINT_WAIT:
    case CONSTRAINT_UPDATE:
        block(thread, scheduler->threads[constraint.thread], 0, constraint.value);
        return false;
    case CONSTRAINT_LOCK:
        arrput(thread->locks, constraint.value);
        return take_locks(scheduler, thread);
    case CONSTRAINT_UNLOCK:
        unlock(scheduler, thread, constraint.value);
        thread->clock += jitter(thread);
        return true;
    case CONSTRAINT_DELAY:
        thread->event_clock = thread->clock += is_another_computing(scheduler, thread) ? constraint.value : 0;
    }
    return true;
}

enum plan_status apply_plan(struct scheduler *scheduler, struct scheduled_thread *thread) {
    for (;;) {
        if (thread->position >= thread->wake_position)
            wake_waiters(scheduler, thread);
        const struct constraint *constraint = next_constraint(scheduler, thread);
        if (constraint && constraint->position <= thread->position) {
            thread->next_constraint += !is_wait(constraint); /* a wait stays until it is over */
            if (!follow(scheduler, thread, *constraint))
                return PLAN_BLOCKS;
            continue;
        }
        if (thread->position >= thread->plan.end)
            return PLAN_ENDS;
        const struct spin *spin = next_spin(thread);
        uint64_t stop = next_stop(thread, constraint);
        if (!spin || spin->from > thread->position) {
            thread->attention = earlier(stop, spin ? spin->from : UINT64_MAX);
            return !thread->lacks_locks || take_locks(scheduler, thread) ? PLAN_RUNS : PLAN_BLOCKS;
        }
        skip_spin(scheduler, thread, *spin, earlier(stop, spin->to));
    }
}
