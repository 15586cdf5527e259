#include "analysis/stats/census.h"

#include "analysis/stats/shares.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "base/threads.h"
#include "memtick/batches.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

struct share {
    struct memtick_reader *reader;
    pthread_t thread;
    bool has_thread;
    struct counts *by_thread; /* an stb array, by number */
    struct event_counts events;
};

/* Each maps to an index + 1. */
struct roll {
    struct census *census;
    struct int_map process_of_pid, thread_of_number;
};

static void add_counts(struct counts *sum, struct counts more) {
    sum->instructions += more.instructions;
    sum->reads += more.reads;
    sum->writes += more.writes;
}

static void count_event(struct event_counts *counts, const struct memtick_event *event) {
    uint64_t first = event->values[0];
    if (event->kind == MEMTICK_EVENT_SYSCALL)
        counts->syscalls[first < SYSCALL_NUMBER_LIMIT ? first : SYSCALL_NUMBER_LIMIT - 1]++;
    else if (event->kind == MEMTICK_EVENT_STALL && event->tsc > first)
        counts->stalled_ticks += event->tsc - first;
    counts->signals += event->kind == MEMTICK_EVENT_SIGNAL;
}

static void count_batch(struct share *share, const struct memtick_batch *batch) {
    struct memtick_counts accesses = memtick_count(batch);
    struct counts counts = {batch->instruction_count, accesses.reads, accesses.writes};
    while (arrlenu(share->by_thread) <= batch->thread->number)
        arrput(share->by_thread, (struct counts){0});
    add_counts(&share->by_thread[batch->thread->number], counts);
    if (batch->event)
        count_event(&share->events, batch->event);
}

static void *count_share(void *argument) {
    struct share *share = argument;
    for (const struct memtick_item *item; (item = memtick_next(share->reader));)
        if (item->batch)
            count_batch(share, item->batch);
    return NULL;
}

/* A pid that is seen again after its process ended belongs to a new one. */
static struct census_process *living_process(struct roll *roll, uint32_t pid) {
    struct census *census = roll->census;
    uint64_t place = int_map_get(&roll->process_of_pid, pid);
    if (place && !census->processes[place - 1].has_ended)
        return &census->processes[place - 1];
    arrput(census->processes, ((struct census_process){.pid = pid, .wait_status = -1}));
    int_map_put(&roll->process_of_pid, pid, arrlenu(census->processes));
    return &arrlast(census->processes);
}

static void start_thread(struct roll *roll, const struct memtick_record *record) {
    struct census *census = roll->census;
    uint64_t place = record->continues ? int_map_get(&roll->thread_of_number, record->parent) : 0;
    if (!place) {
        struct census_process *process = living_process(roll, record->pid);
        process->thread_count++;
        arrput(census->threads, ((struct census_thread){record->pid, record->tid,
                                                        .process = (size_t)(process - census->processes)}));
        place = arrlenu(census->threads);
    }
    int_map_put(&roll->thread_of_number, record->thread, place);
}

static void note_arguments(struct census *census, const struct memtick_record *record) {
    const char *arguments = record->data;
    for (size_t at = 0; at < record->data_size; at += strlen(arguments + at) + 1)
        arrput(census->arguments, format_text("%s", arguments + at));
}

static void note_record(struct roll *roll, const struct memtick_record *record) {
    struct census *census = roll->census;
    if (record->kind == MEMTICK_RUN) {
        note_arguments(census, record);
    } else if (record->kind == MEMTICK_SPACE_START) {
        struct census_process *process = living_process(roll, record->pid);
        free(process->program);
        process->program = format_text("%s", record->text);
    } else if (record->kind == MEMTICK_PROCESS_END) {
        struct census_process *process = living_process(roll, record->pid);
        process->has_ended = true;
        process->wait_status = record->wait_status;
    } else if (record->kind == MEMTICK_THREAD_START) {
        start_thread(roll, record);
    } else if (record->kind == MEMTICK_MODULE_LOAD) {
        uint64_t loads = shget(census->modules, record->text) + 1;
        shput(census->modules, record->text, loads);
    } else if (record->kind == MEMTICK_GAP) {
        arrput(census->gaps,
               ((struct census_gap){record->pid, record->tid, format_text("%s", record->text)}));
    } else if (record->kind == MEMTICK_RUN_END) {
        census->blocks_translated = record->blocks_translated;
    }
}

static void add_share(struct roll *roll, const struct share *share) {
    struct census *census = roll->census;
    for (size_t number = 0; number < arrlenu(share->by_thread); number++) {
        uint64_t place = int_map_get(&roll->thread_of_number, number);
        add_counts(&census->counts, share->by_thread[number]);
        if (place) {
            add_counts(&census->threads[place - 1].counts, share->by_thread[number]);
            add_counts(&census->processes[census->threads[place - 1].process].counts,
                       share->by_thread[number]);
        }
    }
    for (size_t i = 0; i < SYSCALL_NUMBER_LIMIT; i++)
        census->events.syscalls[i] += share->events.syscalls[i];
    census->events.signals += share->events.signals;
    census->events.stalled_ticks += share->events.stalled_ticks;
}

static void read_shares(struct roll *roll, struct share *shares, uint32_t count,
                        void (*progress)(struct memtick_reader *reader)) {
    for (uint32_t i = 1; i < count; i++)
        shares[i].has_thread = start_deaf_thread(&shares[i].thread, count_share, &shares[i]) == 0;
    for (const struct memtick_item *item; (item = memtick_next(shares->reader)); progress(shares->reader)) {
        if (item->batch)
            count_batch(shares, item->batch);
        else
            note_record(roll, item->record);
    }
    for (uint32_t i = 1; i < count; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        else
            count_share(&shares[i]);
        share_close(shares[i].reader, shares->reader);
    }
}

struct memtick_reader *census_take(struct census *census, const char *path,
                                   void (*progress)(struct memtick_reader *reader), struct error *error) {
    *census = (struct census){0};
    struct memtick_reader *readers[SHARE_LIMIT];
    uint32_t count = shares_open(path, readers, error);
    if (!count)
        return NULL;
    struct share *shares = allocate(count, sizeof *shares);
    for (uint32_t i = 0; i < count; i++)
        shares[i].reader = readers[i];
    struct roll roll = {.census = census};
    sh_new_arena(census->modules);
    read_shares(&roll, shares, count, progress);
    for (uint32_t i = 0; i < count; i++) {
        add_share(&roll, &shares[i]);
        arrfree(shares[i].by_thread);
    }
    int_map_free(&roll.process_of_pid);
    int_map_free(&roll.thread_of_number);
    free(shares);
    return readers[0];
}

void census_free(struct census *census) {
    for (size_t i = 0; i < arrlenu(census->arguments); i++)
        free(census->arguments[i]);
    for (size_t i = 0; i < arrlenu(census->processes); i++)
        free(census->processes[i].program);
    for (size_t i = 0; i < arrlenu(census->gaps); i++)
        free(census->gaps[i].reason);
    arrfree(census->arguments);
    arrfree(census->processes);
    arrfree(census->threads);
    arrfree(census->gaps);
    shfree(census->modules);
}
