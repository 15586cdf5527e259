/* A record is held back until the simulation reaches it, so that names are those of the simulated moment. */
#include "sim/schedule.h"

#include "base/memory.h"
#include "sim/direct.h"

#include <stb_ds.h>
#include <stdlib.h>

static struct process *process_of(struct schedule *schedule, uint32_t space) {
    struct process *process = hmget(schedule->processes, space);
    if (!process) {
        process = allocate(1, sizeof *process);
        hmput(schedule->processes, space, process);
    }
    return process;
}

void send_records_until(struct schedule *schedule, struct process *process, uint64_t tsc) {
    while (process->next_record < arrlenu(process->records) &&
           process->records[process->next_record]->tsc <= tsc)
        encode_record(schedule->encoder, schedule->now, process->records[process->next_record++]);
    if (process->next_record == arrlenu(process->records)) {
        arrfree(process->records);
        process->next_record = 0;
    }
}

static void end_process(struct schedule *schedule, uint32_t space) {
    struct process *process = process_of(schedule, space);
    send_records_until(schedule, process, UINT64_MAX);
    if (process->end)
        encode_record(schedule->encoder, schedule->now, process->end);
    free(process);
    (void)hmdel(schedule->processes, space);
}

/* The newest are the likeliest to be sought. */
static struct actor *find_actor(const struct schedule *schedule, uint32_t number) {
    for (size_t i = arrlenu(schedule->running); i--;)
        if (schedule->running[i]->number == number)
            return schedule->running[i];
    for (size_t i = arrlenu(schedule->waiting); i--;)
        if (schedule->waiting[i]->number == number)
            return schedule->waiting[i];
    return NULL;
}

static void add_actor(struct schedule *schedule, struct memtick_record *start) {
    struct actor *actor = allocate(1, sizeof *actor), *creator = find_actor(schedule, start->parent);
    *actor = (struct actor){start->thread,
                            start->space,
                            start->tid,
                            start->parent,
                            start->thread_pointer,
                            process_of(schedule, start->space),
                            start,
                            .reached_tsc = start->tsc};
    actor->process->thread_count++;
    if (creator)
        arrput(creator->children, start->tid);
    arrput(schedule->waiting, actor);
}

static void note_thread_end(struct schedule *schedule, struct memtick_record *end) {
    struct actor *actor = find_actor(schedule, end->thread);
    if (!actor || actor->end) {
        encode_record(schedule->encoder, schedule->now, end);
        return;
    }
    actor->end = end;
    if (!actor->has_exited)
        arrput(schedule->ended, actor);
}

static void take_record(struct schedule *schedule, struct memtick_record *record) {
    struct process *process;
    switch (record->kind) {
    case MEMTICK_THREAD_START:
        return add_actor(schedule, record);
    case MEMTICK_THREAD_END:
        return note_thread_end(schedule, record);
    case MEMTICK_SPACE_START:
    case MEMTICK_MODULE_LOAD:
    case MEMTICK_MODULE_UNLOAD:
        process = process_of(schedule, record->space);
        arrput(process->records, record);
        return;
    case MEMTICK_SPACE_END:
        process = process_of(schedule, record->space);
        free(process->end);
        process->end = record;
        if (!process->thread_count)
            end_process(schedule, record->space);
        return;
    default:
        encode_record(schedule->encoder, schedule->now, record);
    }
}

bool schedule_fetch(struct schedule *schedule) {
    if (schedule->is_exhausted)
        return false;
    schedule->is_exhausted = !memtick_fetch(schedule->reader);
    schedule->horizon = memtick_horizon(schedule->reader);
    for (const struct memtick_record *record; (record = memtick_record_read(schedule->reader));)
        take_record(schedule, record_copy(record));
    for (size_t i = 0; i < arrlenu(schedule->waiting); i++)
        actor_look_ahead(schedule, schedule->waiting[i]);
    schedule->waiting_changed = true;
    return true;
}

/* False if it has no more for now. */
static bool read_batch(struct schedule *schedule, struct actor *actor) {
    struct tap_view view;
    if (schedule->direct && !actor->retelling && meets_sortie(schedule, actor))
        return true;
    if (actor->retelling && retelling_peek(actor->retelling, &view))
        break_off_retelling(schedule, actor);
    const struct memtick_batch *batch = actor->retelling
                                            ? retell_event(schedule, actor)
                                            : memtick_thread_read(schedule->reader, actor->number);
    uint64_t unused;
    if (!batch) {
        actor->is_done = memtick_thread_peek(schedule->reader, actor->number, &unused) == MEMTICK_THREAD_DONE;
        return false;
    }
    const struct memtick_event *event = batch->event;
    if (event && event->kind == MEMTICK_EVENT_STALL)
        actor->stalled_ticks += event->tsc > event->values[0] ? event->tsc - event->values[0] : 0;
    else if (event || batch->step_count)
        actor->next = batch;
    return true;
}

void actor_look_ahead(struct schedule *schedule, struct actor *actor) {
    while (!actor->next && !actor->is_done && read_batch(schedule, actor))
        continue;
}

bool actor_look_for_code(struct schedule *schedule, struct actor *actor, struct tap_view *view) {
    bool is_open = schedule->direct && schedule->direct->is_on;
    while (!actor->next && !actor->is_done) {
        if (actor->retelling ? retelling_peek(actor->retelling, view)
                             : is_open && tap_peek(schedule->reader, actor->number, view))
            return true;
        if (!read_batch(schedule, actor))
            break;
    }
    return false;
}

uint64_t actor_next_tsc(const struct actor *actor) {
    if (actor->state == ACTOR_UNBORN)
        return actor->reached_tsc;
    if (actor->next)
        return actor->awaited ? actor->next->end_tsc : actor->next->begin_tsc;
    return actor->is_done ? actor->reached_tsc : UNKNOWN_TSC;
}

void remove_actor(struct actor **list, const struct actor *actor) {
    for (size_t i = arrlenu(list); i--;) {
        if (list[i] == actor) {
            arrdel(list, i);
            return;
        }
    }
}

void actor_wait(struct schedule *schedule, struct actor *actor) {
    remove_actor(schedule->running, actor);
    arrput(schedule->waiting, actor);
    actor->state = ACTOR_WAITING;
    actor_look_ahead(schedule, actor);
    schedule->waiting_changed = true;
}

void actor_resume(struct schedule *schedule, struct actor *actor) {
    if (actor->state == ACTOR_UNBORN) {
        send_records_until(schedule, actor->process, actor->start->tsc);
        encode_record(schedule->encoder, schedule->now, actor->start);
        actor->start = NULL;
    } else if (actor->next) {
        actor->reached_tsc = actor->next->begin_tsc;
        actor->joined_until = actor->awaited ? actor->next->end_tsc : 0;
    }
    remove_actor(schedule->waiting, actor);
    arrput(schedule->running, actor);
    actor->state = ACTOR_RUNNING;
    actor->awaited = 0;
    actor->clock = actor->resumed_clock = schedule->calm_since = schedule->now;
    schedule->waiting_changed = true;
}

void actor_finish(struct schedule *schedule, struct actor *actor) {
    on_exit_reached(schedule, actor);
    remove_actor(schedule->running, actor);
    if (actor->end)
        encode_record(schedule->encoder, schedule->now, actor->end);
    if (--actor->process->thread_count == 0 && actor->process->end)
        end_process(schedule, actor->space);
    arrfree(actor->children);
    arrfree(actor->retold_event.values);
    free(actor);
}

void schedule_free(struct schedule *schedule) {
    while (hmlenu(schedule->processes))
        end_process(schedule, schedule->processes[0].key);
    hmfree(schedule->processes);
    arrfree(schedule->running);
    arrfree(schedule->waiting);
    arrfree(schedule->ended);
    arrfree(schedule->retold);
}
