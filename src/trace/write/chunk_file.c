#include "trace/write/chunk_file.h"

#include "base/memory.h"

#include <errno.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WRITE_SIZE = 256 << 10, /* aligned writes of this size get large pages, at half the cost per byte */
    SPAN_CHUNK_LIMIT = 256,
    HELD_RECORD_LIMIT = 64 << 20,
    CLOSING_RESERVE = 4096, /* of a size limit, for the records that follow the last log */
};

void chunk_file_flush(struct chunk_file *file) {
    for (size_t done = 0; done < file->buffered && !file->failure;) {
        ssize_t written = write(file->fd, file->buffer + done, file->buffered - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            file->failure = written ? errno : ENOSPC;
    }
    file->buffered = 0;
}

static void write_all(struct chunk_file *file, const void *bytes, size_t size) {
    if (!file->buffer)
        file->buffer = reallocate(NULL, WRITE_SIZE, 1);
    for (size_t done = 0; done < size;) {
        size_t room = WRITE_SIZE - file->offset % WRITE_SIZE, part = size - done < room ? size - done : room;
        memcpy(file->buffer + file->buffered, (const uint8_t *)bytes + done, part);
        file->buffered += part;
        file->offset += part;
        done += part;
        if (part == room)
            chunk_file_flush(file);
    }
}

static int longest_first(const void *one, const void *other) {
    return (int)((const struct index_span *)other)->chunk_count -
           (int)((const struct index_span *)one)->chunk_count;
}

static int in_file_order(const void *one, const void *other) {
    uint64_t a = ((const struct index_span *)one)->start, b = ((const struct index_span *)other)->start;
    return (a > b) - (a < b);
}

/* A full index gives up its shorter half: those chunks can still be passed over one by one. */
static void end_span(struct chunk_file *file) {
    if (file->span.chunk_count > 1)
        arrput(file->spans, file->span);
    file->span = (struct index_span){0};
    if (arrlen(file->spans) == INDEX_SPAN_LIMIT) {
        qsort(file->spans, INDEX_SPAN_LIMIT, sizeof *file->spans, longest_first);
        qsort(file->spans, INDEX_SPAN_LIMIT / 2, sizeof *file->spans, in_file_order);
        arrsetlen(file->spans, INDEX_SPAN_LIMIT / 2);
    }
}

static void index_chunk(struct chunk_file *file, const struct chunk_header *header) {
    struct index_span *span = &file->span;
    if (header->flags & CHUNK_HAS_RECORDS || span->chunk_count == SPAN_CHUNK_LIMIT)
        end_span(file);
    if (header->flags & CHUNK_HAS_RECORDS)
        return;
    if (span->chunk_count++ == 0) {
        span->start = file->offset;
        span->first_sequence = header->sequence;
        span->first_tsc = header->first_tsc;
    }
    span->end = file->offset + sizeof *header + header->stored_size;
    span->first_tsc = header->first_tsc < span->first_tsc ? header->first_tsc : span->first_tsc;
    span->last_tsc = header->last_tsc > span->last_tsc ? header->last_tsc : span->last_tsc;
    span->watermark = header->watermark;
}

static void begin_file(struct chunk_file *file) {
    if (file->offset == 0)
        write_all(file, &(struct file_header){TRACE_MAGIC, TRACE_VERSION}, sizeof(struct file_header));
}

static size_t stored_size(const struct chunk *chunk) {
    return sizeof chunk->header + chunk->header.stored_size;
}

static bool is_past_cap(struct chunk_file *file, const struct chunk *chunk) {
    if (!file->options.size_limit || chunk->content == CONTENT_RECORDS)
        return false;
    uint64_t closing = CLOSING_RESERVE + arrlenu(file->spans) * sizeof *file->spans;
    if (file->offset + stored_size(chunk) + closing > file->options.size_limit)
        file->flags |= CHUNK_AFTER_CAP;
    return file->flags & CHUNK_AFTER_CAP;
}

static void write_chunk(struct chunk_file *file, struct chunk *chunk) {
    begin_file(file);
    if (!is_past_cap(file, chunk)) {
        chunk->header.sequence = file->sequence++;
        chunk->header.flags |= file->flags;
        chunk_header_seal(&chunk->header);
        if (chunk->header.kind != CHUNK_END)
            index_chunk(file, &chunk->header);
        write_all(file, &chunk->header, stored_size(chunk));
    }
    free(chunk);
}

static uint64_t *held_bytes(struct chunk_file *file, const struct chunk *chunk) {
    return chunk->content == CONTENT_LOGS ? &file->held_log_bytes : &file->held_record_bytes;
}

static bool must_let_go(const struct chunk_file *file) {
    return file->oldest &&
           (file->oldest->content != CONTENT_LOGS || file->held_log_bytes > file->options.keep_last ||
            file->held_record_bytes > HELD_RECORD_LIMIT);
}

static struct chunk *take_oldest(struct chunk_file *file) {
    struct chunk *chunk = file->oldest;
    file->oldest = chunk->next;
    *held_bytes(file, chunk) -= stored_size(chunk);
    return chunk;
}

/* Records that grow too old are written, because the logs that are kept may need them. */
static void hold_chunk(struct chunk_file *file, struct chunk *chunk) {
    *(file->oldest ? &file->newest->next : &file->oldest) = chunk;
    file->newest = chunk;
    *held_bytes(file, chunk) += stored_size(chunk);
    while (must_let_go(file)) {
        struct chunk *oldest = take_oldest(file);
        if (oldest->content == CONTENT_LOGS) {
            file->flags |= CHUNK_AFTER_DROP;
            free(oldest);
        } else {
            write_chunk(file, oldest);
        }
    }
}

void chunk_file_add(struct chunk_file *file, struct chunk *chunk) {
    chunk->next = NULL;
    if (file->options.keep_last)
        hold_chunk(file, chunk);
    else
        write_chunk(file, chunk);
}

void chunk_file_finish(struct chunk_file *file) {
    while (file->oldest)
        write_chunk(file, take_oldest(file));
    begin_file(file);
    end_span(file);
    size_t index_size = arrlenu(file->spans) * sizeof *file->spans;
    uint32_t size = (uint32_t)(index_size + sizeof file->offset);
    struct chunk *end = allocate(1, sizeof *end + size);
    if (index_size)
        memcpy(end->payload, file->spans, index_size);
    memcpy(end->payload + index_size, &file->offset, sizeof file->offset);
    end->content = CONTENT_RECORDS;
    end->header = (struct chunk_header){.kind = CHUNK_END, .stored_size = size, .size = size};
    end->header.payload_checksum = trace_checksum(end->payload, size);
    write_chunk(file, end);
    chunk_file_flush(file);
    free(file->buffer);
    arrfree(file->spans);
    if (close(file->fd) != 0 && !file->failure)
        file->failure = errno;
}

enum sink_state chunk_file_state(const struct chunk_file *file) {
    if (file->failure)
        return SINK_FAILED;
    return file->flags & CHUNK_AFTER_CAP ? SINK_FULL : SINK_OPEN;
}
