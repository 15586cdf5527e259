/* Groups what the supervisor sends into chunks: a large piece by itself, all else in bundles. */
#include "trace/write/writer.h"

#include "base/memory.h"
#include "base/threads.h"
#include "format/bundle.h"
#include "trace/write/compressors.h"
#include "trace/write/fresh_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUNDLE_TARGET = 96 << 10,
    BUNDLE_CAPACITY = 120 << 10, /* below the size at which malloc maps fresh pages */
    BUNDLE_AGE_LIMIT_MS = 100,   /* bounds what is lost if memtick is killed */
    WATERMARK_INTERVAL_US = 20000,
};

struct trace_writer {
    struct sink sink;
    char *path;
    struct fresh_file fresh;
    struct chunk_file file;
    struct compressors *pool;
    bool has_limit; /* then each bundle has one kind of content, so that it can be left out */
    struct buffer bundle;
    struct raw_chunk pending; /* describes the bundle */
    size_t bundled_log_bytes;
    uint64_t bundle_started_ms;
    uint64_t watermark, log_bytes;
};

static void send_bundle(struct trace_writer *writer) {
    if (!writer->bundle.size)
        return;
    struct raw_chunk *chunk = &writer->pending;
    chunk->header.kind = CHUNK_BUNDLE;
    chunk->header.size = writer->bundle.size;
    chunk->header.watermark = writer->watermark;
    chunk->bytes = chunk->owner = writer->bundle.bytes;
    chunk->release = free;
    chunk->is_mostly_log = writer->bundled_log_bytes > writer->bundle.size / 2;
    writer->bundled_log_bytes = 0;
    compressors_add(writer->pool, chunk);
    writer->bundle = (struct buffer){0};
    *chunk = (struct raw_chunk){0};
}

static void prepare_bundle(struct trace_writer *writer, enum chunk_content content) {
    if (writer->bundle.size >= BUNDLE_TARGET || (writer->has_limit && content != writer->pending.content))
        send_bundle(writer);
    if (!writer->bundle.bytes) {
        buffer_reserve(&writer->bundle, BUNDLE_CAPACITY);
        writer->bundle_started_ms = monotonic_ms();
    }
    writer->pending.content = content;
    if (content != CONTENT_LOGS)
        writer->pending.header.flags |= CHUNK_HAS_RECORDS;
}

static void take_record(struct sink *sink, const struct record *record) {
    struct trace_writer *writer = (struct trace_writer *)sink;
    if (record->kind == RECORD_WATERMARK) {
        writer->watermark = record->tsc;
        if (monotonic_ms() - writer->bundle_started_ms >= BUNDLE_AGE_LIMIT_MS)
            send_bundle(writer);
        compressors_prod(writer->pool);
        return;
    }
    bool is_code = record->kind == RECORD_UNIT || record->kind == RECORD_BINDING;
    enum sink_state state = compressors_state(writer->pool);
    if (state == SINK_FAILED || (state == SINK_FULL && is_code))
        return;
    prepare_bundle(writer, is_code ? CONTENT_CODE : CONTENT_RECORDS);
    bundle_add_record(&writer->bundle, record);
}

static void bundle_piece(struct trace_writer *writer, const struct piece *piece) {
    prepare_bundle(writer, CONTENT_LOGS);
    struct chunk_header *header = &writer->pending.header;
    if (!header->last_tsc || piece->first_tsc < header->first_tsc)
        header->first_tsc = piece->first_tsc;
    if (piece->last_tsc > header->last_tsc)
        header->last_tsc = piece->last_tsc;
    writer->bundled_log_bytes += piece->size;
    bundle_add_piece(&writer->bundle, piece);
    piece->release(piece->owner);
}

static void send_piece(struct trace_writer *writer, const struct piece *piece) {
    send_bundle(writer);
    struct raw_chunk chunk = {
        .header = {.kind = CHUNK_LOG,
                   .size = (uint32_t)piece->size,
                   .thread = piece->thread,
                   .first_tsc = piece->first_tsc,
                   .last_tsc = piece->last_tsc,
                   .watermark = writer->watermark},
        .content = CONTENT_LOGS,
        .is_mostly_log = true,
        .busy_core = piece->busy_core,
        .bytes = piece->bytes,
        .release = piece->release,
        .owner = piece->owner,
    };
    compressors_add(writer->pool, &chunk);
}

static enum sink_state take_piece(struct sink *sink, const struct piece *piece) {
    struct trace_writer *writer = (struct trace_writer *)sink;
    enum sink_state state = compressors_state(writer->pool);
    if (state != SINK_OPEN || !piece->size) {
        piece->release(piece->owner);
        return state;
    }
    writer->log_bytes += piece->size;
    if (piece->size <= SMALL_PIECE_LIMIT && !compressors_are_behind(writer->pool))
        bundle_piece(writer, piece);
    else
        send_piece(writer, piece);
    return SINK_OPEN;
}

static void free_writer(struct trace_writer *writer) {
    fresh_file_wait(&writer->fresh);
    free(writer->path);
    free(writer);
}

struct trace_writer *trace_writer_open(const char *path, const struct trace_writer_options *options,
                                       struct error *error) {
    struct trace_writer *writer = allocate(1, sizeof *writer);
    int fd = fresh_file_open(&writer->fresh, path);
    if (fd < 0) {
        fail(error, "cannot write %s: %s; choose another place with -o", path,
             errno == EBUSY ? "another memtick is writing it" : strerror(errno));
        free_writer(writer);
        return NULL;
    }
    writer->sink = (struct sink){take_record, take_piece, WATERMARK_INTERVAL_US};
    writer->path = format_text("%s", path);
    writer->file.fd = fd;
    if (options)
        writer->file.options = *options;
    writer->has_limit = writer->file.options.size_limit || writer->file.options.keep_last;
    writer->pool = compressors_start(&writer->file);
    if (writer->pool)
        return writer;
    fail(error, "cannot start a thread to write %s: %s; raise `ulimit -u`", path, strerror(errno));
    close(fd);
    free_writer(writer);
    return NULL;
}

struct sink *trace_writer_sink(struct trace_writer *writer) {
    return &writer->sink;
}

static const char *remedy(int failure) {
    switch (failure) {
    case EFBIG:
        return "raise `ulimit -f`, or record less";
    case ENOSPC:
    case EDQUOT:
        return "free some space, or record less";
    default:
        return "choose another place with -o";
    }
}

bool trace_writer_close(struct trace_writer *writer, struct trace_writer_totals *totals,
                        struct error *error) {
    send_bundle(writer);
    compressors_finish(writer->pool);
    const struct chunk_file *file = &writer->file;
    if (totals)
        *totals =
            (struct trace_writer_totals){file->offset, writer->log_bytes, file->flags & CHUNK_AFTER_CAP};
    int failure = file->failure;
    if (failure)
        fail(error, "cannot write %s: %s (%s), so the trace ends early; %s", writer->path, strerror(failure),
             strerrorname_np(failure), remedy(failure));
    free_writer(writer);
    return !failure;
}
