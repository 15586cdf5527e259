/* Chrome's JSON trace events: a lane for each thread, with its system calls, stalls and rate of access. */
#include "output/export/exporter.h"

#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "base/safe_text.h"
#include "memtick/batches.h"
#include "output/event_text.h"

#include <jansson.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES_PER_RUN = 1000 };

struct track {
    uint32_t pid, tid;
    uint64_t sample_start, reads, writes;
    uint64_t syscall_start, syscall; /* the start is 0 outside one */
    char name[16];                   /* as the kernel has it */
    bool is_replaced;                /* by an execve */
};

struct perfetto {
    struct track *by_thread; /* stb arrays */
    struct track *unstarted; /* threads that were named before they first ran */
    char **programs;         /* by space */
    struct int_map numbers;  /* of threads, by ID */
    bool has_begun;
};

static double microseconds(const struct export *export, uint64_t ticks) {
    double rate = export->summary->ticks_per_second;
    return (double)ticks / (rate > 0 ? rate / 1e6 : 1000);
}

static json_t *text_of(const char *text) {
    char *safe = safe_text(text);
    json_t *value = json_string(safe);
    free(safe);
    return value;
}

static void begin(struct export *export) {
    struct perfetto *state = export->state;
    fputs(state->has_begun ? ",\n" : "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", export->out);
    state->has_begun = true;
}

/* Takes over `more`. */
static void put(struct export *export, const char *phase, const char *name, const struct track *track,
                uint64_t tsc, json_t *more) {
    uint64_t start = export->summary->first_tsc;
    json_t *event =
        json_pack("{ss so sI sI sf}", "ph", phase, "name", text_of(name), "pid", (json_int_t)track->pid,
                  "tid", (json_int_t)track->tid, "ts", microseconds(export, tsc > start ? tsc - start : 0));
    json_object_update_new(event, more);
    begin(export);
    json_dumpf(event, export->out, JSON_COMPACT | JSON_REAL_PRECISION(14));
    json_decref(event);
}

static void put_name(struct export *export, const char *kind, const struct track *track, const char *name) {
    put(export, "M", kind, track, 0, json_pack("{s{so}}", "args", "name", text_of(name)));
}

static void put_instant(struct export *export, const char *text, const struct track *track, uint64_t tsc) {
    put(export, "i", text, track, tsc, json_pack("{ss}", "s", track->tid ? "t" : track->pid ? "p" : "g"));
}

static void put_slice(struct export *export, const char *category, const char *name,
                      const struct track *track, uint64_t start, uint64_t end) {
    put(export, "X", name, track, start,
        json_pack("{ss sf}", "cat", category, "dur", microseconds(export, end - start)));
}

static uint64_t sample_ticks(const struct export *export) {
    return (export->summary->last_tsc - export->summary->first_tsc) / SAMPLES_PER_RUN + 1;
}

static void put_counts(struct export *export, struct track *track) {
    char *name = format_text("accesses of thread %u", track->tid);
    put(export, "C", name, track, track->sample_start,
        json_pack("{s{sI sI}}", "args", "reads", (json_int_t)track->reads, "writes",
                  (json_int_t)track->writes));
    free(name);
    track->reads = track->writes = 0;
    track->sample_start += sample_ticks(export);
}

/* A counter keeps its value until the next, so a pause needs one of zero. */
static void end_sample(struct export *export, struct track *track, uint64_t now) {
    if (track->reads || track->writes) {
        put_counts(export, track);
        if (now - track->sample_start >= sample_ticks(export))
            put_counts(export, track);
    }
    track->sample_start = now - (now - export->summary->first_tsc) % sample_ticks(export);
}

static void end_syscall(struct export *export, struct track *track, uint64_t tsc) {
    if (track->syscall_start)
        put_slice(export, "syscall", syscall_name(export->summary->machine, track->syscall).text, track,
                  track->syscall_start, tsc);
    track->syscall_start = 0;
}

static struct track *track_of(struct export *export, uint32_t number) {
    struct perfetto *state = export->state;
    extend_to(state->by_thread, number);
    return &state->by_thread[number];
}

static void rename_thread(struct export *export, struct track *caller, const struct memtick_event *event) {
    struct perfetto *state = export->state;
    uint64_t number = event->values[0] ? int_map_get(&state->numbers, event->values[0]) : 0;
    if (event->values[0] && !number)
        arrput(state->unstarted, ((struct track){.tid = (uint32_t)event->values[0]}));
    struct track *track = !event->values[0] ? caller
                          : number          ? track_of(export, (uint32_t)number)
                                            : &arrlast(state->unstarted);
    snprintf(track->name, sizeof track->name, "%.15s", given_name(event).text);
}

static void take_event(struct export *export, struct track *track, const struct memtick_event *event) {
    if (event->kind == MEMTICK_EVENT_SYSCALL || event->kind == MEMTICK_EVENT_SYSCALL_END)
        end_syscall(export, track, event->tsc);
    if (event->kind == MEMTICK_EVENT_SYSCALL) {
        track->syscall_start = event->tsc;
        track->syscall = event->values[0];
    } else if (event->kind == MEMTICK_EVENT_STALL && event->values[0] < event->tsc) {
        put_slice(export, "memtick", "waiting for memtick", track, event->values[0], event->tsc);
    } else if (event->kind == MEMTICK_EVENT_SIGNAL || event->kind == MEMTICK_EVENT_WINDOW) {
        put_instant(export, describe_event(export->summary->machine, event).text, track, event->tsc);
    } else if (event->kind == MEMTICK_EVENT_THREAD_NAME) {
        rename_thread(export, track, event);
    }
}

static void take_batch(struct export *export, const struct memtick_batch *batch) {
    struct track *track = track_of(export, batch->thread->number);
    track->pid = batch->thread->pid;
    track->tid = batch->thread->tid;
    if (batch->begin_tsc - track->sample_start >= sample_ticks(export))
        end_sample(export, track, batch->begin_tsc);
    struct memtick_counts counts = memtick_count(batch);
    track->reads += counts.reads;
    track->writes += counts.writes;
    if (batch->event)
        take_event(export, track, batch->event);
}

static void end_track(struct export *export, struct track *track, uint64_t tsc) {
    end_syscall(export, track, tsc > track->syscall_start ? tsc : track->syscall_start);
    end_sample(export, track, UINT64_MAX);
}

static void start_space(struct export *export, const struct memtick_record *record) {
    struct perfetto *state = export->state;
    extend_to(state->programs, record->space);
    bool is_fork = !*record->text && record->parent < record->space && state->programs[record->parent];
    char *program = format_text("%s", is_fork ? state->programs[record->parent] : record->text);
    free(state->programs[record->space]);
    state->programs[record->space] = program;
}

/* A thread has its creator's name, until an execve gives it the program's. */
static void start_thread(struct export *export, const struct memtick_record *record) {
    struct perfetto *state = export->state;
    const char *program = record->space < arrlenu(state->programs) ? state->programs[record->space] : NULL;
    struct track track = {.pid = record->pid, .tid = record->tid}, *parent = track_of(export, record->parent);
    bool inherits = record->parent && !record->continues;
    snprintf(track.name, sizeof track.name, "%s", inherits ? parent->name : basename(program ?: ""));
    for (size_t i = 0; i < arrlenu(state->unstarted); i++) {
        if (state->unstarted[i].tid == record->tid) {
            memcpy(track.name, state->unstarted[i].name, sizeof track.name);
            arrdel(state->unstarted, i);
            i--;
        }
    }
    if (record->continues)
        parent->is_replaced = true;
    if (program && record->tid == record->pid)
        put_name(export, "process_name", &track, program);
    *track_of(export, record->thread) = track;
    int_map_put(&state->numbers, record->tid, record->thread);
}

static void take(struct export *export, const struct memtick_item *item) {
    const struct memtick_record *record = item->record;
    if (!record) {
        take_batch(export, item->batch);
        return;
    }
    struct track owner = {.pid = record->pid, .tid = record->tid};
    struct words words = describe_record(record);
    if (record->kind == MEMTICK_SPACE_START)
        start_space(export, record);
    if (record->kind == MEMTICK_THREAD_START)
        start_thread(export, record);
    if (record->kind == MEMTICK_THREAD_END)
        end_track(export, track_of(export, record->thread), record->tsc);
    if (*words.text)
        put_instant(export, words.text, &owner, record->tsc);
}

static void finish(struct export *export) {
    struct perfetto *state = export->state;
    for (struct track *track = state->by_thread; track != array_end(state->by_thread); track++) {
        end_track(export, track, export->summary->last_tsc);
        if (track->tid && !track->is_replaced)
            put_name(export, "thread_name", track, track->name);
    }
    if (!state->has_begun)
        begin(export);
    fputs("\n]}\n", export->out);
    for (size_t i = 0; i < arrlenu(state->programs); i++)
        free(state->programs[i]);
    arrfree(state->programs);
    arrfree(state->by_thread);
    arrfree(state->unstarted);
    int_map_free(&state->numbers);
}

const struct exporter perfetto_exporter = {MEMTICK_DETAIL_BATCHES, sizeof(struct perfetto), take, finish};
