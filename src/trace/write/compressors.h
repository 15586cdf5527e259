/* A pool of threads that compress chunks and hand them to the file in the order given. */
#pragma once

#include "trace/write/chunk_file.h"

struct compressors;

struct raw_chunk {
    struct chunk_header header; /* with its kind, flags, size, thread and times */
    enum chunk_content content;
    bool is_mostly_log;
    unsigned busy_core;
    const uint8_t *bytes;
    void (*release)(void *owner);
    void *owner;
};

/* The file belongs to the pool until compressors_finish. Returns NULL and sets errno if no thread starts. */
struct compressors *compressors_start(struct chunk_file *file);

/* A chunk may wait for a few more, to be packed and again to be written, or until the pool is prodded. */
void compressors_add(struct compressors *pool, const struct raw_chunk *chunk);
void compressors_prod(struct compressors *pool);

enum sink_state compressors_state(const struct compressors *pool);

/* True while so much is waiting that pieces should be held, not copied, to slow the program down. */
bool compressors_are_behind(const struct compressors *pool);

/* Writes all that is waiting, finishes the file and frees the pool. */
void compressors_finish(struct compressors *pool);
