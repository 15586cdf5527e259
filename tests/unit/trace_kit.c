#include "trace_kit.h"

#include "trace/read/file_source.h"
#include "trace/read/live.h"
#include "trace/read/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Atomic int pieces_held;
static int scratch = -1;

static void insist(bool holds) {
    if (!holds)
        abort();
}

void send_start(struct sink *sink, struct blob unit, uint32_t threads) {
    SEND(sink, RECORD_RUN, 1, .run = {0, "demo\0-x", sizeof "demo\0-x"});
    SEND(sink, RECORD_CLOCK, 1, .clock = {1000, 5000});
    SEND(sink, RECORD_SPACE_START, 2, .space = {.space = 1, .pid = 101, .program = "/bin/demo"});
    for (uint32_t i = 1; i <= threads; i++)
        SEND(sink, RECORD_THREAD_START, 3, .thread = {.thread = i, .space = 1, .pid = 101, .tid = 100 + i});
    SEND(sink, RECORD_UNIT, 0, .unit = {0, unit.bytes, unit.size});
    SEND(sink, RECORD_BINDING, 0, .binding = {.space = 1, .bias = UNIT_BIAS});
}

void send_end(struct sink *sink, uint32_t threads, uint64_t tsc) {
    for (uint32_t i = 1; i <= threads; i++)
        SEND(sink, RECORD_THREAD_END, tsc, .thread = {.thread = i});
    SEND(sink, RECORD_SPACE_END, tsc, .space = {.space = 1});
    SEND(sink, RECORD_PROCESS_END, tsc, .process_end = {101, 0});
    SEND(sink, RECORD_CLOCK, tsc, .clock = {1000 + (tsc - 1) / 2, 0});
    SEND(sink, RECORD_RUN_END, tsc, .run_end = {7});
}

static void release(void *bytes) {
    free(bytes);
    pieces_held--;
}

enum sink_state send_piece(struct sink *sink, uint32_t thread, uint64_t first_tsc, uint64_t last_tsc,
                           struct blob log) {
    uint8_t *copy = memcpy(malloc(log.size), log.bytes, log.size);
    pieces_held++;
    return sink->piece(sink, &(struct piece){thread, first_tsc, last_tsc, copy, log.size, release, copy});
}

const char *scratch_path(void) {
    static char path[64];
    if (scratch < 0)
        scratch = memfd_create("trace", 0);
    insist(ftruncate(scratch, 0) == 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", scratch);
    return path;
}

struct trace_writer *open_scratch(const struct trace_writer_options *options) {
    struct error error;
    struct trace_writer *writer = trace_writer_open(scratch_path(), options, &error);
    insist(writer);
    return writer;
}

void close_scratch(struct trace_writer *writer) {
    struct error error;
    insist(trace_writer_close(writer, NULL, &error) && pieces_held == 0);
}

struct blob scratch_contents(void) {
    size_t size = (size_t)lseek(scratch, 0, SEEK_END);
    uint8_t *bytes = malloc(size);
    insist(pread(scratch, bytes, size, 0) == (ssize_t)size);
    return (struct blob){bytes, size};
}

void set_scratch(struct blob contents) {
    scratch_path();
    insist(pwrite(scratch, contents.bytes, contents.size, 0) == (ssize_t)contents.size);
}

struct memtick_reader *read_scratch(struct memtick_options options) {
    struct error error;
    options.size = sizeof options;
    return trace_file_open(dup(scratch), "scratch", &options, &error);
}

void compile_after(struct memtick_reader *reader, uint32_t hot_uses) {
    reader->code.hot_uses = hot_uses;
}

bool has_compiled_for_plugin(const struct memtick_reader *reader) {
    return reader->code.compilers[BACKEND_PLUGIN];
}

static void mix(struct digest *digest, uint64_t value) {
    digest->hash = (digest->hash ^ value ^ digest->hash >> 29) * 0x9e3779b97f4a7c15;
}

struct digest digest_piece(struct blob unit, struct blob log, uint32_t hot_uses) {
    struct error error;
    struct live *live;
    struct memtick_options options = {.size = sizeof options, .detail = MEMTICK_DETAIL_BATCHES};
    struct memtick_reader *reader = live_open(&options, (struct live_hooks){0}, &live, &error);
    compile_after(reader, hot_uses);
    send_start(live_sink(live), unit, 1);
    SEND(live_sink(live), RECORD_BINDING, 0,
         .binding = {.space = 1, .first_entry = FAR_ENTRY, .bias = FAR_BIAS});
    send_piece(live_sink(live), 1, 100, 1000000, log);
    live_end(live, 0, NULL);
    struct digest digest = {0};
    for (const struct memtick_item *item; (item = memtick_next(reader));) {
        const struct memtick_batch *batch = item->batch;
        for (size_t i = 0; batch && i < batch->step_count; i++, digest.steps++)
            mix(&digest, batch->steps[i].path->number + batch->steps[i].bias);
        for (size_t i = 0; batch && i < batch->address_count; i++)
            mix(&digest, batch->addresses[i]);
        mix(&digest, batch ? batch->instruction_count << 32 ^ batch->end_tsc : 0);
    }
    digest.lost_logs = memtick_summary(reader)->lost_logs;
    digest.used_compiler = reader->code.compilers[BACKEND_BATCH];
    memtick_close(reader);
    return digest;
}

void read_in_order(struct memtick_reader *reader) {
    uint64_t now = 0;
    const struct memtick_item *item;
    for (int items = 0; reader && items < 2000 && (item = memtick_next(reader)); items++) {
        size_t count = item->access_count ? item->access_count : 1;
        for (size_t i = 0; i < count; i++) {
            uint64_t tsc = item->record  ? item->record->tsc
                           : item->event ? item->event->tsc
                                         : item->accesses[i].tsc;
            insist(tsc >= now);
            now = tsc;
        }
    }
    if (reader)
        memtick_warning(reader, 0);
    memtick_close(reader);
}

static void spell_access(FILE *out, const struct memtick_item *item, const struct memtick_access *access,
                         unsigned spelling) {
    fputc(' ', out);
    if (spelling & SPELL_THREADS)
        fprintf(out, "%u/", item->thread->number);
    fprintf(out, "%c%u:%" PRIx64 "%s%s", "?rwi"[access->kind], access -> size, access -> address,
            access -> flags &MEMTICK_ATOMIC ? "*" : "", access->flags &MEMTICK_TAKEN ? "!" : "");
    if (spelling & SPELL_PCS)
        fprintf(out, "(%" PRIx64 ")", access->pc);
    if (spelling & SPELL_TIMES)
        fprintf(out, "%c%" PRIu64, access->flags & MEMTICK_INTERPOLATED ? '~' : '@', access->tsc);
}

const char *spell(struct memtick_reader *reader, unsigned spelling) {
    static char *text;
    size_t size;
    free(text);
    FILE *out = open_memstream(&text, &size);
    for (const struct memtick_item *item; (item = memtick_next(reader));) {
        for (size_t i = 0; i < item->access_count; i++)
            spell_access(out, item, &item->accesses[i], spelling);
        if (item->event)
            fprintf(out, " e%u:%" PRIx64 "@%" PRIu64, item->event->kind, item->event->values[0],
                    item->event->tsc);
        if (item->record && spelling & SPELL_RECORDS)
            fprintf(out, " R%u", item->record->kind);
    }
    fclose(out);
    return text + (size > 0);
}
