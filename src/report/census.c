#include "report/census.h"

#include "base/int_map.h"
#include "base/memory.h"
#include "base/threads.h"
#include "library/open.h"
#include "memtick/batches.h"
#include "trace/source.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Each share works out the code for itself, which a small file does not repay. */
enum { BYTES_PER_SHARE = 4 << 20, SHARE_LIMIT = 16 };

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

static void add_troubles(struct memtick_summary *sum, const struct memtick_summary *more) {
    sum->lost_logs += more->lost_logs;
    sum->clamped_stamps += more->clamped_stamps;
    sum->worst_step = more->worst_step > sum->worst_step ? more->worst_step : sum->worst_step;
    /* Every share meets the damage that is not in a log. */
    sum->damaged_chunks =
        more->damaged_chunks > sum->damaged_chunks ? more->damaged_chunks : sum->damaged_chunks;
}

static uint32_t count_shares(const char *path) {
    struct stat status;
    uint64_t wanted =
        is_trace_file(path) && stat(path, &status) == 0 ? (uint64_t)status.st_size / BYTES_PER_SHARE + 1 : 1;
    uint32_t most = usable_cores() < SHARE_LIMIT ? usable_cores() : SHARE_LIMIT;
    return wanted < most ? (uint32_t)wanted : most;
}

static bool open_shares(struct share *shares, uint32_t count, const char *path, struct error *error) {
    for (uint32_t i = 0; i < count; i++) {
        struct memtick_options options = {
            .size = sizeof options, .detail = MEMTICK_DETAIL_BATCHES, .share = i, .share_count = count};
        if (!(shares[i].reader = reader_open(path, &options, error))) {
            while (i > 0)
                memtick_close(shares[--i].reader);
            return false;
        }
    }
    return true;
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
        add_troubles(reader_summary(shares->reader), memtick_summary(shares[i].reader));
        memtick_close(shares[i].reader);
    }
}

struct memtick_reader *census_take(struct census *census, const char *path,
                                   void (*progress)(struct memtick_reader *reader), struct error *error) {
    *census = (struct census){0};
    uint32_t count = count_shares(path);
    struct share *shares = allocate(count, sizeof *shares);
    struct memtick_reader *reader = NULL;
    if (open_shares(shares, count, path, error)) {
        struct roll roll = {.census = census};
        sh_new_arena(census->modules);
        read_shares(&roll, shares, count, progress);
        for (uint32_t i = 0; i < count; i++) {
            add_share(&roll, &shares[i]);
            arrfree(shares[i].by_thread);
        }
        int_map_free(&roll.process_of_pid);
        int_map_free(&roll.thread_of_number);
        reader = shares->reader;
    }
    free(shares);
    return reader;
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
