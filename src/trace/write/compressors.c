#include "trace/write/compressors.h"

#include "base/memory.h"
#include "base/threads.h"
#include "format/log.h"
#include "trace/codec/delta.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
    WORKER_LIMIT = 32,
    UNWRITTEN_LIMIT = 16 << 20, /* compressed bytes that may wait for a slow disk */
    BEHIND_BYTES = 32 << 20,
    FAR_BEHIND_BYTES = 128 << 20,
    FAR_BEHIND_WAIT_MS = 20,
    JOBS_PER_WAKE = 3,   /* waking a thread costs as much as packing a piece */
    JOBS_PER_WORKER = 4, /* a worker that is not needed would only take a core from the program */
};

struct job {
    struct job *next;
    struct raw_chunk raw;
    struct chunk *result;
};

struct compressors {
    struct chunk_file *file;
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_room;
    struct job *oldest, *untaken, *newest;
    size_t untaken_count, unwritten_bytes;
    _Atomic size_t waiting_bytes;
    _Atomic enum sink_state state;
    bool is_writing, is_finishing, has_written, wants_flush;
    unsigned worker_count, worker_limit, idle_count, running_count;
    pthread_t workers[WORKER_LIMIT];
};

struct workspace {
    bool uses_zstd;
    ZSTD_CCtx *zstd;
    uint8_t *bytes; /* the result, then as much again for scratch */
    size_t room;
};

static bool uses_zstd(const struct chunk_file *file) {
    return file->options.is_small || !fast_delta_codec();
}

/* Descriptors are stored as they are by default: compressing them would double the time of a short run. */
static enum chunk_codec choose_codec(const struct workspace *space, const struct raw_chunk *raw) {
    if (space->uses_zstd)
        return CODEC_ZSTD;
    return raw->is_mostly_log && raw->header.size <= DELTA_SIZE_LIMIT ? CODEC_DELTA : CODEC_NONE;
}

/* Returns the size in the workspace, or SIZE_MAX. */
static size_t compress(struct workspace *space, const struct raw_chunk *raw, enum chunk_codec codec) {
    size_t size = raw->header.size;
    if (!space->bytes || space->room < delta_room(size)) {
        free(space->bytes);
        space->room = delta_room(size > LOG_PIECE_LIMIT ? size : LOG_PIECE_LIMIT);
        space->bytes = reallocate(NULL, 2, space->room);
    }
    if (codec == CODEC_DELTA)
        return fast_delta_codec()->pack(raw->bytes, size, space->bytes, space->bytes + space->room);
    if (!space->zstd && !(space->zstd = ZSTD_createCCtx()))
        return SIZE_MAX;
    size_t packed = ZSTD_compressCCtx(space->zstd, space->bytes, size, raw->bytes, size, 1);
    return ZSTD_isError(packed) ? SIZE_MAX : packed;
}

static struct chunk *pack(struct workspace *space, const struct raw_chunk *raw) {
    enum chunk_codec codec = choose_codec(space, raw);
    size_t size = codec == CODEC_NONE ? SIZE_MAX : compress(space, raw, codec);
    if (codec == CODEC_NONE || size >= raw->header.size) {
        codec = CODEC_NONE;
        size = raw->header.size;
    }
    struct chunk *chunk = reallocate(NULL, 1, sizeof *chunk + size);
    memcpy(chunk->payload, codec == CODEC_NONE ? raw->bytes : space->bytes, size);
    raw->release(raw->owner);
    chunk->content = raw->content;
    chunk->header = raw->header;
    chunk->header.codec = (uint8_t)codec;
    chunk->header.stored_size = (uint32_t)size;
    chunk->header.payload_checksum = trace_checksum(chunk->payload, size);
    return chunk;
}

/* Whoever finds the oldest chunk done writes it, so that no worker waits for its turn. */
static void write_finished(struct compressors *pool) {
    while (!pool->is_writing && pool->oldest && pool->oldest->result) {
        struct job *job = pool->oldest;
        size_t size = job->result->header.stored_size;
        pool->oldest = job->next;
        pool->is_writing = pool->has_written = true;
        pthread_mutex_unlock(&pool->lock);
        chunk_file_add(pool->file, job->result);
        pool->state = chunk_file_state(pool->file);
        free(job);
        pthread_mutex_lock(&pool->lock);
        pool->is_writing = false;
        if (pool->unwritten_bytes > UNWRITTEN_LIMIT)
            pthread_cond_broadcast(&pool->has_work);
        pool->unwritten_bytes -= size;
    }
}

static void flush(struct compressors *pool) {
    pool->is_writing = true;
    pool->has_written = pool->wants_flush = false;
    pthread_mutex_unlock(&pool->lock);
    chunk_file_flush(pool->file);
    pool->state = chunk_file_state(pool->file);
    pthread_mutex_lock(&pool->lock);
    pool->is_writing = false;
    write_finished(pool);
}

static struct job *take_job(struct compressors *pool) {
    while (pool->untaken ? pool->unwritten_bytes > UNWRITTEN_LIMIT : !pool->is_finishing) {
        if (pool->wants_flush && !pool->is_writing) {
            flush(pool);
            continue;
        }
        pool->idle_count++;
        pthread_cond_wait(&pool->has_work, &pool->lock);
        pool->idle_count--;
    }
    struct job *job = pool->untaken;
    if (job) {
        pool->untaken = job->next;
        pool->untaken_count--;
    }
    return job;
}

static void *work(void *argument) {
    struct compressors *pool = argument;
    struct workspace space = {.uses_zstd = uses_zstd(pool->file)};
    struct avoidance avoidance = {0};
    pthread_mutex_lock(&pool->lock);
    for (struct job *job; (job = take_job(pool));) {
        pthread_mutex_unlock(&pool->lock);
        if (job->raw.header.kind == CHUNK_LOG && !space.uses_zstd)
            avoid_core(&avoidance, job->raw.busy_core);
        struct chunk *chunk = pack(&space, &job->raw);
        pthread_mutex_lock(&pool->lock);
        job->result = chunk;
        pool->waiting_bytes -= chunk->header.size;
        pool->unwritten_bytes += chunk->header.stored_size;
        pthread_cond_signal(&pool->has_room);
        write_finished(pool);
    }
    bool is_last = --pool->running_count == 0;
    pthread_mutex_unlock(&pool->lock);
    if (is_last) /* here, where a signal for a failed write is blocked */
        chunk_file_finish(pool->file);
    ZSTD_freeCCtx(space.zstd);
    free(space.bytes);
    return NULL;
}

static int add_worker(struct compressors *pool) {
    int failure = start_background_thread(&pool->workers[pool->worker_count], work, pool);
    if (failure) {
        pool->worker_limit = pool->worker_count;
    } else {
        pool->worker_count++;
        pool->running_count++;
    }
    return failure;
}

/* One core is the program's, unless it will mostly be waiting for zstd. */
static unsigned suit_machine(const struct chunk_file *file) {
    unsigned cores = usable_cores();
    return cores > 1 && !uses_zstd(file) ? cores - 1 : cores;
}

struct compressors *compressors_start(struct chunk_file *file) {
    unsigned wanted = file->options.workers ? file->options.workers : suit_machine(file);
    struct compressors *pool = allocate(1, sizeof *pool);
    pool->file = file;
    pool->worker_limit = wanted < WORKER_LIMIT ? wanted : WORKER_LIMIT;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->has_room, NULL);
    int failure = add_worker(pool);
    if (!failure)
        return pool;
    free(pool);
    errno = failure;
    return NULL;
}

void compressors_add(struct compressors *pool, const struct raw_chunk *chunk) {
    struct job *job = allocate(1, sizeof *job);
    job->raw = *chunk;
    pthread_mutex_lock(&pool->lock);
    /* Holding pieces does not slow down a program that keeps starting new threads. */
    if (pool->waiting_bytes > FAR_BEHIND_BYTES)
        wait_at_most(&pool->has_room, &pool->lock, FAR_BEHIND_WAIT_MS);
    *(pool->oldest ? &pool->newest->next : &pool->oldest) = job;
    pool->newest = job;
    pool->waiting_bytes += chunk->header.size;
    pool->untaken = pool->untaken ? pool->untaken : job;
    bool wakes =
        ++pool->untaken_count >= JOBS_PER_WAKE + JOBS_PER_WORKER * (pool->worker_count - pool->idle_count);
    if (wakes && !pool->idle_count && pool->worker_count < pool->worker_limit)
        add_worker(pool);
    pthread_mutex_unlock(&pool->lock);
    if (wakes)
        pthread_cond_signal(&pool->has_work);
}

void compressors_prod(struct compressors *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->wants_flush = pool->has_written || pool->untaken;
    bool wakes = pool->wants_flush && pool->idle_count == pool->worker_count;
    pthread_mutex_unlock(&pool->lock);
    if (wakes)
        pthread_cond_signal(&pool->has_work);
}

enum sink_state compressors_state(const struct compressors *pool) {
    return pool->state;
}

bool compressors_are_behind(const struct compressors *pool) {
    return pool->waiting_bytes > BEHIND_BYTES;
}

void compressors_finish(struct compressors *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->is_finishing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_work);
    for (unsigned i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    free(pool);
}
