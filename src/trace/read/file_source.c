#include "trace/read/file_source.h"

#include "base/memory.h"
#include "format/bundle.h"
#include "format/log.h"
#include "trace/read/source.h"
#include "trace/read/unpacker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEARCH_WINDOW = 64 << 10 };

struct file_source {
    struct source source;
    int fd;
    uint64_t size, offset;
    uint32_t version;
    uint32_t sequence; /* of the next chunk */
    struct unpacker unpacker;
    struct buffer bundle;
    struct piece_buffer *spare;
    struct index_span *spans;
    size_t span_count, next_span;
};

struct piece_buffer {
    struct file_source *file;
    uint8_t bytes[LOG_PIECE_LIMIT];
};

static bool read_at(const struct file_source *file, void *bytes, size_t size, uint64_t offset) {
    return offset <= file->size &&
           TEMP_FAILURE_RETRY(pread(file->fd, bytes, size, (off_t)offset)) == (ssize_t)size;
}

static bool read_header(const struct file_source *file, uint64_t offset, struct chunk_header *header) {
    return read_at(file, header, sizeof *header, offset) && chunk_header_is_sound(header);
}

static bool unpack(const struct file_source *file, struct unpacker *unpacker, uint64_t offset,
                   const struct chunk_header *header, uint8_t *payload) {
    return read_at(file, unpacker_place(unpacker, header, payload), header->stored_size,
                   offset + sizeof *header) &&
           unpacker_finish(unpacker, header, payload);
}

static bool read_payload(struct file_source *file, uint64_t offset, const struct chunk_header *header,
                         uint8_t *payload) {
    return unpack(file, &file->unpacker, offset, header, payload);
}

static bool load_into(const struct source *source, const struct queued_piece *queued,
                      struct unpacker *unpacker, uint8_t *bytes) {
    const struct file_source *file = (const struct file_source *)source;
    struct chunk_header header;
    return read_header(file, queued->offset, &header) && header.size == queued->piece.size &&
           unpack(file, unpacker, queued->offset, &header, bytes);
}

static void recycle(void *owner) {
    struct piece_buffer *buffer = owner;
    free(buffer->file->spare);
    buffer->file->spare = buffer;
}

static bool load(struct source *source, struct queued_piece *queued) {
    struct file_source *file = (struct file_source *)source;
    struct piece_buffer *buffer = file->spare ? file->spare : reallocate(NULL, 1, sizeof *buffer);
    file->spare = NULL;
    buffer->file = file;
    queued->piece.bytes = buffer->bytes;
    queued->piece.release = recycle;
    queued->piece.owner = buffer;
    return load_into(source, queued, &file->unpacker, buffer->bytes);
}

static void take_log(struct file_source *file, struct memtick_reader *reader,
                     const struct chunk_header *header) {
    struct queued_piece *queued = queued_piece_holding(&(struct piece){.thread = header->thread,
                                                                       .first_tsc = header->first_tsc,
                                                                       .last_tsc = header->last_tsc,
                                                                       .size = header->size});
    queued->offset = file->offset;
    reader_take_piece(reader, queued);
}

static bool take_bundle(struct file_source *file, struct memtick_reader *reader,
                        const struct chunk_header *header) {
    if (!(header->flags & CHUNK_HAS_RECORDS) &&
        !reader_wants_times(reader, header->first_tsc, header->last_tsc))
        return true;
    if (!read_payload(file, file->offset, header, buffer_reserve(&file->bundle, header->size)))
        return false;
    struct scanner in = scanner_over(file->bundle.bytes, header->size);
    for (;;) {
        struct record record;
        struct piece piece;
        enum bundle_entry entry = bundle_next(&in, &record, &piece);
        if (entry == BUNDLE_RECORD)
            reader_take_record(reader, &record);
        else if (entry == BUNDLE_PIECE)
            reader_take_piece(reader, queued_piece_copying(&piece));
        else
            return entry == BUNDLE_END;
    }
}

static bool take_chunk(struct file_source *file, struct memtick_reader *reader,
                       const struct chunk_header *header) {
    switch (header->kind) {
    case CHUNK_LOG:
        take_log(file, reader, header);
        return true;
    case CHUNK_BUNDLE:
        return take_bundle(file, reader, header);
    case CHUNK_END:
        reader_note_whole(reader);
        return read_payload(file, file->offset, header, buffer_reserve(&file->bundle, header->size)) &&
               file->offset + sizeof *header + header->stored_size == file->size;
    default:
        return true; /* a later version's extra */
    }
}

/* Moves to the next thing that looks like a chunk. */
static bool search_for_chunk(struct file_source *file, struct chunk_header *header) {
    uint8_t *window = buffer_reserve(&file->bundle, SEARCH_WINDOW);
    while (file->size - file->offset >= sizeof *header) {
        size_t size = file->size - file->offset < SEARCH_WINDOW ? file->size - file->offset : SEARCH_WINDOW;
        size_t starts = size - sizeof *header + 1;
        bool is_readable = read_at(file, window, size, file->offset);
        for (size_t at = 0; is_readable && at < starts; at++) {
            if (window[at] == (uint8_t)CHUNK_MAGIC[0] &&
                chunk_header_is_sound(memcpy(header, window + at, sizeof *header)) &&
                header->sequence >= file->sequence) {
                file->offset += at;
                return true;
            }
        }
        file->offset += starts;
    }
    return false;
}

static void pass_unwanted_spans(struct file_source *file, struct memtick_reader *reader) {
    for (; file->next_span < file->span_count; file->next_span++) {
        const struct index_span *span = &file->spans[file->next_span];
        if (span->start > file->offset)
            return;
        if (span->start == file->offset && span->end > span->start && span->end <= file->size &&
            !reader_wants_times(reader, span->first_tsc, span->last_tsc)) {
            file->offset = span->end;
            file->sequence = span->first_sequence + span->chunk_count;
            reader_take_watermark(reader, span->watermark);
        }
    }
}

static bool find_chunk(struct file_source *file, struct memtick_summary *summary,
                       struct chunk_header *header) {
    if (file->size - file->offset < sizeof *header)
        return false;
    bool is_in_place = read_header(file, file->offset, header) && header->sequence >= file->sequence;
    summary->damaged_chunks += !is_in_place || header->sequence != file->sequence;
    return (is_in_place || search_for_chunk(file, header)) &&
           sizeof *header + header->stored_size <= file->size - file->offset;
}

static bool fetch(struct source *source, struct memtick_reader *reader) {
    struct file_source *file = (struct file_source *)source;
    struct memtick_summary *summary = reader_summary(reader);
    struct chunk_header header;
    pass_unwanted_spans(file, reader);
    if (!find_chunk(file, summary, &header))
        return false;
    summary->damaged_chunks += !take_chunk(file, reader, &header);
    summary->capped |= (header.flags & CHUNK_AFTER_CAP) != 0;
    summary->tail_only |= (header.flags & CHUNK_AFTER_DROP) != 0;
    summary->bytes_read = file->offset += sizeof header + header.stored_size;
    file->sequence = header.sequence + 1;
    reader_take_watermark(reader, header.watermark);
    return header.kind != CHUNK_END;
}

/* Without a sound index, seeking is only slower. */
static void read_index(struct file_source *file) {
    uint64_t offset;
    struct chunk_header header;
    if (!read_at(file, &offset, sizeof offset, file->size - sizeof offset) ||
        !read_header(file, offset, &header) || header.kind != CHUNK_END)
        return;
    file->spans = allocate(1, header.size);
    if (read_payload(file, offset, &header, (uint8_t *)file->spans))
        file->span_count = header.size / sizeof *file->spans;
}

static void close_file(struct source *source) {
    struct file_source *file = (struct file_source *)source;
    close(file->fd);
    unpacker_free(&file->unpacker);
    free(file->bundle.bytes);
    free(file->spare);
    free(file->spans);
    free(file);
}

bool looks_like_trace(const void *bytes, size_t size) {
    size_t name_size = sizeof "\x89MEMTICK" - 1;
    return size > 0 && memcmp(bytes, TRACE_MAGIC, size < name_size ? size : name_size) == 0;
}

static bool check_start(struct file_source *file, const char *name, struct error *error) {
    struct stat status;
    struct file_header header = {0};
    if (fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(error, "%s is not a regular file; save the trace to one first", name);
    file->size = (uint64_t)status.st_size;
    file->offset = sizeof header;
    bool has_header = read_at(file, &header, sizeof header, 0);
    if (!looks_like_trace(&header, file->size))
        return fail(error, "%s is not a memtick trace; `memtick record` makes one", name);
    if (!has_header)
        return fail(error, "%s was cut short before its first chunk; record it again", name);
    if (memcmp(header.magic, TRACE_MAGIC, sizeof header.magic) != 0)
        return fail(error, "%s has a damaged header, as if copied as text; copy it again as binary", name);
    file->version = header.version;
    if (!header.version || header.version > TRACE_VERSION)
        return fail(error, "%s has format version %u, and this memtick reads up to %d; upgrade memtick", name,
                    header.version, TRACE_VERSION);
    return true;
}

struct memtick_reader *trace_file_open(int fd, const char *name, const struct memtick_options *options,
                                       struct error *error) {
    struct file_source *file = allocate(1, sizeof *file);
    file->source = (struct source){.fetch = fetch, .load = load, .load_into = load_into, .close = close_file};
    file->fd = fd;
    struct memtick_options filled;
    if (!reader_options(options, &filled, error) || !check_start(file, name, error)) {
        close_file(&file->source);
        return NULL;
    }
    read_index(file);
    struct memtick_reader *reader = reader_create(&file->source, &filled);
    reader_summary(reader)->bytes_in_all = file->size;
    reader_summary(reader)->format_version = file->version;
    return reader;
}
