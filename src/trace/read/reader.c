/* A reader's life, from its options to its summary. */
#include "trace/read/reader.h"

#include "base/memory.h"
#include "format/container.h"
#include "trace/read/numbered.h"
#include "trace/read/worker_decoder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Compiling a fragment costs about as much as interpreting it this often. */
enum { HOT_USES = 48 };

/* It holds until a record says otherwise. Version 1 had no such record, and knew one machine. */
static const struct record_machine version_1_machine = {
    .elf_machine = 62, .page_size = 4096, .stack_pointer = 4};

bool reader_options(const struct memtick_options *given, struct memtick_options *options,
                    struct error *error) {
    *options = (struct memtick_options){0};
    if (given) {
        if (given->size < sizeof given->size)
            return fail(error, "memtick_options.size is not set; set it to the structure's size");
        for (size_t i = sizeof *options; i < given->size; i++)
            if (((const char *)given)[i])
                return fail(error, "an option is newer than this libmemtick; upgrade the library");
        memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    }
    options->size = sizeof *options;
    options->to_tsc = options->to_tsc ? options->to_tsc : UINT64_MAX;
    options->share_count = options->share_count ? options->share_count : 1;
    if (options->detail > MEMTICK_DETAIL_RECORDS || options->share >= options->share_count ||
        options->flags >= 2 * MEMTICK_WITH_ALLOCATIONS)
        return fail(error, "memtick_options.detail, .share or .flags is out of range");
    return !options->to_address || options->from_address < options->to_address ||
           fail(error, "memtick_options.from_address is not below .to_address");
}

struct memtick_reader *reader_create(struct source *source, const struct memtick_options *options) {
    struct memtick_reader *reader = allocate(1, sizeof *reader);
    reader->source = source;
    reader->options = *options;
    pthread_mutex_init(&reader->binding_lock, NULL);
    reader->summary.wait_status = -1;
    reader->summary.format_version = TRACE_VERSION;
    reader_take_record(reader, &(struct record){RECORD_MACHINE, .machine = version_1_machine});
    reader->code.hot_uses = options->flags & MEMTICK_INTERPRET_ONLY ? 0 : HOT_USES;
    return reader;
}

void memtick_close(struct memtick_reader *reader) {
    if (!reader)
        return;
    if (reader->source->stop)
        reader->source->stop(reader->source);
    for (size_t i = 0; i < arrlenu(reader->lanes); i++)
        if (reader->lanes[i])
            lane_free(reader, reader->lanes[i]);
    reader->source->close(reader->source);
    if (reader->observer)
        (void)ATTEMPT(reader->observer->close(reader->observer));
    for (size_t i = 0; i < arrlenu(reader->spaces); i++)
        if (reader->spaces[i])
            space_drop(reader->spaces[i]);
    for (size_t i = 0; i < reader->records.count; i++)
        free(reader->records.items[i].subject);
    for (size_t i = 0; i < reader->warning_count; i++)
        free(reader->warnings[i]);
    arrfree(reader->lanes);
    arrfree(reader->spaces);
    free(reader->records.items);
    free(reader->ready.items);
    free(reader->record_read);
    code_free(&reader->code);
    free(reader);
}

bool reader_fetch(struct memtick_reader *reader) {
    if (reader->is_exhausted)
        return false;
    if (!reader->source->fetch(reader->source, reader)) {
        reader->is_exhausted = true;
        reader->horizon = UINT64_MAX;
    }
    return !reader->is_exhausted;
}

bool memtick_fetch(struct memtick_reader *reader) {
    return GUARDED(reader, reader_fetch(reader));
}

bool reader_is_broken(const struct memtick_reader *reader) {
    return reader->is_broken;
}

void reader_break(struct memtick_reader *reader) {
    reader_fail(reader, OUT_OF_MEMORY);
    reader->is_broken = reader->is_exhausted = true;
    reader->horizon = UINT64_MAX;
}

bool reader_is_done(const struct memtick_reader *reader) {
    return reader->is_exhausted && !reader->records.count && !reader->ready.count;
}

bool reader_has_news(struct memtick_reader *reader) {
    return !reader->is_exhausted && (!reader->source->has_news || reader->source->has_news(reader->source));
}

bool reader_is_live(const struct memtick_reader *reader) {
    return reader->source->has_news;
}

void reader_listen(struct memtick_reader *reader, piece_listener *listener, void *context) {
    reader->listener = listener;
    reader->listener_context = context;
}

uint64_t memtick_horizon(const struct memtick_reader *reader) {
    return reader->horizon;
}

void reader_fail(struct memtick_reader *reader, const char *reason) {
    fail(&reader->failure, "%s", reason);
    reader->summary.failure = reader->failure.text;
}

void reader_warn(struct memtick_reader *reader, const char *warning) {
    fail(&reader->source_warning, "%s", warning);
}

void reader_note_whole(struct memtick_reader *reader) {
    reader->is_whole = true;
}

void reader_set_observer(struct memtick_reader *reader, struct observer *observer) {
    reader->observer = observer;
}

struct observer *reader_observer(const struct memtick_reader *reader) {
    return reader->observer;
}

struct memtick_summary *reader_summary(struct memtick_reader *reader) {
    return &reader->summary;
}

const struct memtick_summary *memtick_summary(struct memtick_reader *reader) {
    struct memtick_summary *summary = &reader->summary;
    summary->complete = reader->is_whole && reader->saw_run_end && !summary->damaged_chunks &&
                        !summary->lost_logs && !summary->failure;
    return summary;
}

static void add_warning(struct memtick_reader *reader, char *text) {
    reader->warnings[reader->warning_count++] = text;
}

#define WARN(reader, ...) add_warning(reader, format_text(__VA_ARGS__))

static void gather_warnings(struct memtick_reader *reader) {
    const struct memtick_summary *summary = &reader->summary;
    if (reader->is_exhausted && !summary->failure && !(reader->is_whole && reader->saw_run_end))
        WARN(reader, "the trace was cut short, and reads only up to the cut");
    if (summary->damaged_chunks)
        WARN(reader, "damaged parts of the file were left out (%" PRIu64 "); copy or record it again",
             summary->damaged_chunks);
    if (summary->lost_logs)
        WARN(reader, "pieces of log did not decode in full (%" PRIu64 "), so accesses are missing%s",
             summary->lost_logs,
             summary->damaged_chunks ? "" : "; the program may have written over memtick's memory");
    if (*reader->source_warning.text)
        WARN(reader, "%s", reader->source_warning.text);
    if (summary->capped)
        WARN(reader, "logging stopped at the size limit, so the end of the run is missing");
    if (summary->tail_only)
        WARN(reader, "only the newest logs were kept, so the start of the run is missing");
    if (reader->gap_count)
        WARN(reader,
             "the trace has gaps (%" PRIu64 "), where something ran untraced; `memtick info` names them",
             reader->gap_count);
    if (summary->flags & MEMTICK_RUN_IMPORTED && (summary->clamped_stamps || summary->late_batches))
        WARN(reader,
             "some lines have earlier times than those before them, and were read in the file's order");
    if (summary->flags & MEMTICK_RUN_IMPORTED)
        return;
    if (summary->clamped_stamps)
        WARN(
            reader,
            "the clock stepped back (stamps held: %" PRIu64 ", by up to %" PRIu64
            " ticks), so the order between threads may be wrong there; if processors' clocks differ, pin the "
            "program to one with taskset",
            summary->clamped_stamps, summary->worst_step);
    if (summary->late_batches)
        WARN(reader, "parts of the log arrived late (%" PRIu64 "), and follow later ones of other threads",
             summary->late_batches);
}

static const char *find_warning(struct memtick_reader *reader, size_t index) {
    if (index == 0) {
        while (reader->warning_count)
            free(reader->warnings[--reader->warning_count]);
        gather_warnings(reader);
    }
    if (index < reader->warning_count)
        return reader->warnings[index];
    return reader->observer ? reader->observer->warning(reader->observer, index - reader->warning_count)
                            : NULL;
}

const char *memtick_warning(struct memtick_reader *reader, size_t index) {
    return GUARDED(reader, find_warning(reader, index));
}
