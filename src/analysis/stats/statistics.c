#include "analysis/stats/statistics.h"

#include "analysis/stats/shares.h"
#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "base/threads.h"
#include "memtick/batches.h"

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
struct collector {
    struct statistics *statistics;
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
    extend_to(share->by_thread, batch->thread->number);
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
static struct statistics_process *living_process(struct collector *collector, uint32_t pid) {
    struct statistics *statistics = collector->statistics;
    uint64_t place = int_map_get(&collector->process_of_pid, pid);
    if (place && !statistics->processes[place - 1].has_ended)
        return &statistics->processes[place - 1];
    arrput(statistics->processes, ((struct statistics_process){.pid = pid, .wait_status = -1}));
    int_map_put(&collector->process_of_pid, pid, arrlenu(statistics->processes));
    return &arrlast(statistics->processes);
}

static void start_thread(struct collector *collector, const struct memtick_record *record) {
    struct statistics *statistics = collector->statistics;
    uint64_t place = record->continues ? int_map_get(&collector->thread_of_number, record->parent) : 0;
    if (!place) {
        struct statistics_process *process = living_process(collector, record->pid);
        process->thread_count++;
        arrput(statistics->threads,
               ((struct statistics_thread){record->pid, record->tid,
                                           .process = (size_t)(process - statistics->processes)}));
        place = arrlenu(statistics->threads);
    }
    int_map_put(&collector->thread_of_number, record->thread, place);
}

static void note_arguments(struct statistics *statistics, const struct memtick_record *record) {
    const char *arguments = record->data;
    for (size_t at = 0; at < record->data_size; at += strlen(arguments + at) + 1)
        arrput(statistics->arguments, format_text("%s", arguments + at));
}

static void note_record(struct collector *collector, const struct memtick_record *record) {
    struct statistics *statistics = collector->statistics;
    if (record->kind == MEMTICK_RUN) {
        note_arguments(statistics, record);
    } else if (record->kind == MEMTICK_SPACE_START) {
        struct statistics_process *process = living_process(collector, record->pid);
        free(process->program);
        process->program = format_text("%s", record->text);
    } else if (record->kind == MEMTICK_PROCESS_END) {
        struct statistics_process *process = living_process(collector, record->pid);
        process->has_ended = true;
        process->wait_status = record->wait_status;
    } else if (record->kind == MEMTICK_THREAD_START) {
        start_thread(collector, record);
    } else if (record->kind == MEMTICK_MODULE_LOAD) {
        uint64_t loads = shget(statistics->modules, record->text) + 1;
        shput(statistics->modules, record->text, loads);
    } else if (record->kind == MEMTICK_GAP) {
        arrput(statistics->gaps,
               ((struct statistics_gap){record->pid, record->tid, format_text("%s", record->text)}));
    } else if (record->kind == MEMTICK_RUN_END) {
        statistics->blocks_translated = record->blocks_translated;
    }
}

static void add_share(struct collector *collector, const struct share *share) {
    struct statistics *statistics = collector->statistics;
    for (size_t number = 0; number < arrlenu(share->by_thread); number++) {
        uint64_t place = int_map_get(&collector->thread_of_number, number);
        add_counts(&statistics->counts, share->by_thread[number]);
        if (place) {
            add_counts(&statistics->threads[place - 1].counts, share->by_thread[number]);
            add_counts(&statistics->processes[statistics->threads[place - 1].process].counts,
                       share->by_thread[number]);
        }
    }
    for (size_t i = 0; i < SYSCALL_NUMBER_LIMIT; i++)
        statistics->events.syscalls[i] += share->events.syscalls[i];
    statistics->events.signals += share->events.signals;
    statistics->events.stalled_ticks += share->events.stalled_ticks;
}

static void read_shares(struct collector *collector, struct share *shares, uint32_t count,
                        void (*progress)(struct memtick_reader *reader)) {
    for (uint32_t i = 1; i < count; i++)
        shares[i].has_thread = start_background_thread(&shares[i].thread, count_share, &shares[i]) == 0;
    for (const struct memtick_item *item; (item = memtick_next(shares->reader)); progress(shares->reader)) {
        if (item->batch)
            count_batch(shares, item->batch);
        else
            note_record(collector, item->record);
    }
    for (uint32_t i = 1; i < count; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        else
            count_share(&shares[i]);
        share_close(shares[i].reader, shares->reader);
    }
}

struct memtick_reader *statistics_take(struct statistics *statistics, const char *path,
                                       void (*progress)(struct memtick_reader *reader),
                                       struct memtick_error *error) {
    *statistics = (struct statistics){0};
    struct memtick_reader *readers[SHARE_LIMIT];
    uint32_t count = shares_open(path, readers, error);
    if (!count)
        return NULL;
    struct share *shares = allocate(count, sizeof *shares);
    for (uint32_t i = 0; i < count; i++)
        shares[i].reader = readers[i];
    struct collector collector = {.statistics = statistics};
    sh_new_arena(statistics->modules);
    read_shares(&collector, shares, count, progress);
    for (uint32_t i = 0; i < count; i++) {
        add_share(&collector, &shares[i]);
        arrfree(shares[i].by_thread);
    }
    int_map_free(&collector.process_of_pid);
    int_map_free(&collector.thread_of_number);
    free(shares);
    return readers[0];
}

void statistics_free(struct statistics *statistics) {
    for (size_t i = 0; i < arrlenu(statistics->arguments); i++)
        free(statistics->arguments[i]);
    for (size_t i = 0; i < arrlenu(statistics->processes); i++)
        free(statistics->processes[i].program);
    for (size_t i = 0; i < arrlenu(statistics->gaps); i++)
        free(statistics->gaps[i].reason);
    arrfree(statistics->arguments);
    arrfree(statistics->processes);
    arrfree(statistics->threads);
    arrfree(statistics->gaps);
    shfree(statistics->modules);
}
