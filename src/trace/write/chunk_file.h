/* The last stage of writing: numbers finished chunks, applies the size limits, and keeps the index. */
#pragma once

#include "format/container.h"
#include "trace/write/writer.h"

/* What a limit may leave out. */
enum chunk_content {
    CONTENT_LOGS,
    CONTENT_CODE, /* units and bindings, which are useless without later logs */
    CONTENT_RECORDS,
};

struct chunk {
    struct chunk *next;
    enum chunk_content content;
    struct chunk_header header;
    uint8_t payload[];
};

struct chunk_file {
    int fd;
    struct trace_writer_options options;
    int failure; /* an errno */
    uint64_t offset;
    uint8_t *buffer;
    size_t buffered; /* the bytes before the offset that have yet to be written */
    uint32_t sequence;
    uint16_t flags;
    struct chunk *oldest, *newest; /* held back for `keep_last` */
    uint64_t held_log_bytes, held_record_bytes;
    struct index_span *spans, span; /* stb array; the one that is growing */
};

/* Takes the chunk over. The caller must block SIGXFSZ and SIGPIPE, in all three. */
void chunk_file_add(struct chunk_file *file, struct chunk *chunk);
void chunk_file_flush(struct chunk_file *file);
void chunk_file_finish(struct chunk_file *file);

enum sink_state chunk_file_state(const struct chunk_file *file);
