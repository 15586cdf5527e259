/* The threads of the speculative workers, and their queue of slices. Only the scheduler's thread calls this.
 */
#pragma once

#include "analysis/cache/encoder.h"
#include "analysis/cache/speculation/slice.h"

#include <pthread.h>

enum { WORKER_LIMIT = 6 }; /* a live channel holds no more slices */

struct worker_thread {
    struct worker_pool *all;
    struct worker *worker;
    struct worker_decoder *worker_decoder;
    pthread_t thread;
};

struct worker_pool {
    unsigned limit;
    const struct geometry *geometry;
    bool counts_runs;
    /* In bytes of log. No slice is given out at the start of a run, nor for a while after one has failed. */
    uint64_t length; /* of a slice */
    uint64_t first_backoff, next_backoff, backoff_left;
    uint64_t sent_count, committed_count;
    struct slice *spares;

    pthread_mutex_t lock; /* for what follows, and each slice's `next` and `is_finished` */
    pthread_cond_t has_work, has_result;
    struct slice *oldest;
    struct slice *unclaimed; /* and all after it */
    unsigned count, busy_count;
    bool is_stopping;
    struct worker_thread threads[WORKER_LIMIT];
};

/* The part of a thread's log that has been fetched and not yet simulated. */
struct backlog {
    struct piece_range pieces;
    uint64_t position; /* the `log_before` of the piece that it has reached */
    uint64_t window;
};

void pool_init(struct worker_pool *pool, unsigned limit, const struct geometry *geometry, bool counts_runs);

/* Cancels and drops all slices. */
void pool_cancel_slices(struct worker_pool *pool, struct encoder *encoder);

/* The first ends the threads. The second frees their paths, so the results must have been read. */
void pool_stop(struct worker_pool *pool);
void pool_free(struct worker_pool *pool);

/* Whether more of the log should be fetched before slices are chosen. */
bool pool_wants_more(const struct worker_pool *pool, const struct backlog *backlog);

/* Gives the newest pieces to idle workers. */
void pool_send(struct worker_pool *pool, struct memtick_reader *reader, const struct backlog *backlog);

/* The slice that begins with this piece, or NULL. */
struct slice *pool_find(const struct worker_pool *pool, const struct queued_piece *first);

/* Waits until it is finished, and has the encoder number the code that its worker has met. */
void pool_await(struct worker_pool *pool, struct slice *slice, struct encoder *encoder);

/* For a finished one. Each that was not committed doubles the backoff. */
void pool_drop(struct worker_pool *pool, struct slice *slice, bool was_committed);
