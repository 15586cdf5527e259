/* A record is held back until the simulation reaches it, so that names are those of the simulated moment. */
#include "analysis/cache/order/scheduler.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <stdlib.h>

static struct process *process_of(struct scheduler *scheduler, uint32_t space) {
    struct process *process = hmget(scheduler->processes, space);
    if (!process) {
        process = allocate(1, sizeof *process);
        hmput(scheduler->processes, space, process);
    }
    return process;
}

static void send_process_records(struct scheduler *scheduler, struct process *process, uint64_t tsc) {
    while (process->next_record < arrlenu(process->records) &&
           process->records[process->next_record]->tsc <= tsc)
        runner_take_record(scheduler->runner, process->records[process->next_record++]);
    if (process->next_record == arrlenu(process->records)) {
        arrfree(process->records);
        process->next_record = 0;
    }
}

void send_records_until(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t tsc) {
    if (thread->start) {
        send_process_records(scheduler, thread->process, thread->start->tsc);
        runner_take_record(scheduler->runner, thread->start);
        thread->start = NULL;
    }
    send_process_records(scheduler, thread->process, tsc);
}

static void end_process(struct scheduler *scheduler, uint32_t space) {
    struct process *process = process_of(scheduler, space);
    send_process_records(scheduler, process, UINT64_MAX);
    if (process->end)
        runner_take_record(scheduler->runner, process->end);
    free(process);
    (void)hmdel(scheduler->processes, space);
}

void end_processes(struct scheduler *scheduler) {
    while (hmlenu(scheduler->processes))
        end_process(scheduler, scheduler->processes[0].key);
    hmfree(scheduler->processes);
}

static void add_thread(struct scheduler *scheduler, struct memtick_record *start) {
    struct scheduled_thread *thread = allocate(1, sizeof *thread);
    thread->simulated = (struct simulated_thread){start->thread, start->space};
    thread->wake_position = UINT64_MAX;
    thread->start = start;
    thread->process = process_of(scheduler, start->space);
    thread->process->thread_count++;
    extend_to(scheduler->threads, start->thread);
    scheduler->threads[start->thread] = thread;
}

void retire_thread(struct scheduler *scheduler, struct scheduled_thread *thread) {
    send_records_until(scheduler, thread, 0);
    runner_end_thread(scheduler->runner, &thread->simulated);
    if (thread->end)
        runner_take_record(scheduler->runner, thread->end);
    if (--thread->process->thread_count == 0 && thread->process->end)
        end_process(scheduler, thread->simulated.space);
    scheduler->threads[thread->simulated.number] = NULL;
    arrput(scheduler->rounds.finished, thread->simulated.number);
    plan_free(&thread->plan);
    arrfree(thread->waiters);
    arrfree(thread->locks);
    free(thread);
}

void take_record(struct scheduler *scheduler, struct memtick_record *record) {
    struct process *process;
    switch (record->kind) {
    case MEMTICK_THREAD_START:
        return add_thread(scheduler, record);
    case MEMTICK_THREAD_END:
        scheduler->threads[record->thread]->end = record;
        return;
    case MEMTICK_SPACE_START:
    case MEMTICK_MODULE_LOAD:
    case MEMTICK_MODULE_UNLOAD:
        process = process_of(scheduler, record->space);
        arrput(process->records, record);
        return;
    case MEMTICK_SPACE_END:
        process = process_of(scheduler, record->space);
        free(process->end);
        process->end = record;
        if (!process->thread_count)
            end_process(scheduler, record->space);
        return;
    default:
        runner_take_record(scheduler->runner, record);
    }
}
