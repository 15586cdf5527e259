/* The container of a trace file. docs/trace-format.md specifies it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRACE_MAGIC "\x89MEMTICK\r\n\x1a\n"
#define CHUNK_MAGIC "\xf3MTK"

enum { TRACE_VERSION = 2, CHUNK_SIZE_LIMIT = 16 << 20, INDEX_SPAN_LIMIT = 1 << 16 };

struct file_header {
    char magic[sizeof TRACE_MAGIC - 1];
    uint32_t version;
};

enum chunk_kind {
    CHUNK_LOG = 1,    /* one piece of log */
    CHUNK_BUNDLE = 2, /* records and small pieces: see bundle.h */
    CHUNK_END = 3,    /* the index's spans, then this chunk's own offset as a u64 */
};

enum chunk_codec { CODEC_NONE, CODEC_ZSTD, CODEC_DELTA };

enum chunk_flags {
    CHUNK_HAS_RECORDS = 1,
    CHUNK_AFTER_CAP = 2,  /* later logs than those before it were left out */
    CHUNK_AFTER_DROP = 4, /* earlier logs than those after it were left out */
};

struct chunk_header {
    char magic[sizeof CHUNK_MAGIC - 1];
    uint8_t kind, codec;
    uint16_t flags;
    uint32_t stored_size, size;
    uint32_t sequence;
    uint32_t thread;              /* of a CHUNK_LOG */
    uint64_t first_tsc, last_tsc; /* the hull of its pieces */
    uint64_t watermark;           /* all that happened earlier is in this chunk or before it */
    uint64_t payload_checksum, header_checksum;
};

/* Consecutive chunks without records, which a reader that seeks can pass over. */
struct index_span {
    uint64_t start, end;
    uint64_t first_tsc, last_tsc;
    uint64_t watermark;
    uint32_t first_sequence, chunk_count;
};

_Static_assert(sizeof(struct file_header) == 16 && sizeof(struct chunk_header) == 64 &&
                   sizeof(struct index_span) == 48,
               "these are stored as they are");

uint64_t trace_checksum(const void *bytes, size_t size);
void chunk_header_seal(struct chunk_header *header);
bool chunk_header_is_sound(const struct chunk_header *header);
