/* The trace does not say who woke whom. It is worked out from the calls' arguments, results and times. */
#include "sim/schedule.h"

#include "abi/heap_events.h"

#include <errno.h>
#include <stb_ds.h>

enum {
    CONTROL_BLOCK_SIZE =
        1024,        /* the part of a thread's descriptor, at its thread pointer, that a join writes */
    ARENA_BITS = 26, /* glibc gives threads heaps of this size, and passes them on at their exits */
    COMPUTING_INSTRUCTIONS = 10000,
};

#define CALL_ALLOWANCE MILLISECONDS(20)

static uint64_t later(uint64_t one, uint64_t other) {
    return one > other ? one : other;
}

static bool waits_for(const struct actor *actor, const struct wake *wake) {
    if (actor->state != ACTOR_WAITING || !actor->is_in_call || actor->is_done ||
        actor->number == wake->sender)
        return false;
    if (!wake->futex)
        return actor->role == CALL_CHANNEL_READ || actor->role == CALL_CHANNEL_POLL;
    return actor->role == CALL_FUTEX_WAIT && actor->futex == wake->futex && actor->call_tsc <= wake->end_tsc;
}

/* How long after the wake its waiter may be seen to run. It is long only if no thread that lags behind could
 * be the true waiter. */
static uint64_t patience_with(struct schedule *schedule, const struct wake *wake) {
    if (!wake->futex)
        return WAKING_TIME;
    for (size_t i = 0; i < arrlenu(schedule->running); i++)
        if (schedule->running[i]->number != wake->sender &&
            schedule->running[i]->reached_tsc <= wake->end_tsc)
            return WAKING_TIME;
    for (size_t i = 0; i < arrlenu(schedule->waiting); i++)
        if (actor_next_tsc(schedule->waiting[i]) < wake->begin_tsc && !schedule->waiting[i]->is_done)
            return WAKING_TIME;
    return PREEMPTION_TIME;
}

/* Resumes the waiters that went on first after the wake, fetching until it is known which did. */
static void deliver(struct schedule *schedule, struct wake *wake) {
    uint64_t patience = 0;
    while (wake->tokens) {
        struct actor *first = NULL;
        bool may_yet_run = false;
        for (size_t i = 0; i < arrlenu(schedule->waiting); i++) {
            struct actor *actor = schedule->waiting[i];
            if (!waits_for(actor, wake))
                continue;
            patience = patience ? patience : patience_with(schedule, wake);
            uint64_t tsc = actor_next_tsc(actor), deadline = later(wake->end_tsc, actor->call_tsc) + patience;
            if (tsc == UNKNOWN_TSC)
                may_yet_run |= schedule->horizon <= deadline;
            else if (tsc >= wake->begin_tsc && tsc <= deadline && (!first || tsc < actor_next_tsc(first)))
                first = actor;
        }
        if (first) {
            wake->tokens -= first->role != CALL_CHANNEL_POLL;
            actor_resume(schedule, first);
        } else if (!may_yet_run || !schedule_fetch(schedule)) {
            return;
        }
    }
}

static void post_wake(struct schedule *schedule, const struct actor *actor, uint64_t futex, int64_t tokens,
                      uint64_t end_tsc) {
    struct wake *wake = &schedule->wakes[schedule->wake_count++ % WAKE_MEMORY];
    *wake = (struct wake){actor->number, (uint32_t)tokens, futex, actor->call_tsc, end_tsc};
    deliver(schedule, wake);
}

static bool came_straight_back(const struct actor *actor) {
    const struct memtick_event *end = actor->next ? actor->next->event : NULL;
    return end && end->kind == MEMTICK_EVENT_SYSCALL_END && (int64_t)end->values[1] == -EAGAIN;
}

/* Its waker may have been simulated already. */
static void begin_wait(struct schedule *schedule, struct actor *actor) {
    actor_look_ahead(schedule, actor);
    if (came_straight_back(actor)) {
        actor->role = CALL_BRIEF;
        return;
    }
    actor_wait(schedule, actor);
    for (size_t i = 0; i < WAKE_MEMORY && actor->state == ACTOR_WAITING; i++) {
        struct wake *wake = &schedule->wakes[(schedule->wake_count + i) % WAKE_MEMORY];
        if (wake->tokens && waits_for(actor, wake))
            deliver(schedule, wake);
    }
}

void on_call(struct schedule *schedule, struct actor *actor, const struct memtick_event *event) {
    uint64_t worked = actor->clock - actor->call_clock;
    actor->call_debt -= actor->call_debt < worked ? actor->call_debt : worked;
    actor->is_in_call = true;
    actor->role = call_role(event->values, &actor->process->files);
    actor->call_tsc = event->tsc;
    actor->call_clock = actor->clock;
    actor->futex = event->values[1];
    if (actor->role == CALL_EXIT) {
        on_exit_reached(schedule, actor);
        actor_wait(schedule, actor);
    } else if (actor->role == CALL_SLEEPS || actor->role == CALL_FUTEX_WAIT ||
               actor->role == CALL_CHANNEL_READ || actor->role == CALL_CHANNEL_POLL) {
        begin_wait(schedule, actor);
    }
}

static bool claim_child(struct actor *creator, uint32_t tid) {
    for (size_t i = 0; i < arrlenu(creator->children); i++) {
        if (creator->children[i] == tid) {
            arrdelswap(creator->children, i);
            return true;
        }
    }
    return false;
}

/* A thread is announced when it first runs, which may be after its younger siblings. */
static void start_child(struct schedule *schedule, struct actor *creator, uint32_t tid, uint64_t tsc) {
    while (!claim_child(creator, tid))
        if (schedule->horizon > tsc + PREEMPTION_TIME || !schedule_fetch(schedule))
            return;
    for (size_t i = 0; i < arrlenu(schedule->waiting); i++) {
        struct actor *child = schedule->waiting[i];
        if (child->state == ACTOR_UNBORN && child->creator == creator->number && child->tid == tid)
            return actor_resume(schedule, child);
    }
}

/* What others did while it waited, or before it began, does not count. */
static bool is_computing(const struct actor *actor) {
    return actor->clock - later(actor->call_clock, actor->resumed_clock) > COMPUTING_INSTRUCTIONS;
}

/* Calls take no time. But a thread that does little else would then hold back one that computes, without end.
 * So past an allowance it is charged an instruction a tick. */
static void charge_for_call(const struct schedule *schedule, struct actor *actor, uint64_t ticks) {
    ticks = ticks < BLOCKING_TIME ? ticks : BLOCKING_TIME;
    if (actor->call_debt < CALL_ALLOWANCE) {
        actor->call_debt += ticks;
        return;
    }
    for (size_t i = 0; i < arrlenu(schedule->running); i++) {
        if (is_computing(schedule->running[i]) && schedule->running[i] != actor) {
            actor->call_clock = actor->clock += ticks;
            return;
        }
    }
}

void on_call_end(struct schedule *schedule, struct actor *actor, const struct memtick_event *event) {
    int64_t result = (int64_t)event->values[1];
    uint64_t tsc = event->tsc;
    if (!actor->is_in_call)
        return;
    actor->is_in_call = false;
    call_note_result(event->values[0], result, &actor->process->files);
    if (result > 0 && actor->role == CALL_FUTEX_WAKE)
        post_wake(schedule, actor, actor->futex, result, tsc);
    else if (result > 0 && (actor->role == CALL_CHANNEL_WRITE || actor->role == CALL_CHANNEL_FLOOD))
        post_wake(schedule, actor, 0, 1, tsc);
    else if (result > 0 && actor->role == CALL_CLONE)
        start_child(schedule, actor, (uint32_t)result, tsc);
    charge_for_call(schedule, actor, tsc - actor->call_tsc);
}

static bool is_in_control_block(const struct actor *owner, uint64_t address) {
    return owner->thread_pointer && address - owner->thread_pointer < CONTROL_BLOCK_SIZE;
}

void on_exit_reached(struct schedule *schedule, struct actor *actor) {
    if (actor->has_exited)
        return;
    actor->has_exited = true;
    remove_actor(schedule->ended, actor);
    for (size_t i = arrlenu(schedule->waiting); i--;)
        if (schedule->waiting[i]->awaited == actor->number)
            actor_resume(schedule, schedule->waiting[i]);
}

static bool writes_control_block(const struct memtick_batch *batch, const struct actor *owner) {
    bool any = false;
    for (size_t i = 0; i < batch->address_count; i++)
        any |= is_in_control_block(owner, batch->addresses[i]);
    const uint64_t *addresses = batch->addresses;
    for (size_t i = 0; any && i < batch->step_count; addresses += batch->steps[i++].path->address_count)
        for (uint32_t j = 0; j < batch->steps[i].path->site_count; j++)
            if (batch->steps[i].path->sites[j].flags & MEMTICK_SITE_WRITES &&
                is_in_control_block(owner, addresses[j]))
                return true;
    return false;
}

/* Two things follow a thread's exit without a system call: a join that finds it gone already, which writes to
 * its descriptor; and another thread's use of the heap that it left. */
const struct actor *predecessor_of(const struct schedule *schedule, const struct actor *actor) {
    const struct memtick_batch *batch = actor->next;
    if (batch->end_tsc == actor->joined_until)
        return NULL;
    for (size_t i = 0; i < arrlenu(schedule->ended); i++) {
        const struct actor *ended = schedule->ended[i];
        if (ended == actor || ended->space != actor->space || ended->end->tsc > batch->end_tsc)
            continue;
        if (batch->event ? batch->event->kind == EVENT_ALLOCATE && ended->last_allocation &&
                               !((batch->event->values[0] ^ ended->last_allocation) >> ARENA_BITS)
                         : writes_control_block(batch, ended))
            return ended;
    }
    return NULL;
}
