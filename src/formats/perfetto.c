/* Chrome's JSON trace events: a lane for each thread, with its system calls, stalls and rate of access. */
#include "formats/exporter.h"

#include "base/memory.h"
#include "base/safe_text.h"
#include "formats/happenings.h"
#include "memtick/batches.h"

#include <jansson.h>
#include <stb_ds.h>
#include <stdlib.h>

enum { SAMPLES_PER_RUN = 1000 };

struct strand {
    uint32_t pid, tid;
    uint64_t sample_start, reads, writes;
    uint64_t syscall_start, syscall; /* the start is 0 outside one */
};

struct perfetto {
    struct strand *by_thread; /* an stb array */
    bool has_begun;
};

static double microseconds(const struct export *export, uint64_t ticks) {
    double rate = export->clock->ticks_per_second;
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
static void put(struct export *export, const char *phase, const char *name, const struct strand *strand,
                uint64_t tsc, json_t *more) {
    uint64_t start = export->clock->first_tsc;
    json_t *event =
        json_pack("{ss so sI sI sf}", "ph", phase, "name", text_of(name), "pid", (json_int_t)strand->pid,
                  "tid", (json_int_t)strand->tid, "ts", microseconds(export, tsc > start ? tsc - start : 0));
    json_object_update_new(event, more);
    begin(export);
    json_dumpf(event, export->out, JSON_COMPACT | JSON_REAL_PRECISION(14));
    json_decref(event);
}

static void put_instant(struct export *export, const char *text, const struct strand *strand, uint64_t tsc) {
    put(export, "i", text, strand, tsc, json_pack("{ss}", "s", strand->tid ? "t" : strand->pid ? "p" : "g"));
}

static void put_slice(struct export *export, const char *category, const char *name,
                      const struct strand *strand, uint64_t start, uint64_t end) {
    put(export, "X", name, strand, start,
        json_pack("{ss sf}", "cat", category, "dur", microseconds(export, end - start)));
}

static uint64_t sample_ticks(const struct export *export) {
    return (export->clock->last_tsc - export->clock->first_tsc) / SAMPLES_PER_RUN + 1;
}

static void put_counts(struct export *export, struct strand *strand) {
    char *name = format_text("accesses of thread %u", strand->tid);
    put(export, "C", name, strand, strand->sample_start,
        json_pack("{s{sI sI}}", "args", "reads", (json_int_t)strand->reads, "writes",
                  (json_int_t)strand->writes));
    free(name);
    strand->reads = strand->writes = 0;
    strand->sample_start += sample_ticks(export);
}

/* A counter keeps its value until the next, so a pause needs one of zero. */
static void end_sample(struct export *export, struct strand *strand, uint64_t now) {
    if (strand->reads || strand->writes) {
        put_counts(export, strand);
        if (now - strand->sample_start >= sample_ticks(export))
            put_counts(export, strand);
    }
    strand->sample_start = now - (now - export->clock->first_tsc) % sample_ticks(export);
}

static void end_syscall(struct export *export, struct strand *strand, uint64_t tsc) {
    if (strand->syscall_start)
        put_slice(export, "syscall", syscall_name(strand->syscall).text, strand, strand->syscall_start, tsc);
    strand->syscall_start = 0;
}

static void take_event(struct export *export, struct strand *strand, const struct memtick_event *event) {
    if (event->kind == MEMTICK_EVENT_SYSCALL || event->kind == MEMTICK_EVENT_SYSCALL_END)
        end_syscall(export, strand, event->tsc);
    if (event->kind == MEMTICK_EVENT_SYSCALL) {
        strand->syscall_start = event->tsc;
        strand->syscall = event->values[0];
    } else if (event->kind == MEMTICK_EVENT_STALL && event->values[0] < event->tsc) {
        put_slice(export, "memtick", "waiting for memtick", strand, event->values[0], event->tsc);
    } else if (event->kind == MEMTICK_EVENT_SIGNAL || event->kind == MEMTICK_EVENT_WINDOW) {
        put_instant(export, describe_event(event).text, strand, event->tsc);
    }
}

static struct strand *strand_of(struct export *export, uint32_t number) {
    struct perfetto *state = export->state;
    while (arrlenu(state->by_thread) <= number)
        arrput(state->by_thread, (struct strand){0});
    return &state->by_thread[number];
}

static void take_batch(struct export *export, const struct memtick_batch *batch) {
    struct strand *strand = strand_of(export, batch->thread->number);
    strand->pid = batch->thread->pid;
    strand->tid = batch->thread->tid;
    if (batch->begin_tsc - strand->sample_start >= sample_ticks(export))
        end_sample(export, strand, batch->begin_tsc);
    struct memtick_counts counts = memtick_count(batch);
    strand->reads += counts.reads;
    strand->writes += counts.writes;
    if (batch->event)
        take_event(export, strand, batch->event);
}

static void end_strand(struct export *export, struct strand *strand, uint64_t tsc) {
    end_syscall(export, strand, tsc > strand->syscall_start ? tsc : strand->syscall_start);
    end_sample(export, strand, UINT64_MAX);
}

static void take(struct export *export, const struct memtick_item *item) {
    const struct memtick_record *record = item->record;
    if (!record) {
        take_batch(export, item->batch);
        return;
    }
    struct strand owner = {.pid = record->pid, .tid = record->tid};
    struct words words = describe_record(record);
    if (record->kind == MEMTICK_SPACE_START)
        put(export, "M", "process_name", &owner, 0,
            json_pack("{s{so}}", "args", "name", text_of(record->text)));
    if (record->kind == MEMTICK_THREAD_END)
        end_strand(export, strand_of(export, record->thread), record->tsc);
    if (*words.text)
        put_instant(export, words.text, &owner, record->tsc);
}

static void finish(struct export *export) {
    struct perfetto *state = export->state;
    for (size_t i = 0; i < arrlenu(state->by_thread); i++)
        end_strand(export, &state->by_thread[i], export->clock->last_tsc);
    if (!state->has_begun)
        begin(export);
    fputs("\n]}\n", export->out);
    arrfree(state->by_thread);
}

const struct exporter perfetto_exporter = {MEMTICK_DETAIL_BATCHES, sizeof(struct perfetto), take, finish};
