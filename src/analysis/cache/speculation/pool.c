#include "analysis/cache/speculation/pool.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/threads.h"

#include <assert.h>
#include <stdlib.h>

enum {
    SLICE_LENGTH = 15 << 17,  /* eight full pieces: starting empty then costs a few percent */
    FIRST_BACKOFF = 32 << 20, /* a shorter run would not repay a worker's generating its own code */
    LEAD_SLICES = 3,          /* a worker that shares its core with the program needs this head start */
    BACKLOG_SLICES = LEAD_SLICES + WORKER_LIMIT,
    BACKLOG_PIECES = 256,
    LONGEST_BACKOFF_SLICES = 128,
};

void pool_init(struct worker_pool *pool, unsigned limit, const struct geometry *geometry, bool counts_runs) {
    *pool = (struct worker_pool){limit < WORKER_LIMIT ? limit : WORKER_LIMIT,
                                 geometry,
                                 counts_runs,
                                 SLICE_LENGTH,
                                 FIRST_BACKOFF,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 PTHREAD_COND_INITIALIZER,
                                 PTHREAD_COND_INITIALIZER};
}

static void *serve(void *context) {
    const struct worker_thread *own = context;
    struct worker_pool *pool = own->all;
    pthread_setname_np(pthread_self(), "memtick-worker");
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping) {
        struct slice *slice = pool->unclaimed;
        if (!slice) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        pool->unclaimed = slice->next;
        pthread_mutex_unlock(&pool->lock);
        worker_run_slice(own->worker, slice);
        pthread_mutex_lock(&pool->lock);
        for (size_t i = 0; i < arrlenu(slice->patterns); i++)
            arrput(slice->site_map->unnamed, slice->patterns[i]);
        slice->is_finished = true;
        pool->busy_count--;
        pthread_cond_signal(&pool->has_result);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void pool_free(struct worker_pool *pool) {
    for (struct slice *slice; (slice = pool->spares); free(slice)) {
        pool->spares = slice->next;
        free(slice->results);
        arrfree(slice->segments);
        arrfree(slice->marks);
        arrfree(slice->residencies);
        arrfree(slice->values);
        arrfree(slice->patterns);
        arrfree(slice->runs);
    }
    for (unsigned i = 0; i < pool->count; i++)
        worker_decoder_destroy(pool->threads[i].worker_decoder);
}

static struct slice *blank_slice(struct worker_pool *pool) {
    struct slice *slice = pool->spares;
    if (!slice) {
        slice = allocate(1, sizeof *slice);
        slice->results = allocate(SLICE_RESULT_LIMIT + PAGE_RESULTS, sizeof *slice->results);
    }
    pool->spares = slice->next;
    slice->next = NULL;
    slice->is_finished = slice->has_failed = false;
    slice->is_cancelled = false;
    slice->result_count = 0;
    empty_array(slice->segments);
    empty_array(slice->marks);
    empty_array(slice->residencies);
    empty_array(slice->values);
    empty_array(slice->patterns);
    empty_array(slice->runs);
    return slice;
}

/* If no thread can be started, the others do without it. */
static void add_worker(struct worker_pool *pool, struct memtick_reader *reader) {
    struct worker_thread *added = &pool->threads[pool->count];
    struct worker_decoder *worker_decoder = worker_decoder_create(reader);
    *added = (struct worker_thread){pool, worker_create(worker_decoder, pool->geometry, pool->counts_runs),
                                    worker_decoder};
    if (start_background_thread(&added->thread, serve, added) == 0) {
        pool->count++;
    } else {
        worker_destroy(added->worker);
        worker_decoder_destroy(worker_decoder);
        pool->limit = pool->count;
    }
}

static uint64_t log_after(const struct queued_piece *piece) {
    return piece->log_before + piece->piece.size;
}

static bool is_in_view(const struct worker_pool *pool, const struct backlog *backlog,
                       const struct queued_piece *piece) {
    return piece->log_before - backlog->position < BACKLOG_SLICES * pool->length;
}

bool pool_wants_more(const struct worker_pool *pool, const struct backlog *backlog) {
    return backlog->position >= pool->first_backoff &&
           (!backlog->pieces.last || is_in_view(pool, backlog, backlog->pieces.last));
}

/* Those that are far enough ahead, and later than all of the thread's that are lent. */
static size_t list_lendable(const struct worker_pool *pool, const struct backlog *backlog,
                            const struct queued_piece **pieces) {
    uint64_t nearest = backlog->position + LEAD_SLICES * pool->length;
    for (const struct slice *slice = pool->oldest; slice; slice = slice->next)
        if (slice->piece_range.thread.number == backlog->pieces.thread.number &&
            log_after(slice->piece_range.last) > nearest)
            nearest = log_after(slice->piece_range.last);
    size_t count = 0, seen = 0;
    for (const struct queued_piece *piece = backlog->pieces.first;
         piece && seen++ < BACKLOG_PIECES && is_in_view(pool, backlog, piece); piece = piece->next)
        if (piece->log_before >= nearest)
            pieces[count++] = piece;
    return count;
}

static void send_slice(struct worker_pool *pool, struct piece_range piece_range,
                       const struct backlog *backlog) {
    struct slice *slice = blank_slice(pool), **end = &pool->oldest;
    pool->sent_count++;
    slice->piece_range = piece_range;
    slice->window = backlog->window;
    while (*end)
        end = &(*end)->next;
    pthread_mutex_lock(&pool->lock);
    *end = slice;
    pool->unclaimed = pool->unclaimed ?: slice;
    pool->busy_count++;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
}

static unsigned count_busy(struct worker_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    unsigned count = pool->busy_count;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

void pool_send(struct worker_pool *pool, struct memtick_reader *reader, const struct backlog *backlog) {
    const struct queued_piece *pieces[BACKLOG_PIECES];
    struct piece_range loans[WORKER_LIMIT];
    unsigned busy_count = count_busy(pool), piece_range_count = 0;
    if (pool->backoff_left || !backlog->pieces.first || backlog->position < pool->first_backoff)
        return;
    size_t share = pool->limit - busy_count;
    for (size_t end = list_lendable(pool, backlog, pieces), first = end;
         first-- && piece_range_count < share;) {
        if (log_after(pieces[end - 1]) - pieces[first]->log_before >= pool->length) {
            loans[piece_range_count++] = (struct piece_range){backlog->pieces.thread, backlog->pieces.entries,
                                                              pieces[first], pieces[end - 1]};
            end = first;
        }
    }
    while (pool->count < busy_count + piece_range_count && pool->count < pool->limit)
        add_worker(pool, reader);
    for (; piece_range_count && busy_count < pool->count; busy_count++)
        send_slice(pool, loans[--piece_range_count], backlog);
}

struct slice *pool_find(const struct worker_pool *pool, const struct queued_piece *first) {
    struct slice *slice = pool->oldest;
    while (slice && slice->piece_range.first != first)
        slice = slice->next;
    return slice;
}

void pool_await(struct worker_pool *pool, struct slice *slice, struct encoder *encoder) {
    pthread_mutex_lock(&pool->lock);
    while (!slice->is_finished)
        pthread_cond_wait(&pool->has_result, &pool->lock);
    struct site_map *site_map = slice->site_map;
    struct path_definition *unnamed = site_map->unnamed;
    site_map->unnamed = NULL;
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < arrlenu(unnamed); i++) {
        struct pattern *pattern = encoder_adopt(encoder, &unnamed[i]);
        arrput(site_map->patterns, pattern);
        for (uint32_t site = pattern->first_site; site < encoder->site_count; site++)
            arrput(site_map->sites, site);
    }
    arrfree(unnamed);
}

void pool_drop(struct worker_pool *pool, struct slice *slice, bool was_committed) {
    assert(slice->is_finished);
    struct slice **link = &pool->oldest;
    while (*link != slice)
        link = &(*link)->next;
    pthread_mutex_lock(&pool->lock);
    *link = slice->next;
    pthread_mutex_unlock(&pool->lock);
    slice->next = pool->spares;
    pool->spares = slice;
    if (was_committed) {
        pool->committed_count++;
        pool->next_backoff /= 2;
    } else {
        pool->backoff_left = pool->next_backoff;
        if (pool->next_backoff < LONGEST_BACKOFF_SLICES * pool->length)
            pool->next_backoff += pool->next_backoff ?: pool->length;
    }
}

void pool_cancel_slices(struct worker_pool *pool, struct encoder *encoder) {
    for (struct slice *slice = pool->oldest; slice; slice = slice->next)
        slice->is_cancelled = true;
    while (pool->oldest) {
        pool_await(pool, pool->oldest, encoder);
        pool_drop(pool, pool->oldest, false);
    }
}

void pool_stop(struct worker_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_work);
    for (unsigned i = 0; i < pool->count; i++) {
        pthread_join(pool->threads[i].thread, NULL);
        worker_destroy(pool->threads[i].worker);
    }
}
