#include "sim/schedule.h"

#include "abi/heap_events.h"
#include "sim/direct.h"

#include <stb_ds.h>

static void survey_waiting(struct schedule *schedule) {
    schedule->earliest = NULL;
    schedule->has_unknown_waits = schedule->waiting_changed = false;
    for (size_t i = 0; i < arrlenu(schedule->waiting); i++) {
        struct actor *actor = schedule->waiting[i];
        if (actor_next_tsc(actor) == UNKNOWN_TSC)
            schedule->has_unknown_waits |= !actor->has_exited;
        else if (!schedule->earliest || actor_next_tsc(actor) < actor_next_tsc(schedule->earliest))
            schedule->earliest = actor;
    }
}

static bool all_running_have_passed(struct schedule *schedule, uint64_t tsc) {
    for (size_t i = 0; i < arrlenu(schedule->running); i++) {
        struct actor *actor = schedule->running[i];
        struct tap_view view;
        uint64_t next = actor_look_for_code(schedule, actor, &view) ? view.tsc : actor_next_tsc(actor);
        if ((next == UNKNOWN_TSC ? schedule->horizon : next) < tsc)
            return false;
    }
    return true;
}

/* Ends, by real time, a wait whose cause was not found. Returns whether anything changed. */
static bool resume_earliest(struct schedule *schedule) {
    if (schedule->waiting_changed)
        survey_waiting(schedule);
    struct actor *actor = schedule->earliest;
    if (!actor)
        return false;
    uint64_t tsc = actor_next_tsc(actor);
    bool is_over = actor->is_done && actor->state != ACTOR_UNBORN;
    if (!is_over && !all_running_have_passed(schedule, tsc))
        return false;
    if (is_over || !schedule->has_unknown_waits || schedule->horizon >= tsc || !schedule_fetch(schedule))
        actor_resume(schedule, actor);
    return true;
}

static struct actor *hindmost(const struct schedule *schedule) {
    struct actor *last = schedule->running[0];
    for (size_t i = 1; i < arrlenu(schedule->running); i++)
        if (schedule->running[i]->clock < last->clock)
            last = schedule->running[i];
    return last;
}

/* A thread that is silent for too long is not just pre-empted, and the others go on without it. Waiting for
 * memtick is no silence, and until its log was used up it may have been doing just that. */
static bool is_away(const struct schedule *schedule, struct actor *actor) {
    bool may_block =
        actor->is_in_call && (actor->role == CALL_MAY_BLOCK || actor->role == CALL_CHANNEL_FLOOD);
    uint64_t since = actor->reached_tsc + actor->stalled_ticks;
    uint64_t until = actor->next ? actor->next->begin_tsc : schedule->horizon;
    if (!actor->next && !may_block) {
        actor->drained_tsc = actor->drained_tsc ? actor->drained_tsc : schedule->horizon;
        since = since > actor->drained_tsc ? since : actor->drained_tsc;
    }
    return until > since && until - since > (may_block ? BLOCKING_TIME : PREEMPTION_TIME);
}

void take_event(struct schedule *schedule, struct actor *actor, const struct memtick_event *event) {
    encode_event(schedule->encoder, actor->number, actor->clock, event);
    if (event->kind == MEMTICK_EVENT_SYSCALL)
        on_call(schedule, actor, event);
    else if (event->kind == MEMTICK_EVENT_SYSCALL_END)
        on_call_end(schedule, actor, event);
    else if (event->kind == MEMTICK_EVENT_WINDOW && !event->values[0])
        actor_wait(schedule, actor);
    else if (event->kind == EVENT_ALLOCATE)
        actor->last_allocation = event->values[0];
}

static void take_batch(struct schedule *schedule, struct actor *actor) {
    const struct memtick_batch *batch = actor->next;
    const struct actor *predecessor = arrlenu(schedule->ended) ? predecessor_of(schedule, actor) : NULL;
    if (predecessor) {
        actor->awaited = predecessor->number;
        actor_wait(schedule, actor);
        return;
    }
    if (actor->process->records)
        send_records_until(schedule, actor->process, batch->end_tsc);
    actor->next = NULL;
    actor->reached_tsc = batch->end_tsc;
    actor->stalled_ticks = actor->drained_tsc = 0;
    if (batch->event) {
        take_event(schedule, actor, batch->event);
    } else {
        break_off_all_retellings(schedule);
        actor->is_in_call = false;
        actor->clock += encode_from(schedule->encoder, batch, actor->clock, arrlenu(schedule->running) == 1);
        if (schedule->direct && !(memtick_summary(schedule->reader)->flags & MEMTICK_RUN_EXACT_TIME))
            direct_weigh_batch(schedule->direct, batch->instruction_count);
    }
}

/* False once the run is over. */
static bool advance(struct schedule *schedule) {
    if (schedule->has_begun_piece)
        scout_for_lone_thread(schedule);
    struct actor *actor = arrlenu(schedule->running) ? hindmost(schedule) : NULL;
    if (actor)
        schedule->now = actor->clock;
    if (resume_earliest(schedule))
        return true;
    if (!actor)
        return schedule_fetch(schedule);
    if (take_direct_turn(schedule, actor))
        return true;
    actor_look_ahead(schedule, actor);
    if (actor->is_done)
        actor_finish(schedule, actor);
    else if (is_away(schedule, actor))
        actor_wait(schedule, actor);
    else if (actor->next == &schedule->sortie_batch)
        take_sortie(schedule, actor);
    else if (actor->next)
        take_batch(schedule, actor);
    else
        schedule_fetch(schedule);
    return true;
}

void order_in_parallel(struct memtick_reader *reader, struct encoder *encoder, struct direct *direct,
                       struct progress progress) {
    struct schedule schedule = {.reader = reader, .encoder = encoder, .direct = direct};
    for (uint64_t count = 1; advance(&schedule); count++)
        if (count % BATCHES_PER_PROGRESS == 0)
            progress.show(progress.context);
    if (direct)
        scouts_dismiss(&direct->scouts);
    schedule_free(&schedule);
}
