/*
 * The supervisor's calls become messages, which the reader's thread takes in all at once. Large pieces stay
 * in the program's shared memory until they are decoded, and that is what makes a fast program wait.
 */
#include "trace/read/live.h"

#include "base/int_map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/threads.h"
#include "format/bundle.h"
#include "native/clock.h"
#include "trace/read/source.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    WATERMARK_INTERVAL_US = 4000,
    ATTACHED_LIMIT = 4 << 20,
    COPIED_LIMIT = 16 << 20,
    FAR_BEHIND_BYTES = 96 << 20,
    FAR_BEHIND_WAIT_MS = 20,
    /* A watermark that stands still this long is overruled, lest threads wait for each other through us. */
    STUCK_MS = 2000,
};

/* Some seconds: how far another processor's clock is believed to be ahead. */
#define SKEW_LIMIT (UINT64_C(1) << 34)

/* Records, then perhaps a piece. */
struct message {
    struct message *next;
    struct buffer records;
    struct queued_piece *queued;
};

struct live {
    struct source source;
    struct sink sink;
    pthread_mutex_t lock;
    pthread_cond_t has_news, has_room;
    struct message *oldest, *newest;
    uint64_t watermark, watermark_moved_ms, latest_tsc;
    _Atomic size_t unread_bytes;
    bool is_new, is_awaited, is_stopped, has_ended;
    int wait_status;
    struct error failure;  /* empty if there is none */
    struct message *taken; /* by the reader, and not yet delivered */
    struct live_hooks hooks;
    struct int_map attached; /* the feeder's alone */
};

/* Stands between a piece and its owner, to count what is unread. */
struct counted_piece {
    struct live *live;
    struct piece piece;
};

static struct live *live_of(struct sink *sink) {
    return (struct live *)((char *)sink - offsetof(struct live, sink));
}

static struct message *open_message(struct live *live) {
    if (!live->oldest || live->newest->queued) {
        struct message *message = allocate(1, sizeof *message);
        *(live->oldest ? &live->newest->next : &live->oldest) = message;
        live->newest = message;
    }
    return live->newest;
}

static void announce_and_unlock(struct live *live) {
    live->is_new = true;
    pthread_mutex_unlock(&live->lock);
    pthread_cond_signal(&live->has_news);
}

/* A program may rebuild or delete what it has just run, before the reader comes to name it. So the first
 * record of a small module outside the system's folders brings the file along. The caller frees the result.
 */
static void *attach_file(struct live *live, struct record_module *module) {
    const char *path = module->path;
    uint64_t key =
        XXH3_64bits(path, strlen(path)) ^ XXH3_64bits(module->content_hash, sizeof module->content_hash);
    if (module->contents || starts_with(path, "/usr/") || starts_with(path, "/lib") ||
        int_map_get(&live->attached, key))
        return NULL;
    int_map_put(&live->attached, key, true);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 && size <= ATTACHED_LIMIT ? allocate((size_t)size, 1) : NULL;
    if (bytes && pread(fd, bytes, (size_t)size, 0) == size)
        module->contents = bytes, module->contents_size = (size_t)size;
    close(fd);
    return bytes;
}

static void take_record(struct sink *sink, const struct record *given) {
    struct live *live = live_of(sink);
    struct record copy = *given, *record = &copy;
    void *file = record->kind == RECORD_MODULE_LOAD ? attach_file(live, &copy.module) : NULL;
    pthread_mutex_lock(&live->lock);
    if (record->kind == RECORD_WATERMARK && record->tsc > live->watermark) {
        live->watermark = record->tsc;
        live->watermark_moved_ms = monotonic_ms();
        announce_and_unlock(live);
        return;
    }
    if (record->kind != RECORD_WATERMARK && !live->is_stopped)
        bundle_add_record(&open_message(live)->records, record);
    pthread_mutex_unlock(&live->lock);
    free(file);
}

static void release_counted(void *owner) {
    struct counted_piece *counted_piece = owner;
    if (counted_piece->piece.release)
        counted_piece->piece.release(counted_piece->piece.owner);
    if (atomic_fetch_sub(&counted_piece->live->unread_bytes, counted_piece->piece.size) > FAR_BEHIND_BYTES)
        pthread_cond_signal(&counted_piece->live->has_room);
    free(counted_piece);
}

/* Small pieces are copied, or a thread that is flushed often would stall with little logged. */
static struct queued_piece *queue_piece(struct live *live, const struct piece *piece) {
    bool copies = piece->size <= SMALL_PIECE_LIMIT && live->unread_bytes < COPIED_LIMIT;
    struct queued_piece *queued = copies ? queued_piece_copying(piece) : queued_piece_holding(piece);
    /* A time that was written over must not hold the piece, and so its thread, for ever. */
    uint64_t now = read_clock_unordered();
    if (piece->first_tsc > now + SKEW_LIMIT || piece->last_tsc > now + SKEW_LIMIT) {
        queued->piece.first_tsc = piece->first_tsc < now ? piece->first_tsc : now;
        queued->piece.last_tsc = now;
    }
    struct counted_piece *counted_piece = allocate(1, sizeof *counted_piece);
    *counted_piece = (struct counted_piece){live, queued->piece};
    queued->piece.release = release_counted;
    queued->piece.owner = counted_piece;
    live->unread_bytes += piece->size;
    if (copies)
        piece->release(piece->owner);
    return queued;
}

static enum sink_state take_piece(struct sink *sink, const struct piece *piece) {
    struct live *live = live_of(sink);
    if (!piece->size) {
        piece->release(piece->owner);
        return SINK_OPEN;
    }
    struct queued_piece *queued = queue_piece(live, piece);
    pthread_mutex_lock(&live->lock);
    /* Holding pieces does not slow down a program that keeps starting new threads. But with many threads, a
     * reader may have this much and still lack the one piece that it needs. */
    if (live->unread_bytes > FAR_BEHIND_BYTES && !live->is_awaited)
        wait_at_most(&live->has_room, &live->lock, FAR_BEHIND_WAIT_MS);
    if (live->is_stopped) {
        pthread_mutex_unlock(&live->lock);
        queued_piece_free(queued);
        return SINK_FULL;
    }
    open_message(live)->queued = queued;
    if (queued->piece.last_tsc > live->latest_tsc)
        live->latest_tsc = queued->piece.last_tsc;
    announce_and_unlock(live);
    return SINK_OPEN;
}

void live_end(struct live *live, int wait_status, const char *failure) {
    pthread_mutex_lock(&live->lock);
    live->wait_status = wait_status;
    if (failure)
        fail(&live->failure, "%s", failure);
    live->has_ended = live->is_new = true;
    pthread_cond_signal(&live->has_news); /* under the lock, after which `live` may be freed */
    pthread_mutex_unlock(&live->lock);
}

/* With no reader, they are thrown away. */
static void deliver(struct message **messages, struct memtick_reader *reader) {
    while (*messages) {
        struct message *message = *messages;
        struct record record;
        if (reader && message->records.size) {
            struct scanner in = scanner_over(message->records.bytes, message->records.size);
            while (bundle_next(&in, &record, NULL) == BUNDLE_RECORD)
                reader_take_record(reader, &record);
        }
        struct queued_piece *queued = message->queued;
        *messages = message->next;
        free(message->records.bytes);
        free(message);
        if (queued && reader)
            reader_take_piece(reader, queued);
        else if (queued)
            queued_piece_free(queued);
    }
}

static void note_end(struct live *live) {
    if (live->hooks.ended)
        live->hooks.ended(live->hooks.context);
    live->hooks.ended = NULL;
}

static bool fetch(struct source *source, struct memtick_reader *reader) {
    struct live *live = (struct live *)source;
    pthread_mutex_lock(&live->lock);
    if (!live->is_new) {
        live->is_awaited = true;
        pthread_cond_signal(&live->has_room);
        wait_at_most(&live->has_news, &live->lock, STUCK_MS / 4);
        live->is_awaited = false;
    }
    live->taken = live->oldest;
    bool is_stuck = monotonic_ms() - live->watermark_moved_ms > STUCK_MS, has_ended = live->has_ended;
    uint64_t watermark =
        is_stuck && live->latest_tsc >= live->watermark ? live->latest_tsc + 1 : live->watermark;
    live->oldest = NULL;
    live->is_new = false;
    pthread_mutex_unlock(&live->lock);
    deliver(&live->taken, reader);
    reader_take_watermark(reader, watermark);
    if (!has_ended)
        return true;
    note_end(live);
    reader_note_whole(reader);
    reader_summary(reader)->wait_status = live->wait_status;
    if (*live->failure.text)
        reader_fail(reader, live->failure.text);
    return false;
}

static bool has_news(struct source *source) {
    struct live *live = (struct live *)source;
    pthread_mutex_lock(&live->lock);
    bool is_new = live->is_new;
    pthread_mutex_unlock(&live->lock);
    return is_new;
}

static void stop(struct source *source) {
    struct live *live = (struct live *)source;
    pthread_mutex_lock(&live->lock);
    struct message *messages = live->oldest;
    live->oldest = NULL;
    live->is_stopped = true;
    pthread_mutex_unlock(&live->lock);
    deliver(&live->taken, NULL);
    deliver(&messages, NULL);
}

static void close_live(struct source *source) {
    struct live *live = (struct live *)source;
    pthread_mutex_lock(&live->lock);
    while (!live->has_ended)
        pthread_cond_wait(&live->has_news, &live->lock);
    pthread_mutex_unlock(&live->lock);
    note_end(live);
    if (live->hooks.closed)
        live->hooks.closed(live->hooks.context);
    int_map_free(&live->attached);
    free(live);
}

struct memtick_reader *live_open(const struct memtick_options *options, struct live_hooks hooks,
                                 struct live **opened, struct error *error) {
    struct memtick_options filled;
    if (!reader_options(options, &filled, error))
        return NULL;
    struct live *live = *opened = allocate(1, sizeof *live);
    live->source = (struct source){.fetch = fetch, .has_news = has_news, .stop = stop, .close = close_live};
    live->sink = (struct sink){take_record, take_piece, WATERMARK_INTERVAL_US};
    live->watermark_moved_ms = monotonic_ms();
    live->hooks = hooks;
    /* If memory runs out, the feeder may come to live_end with the lock still held. */
    live->lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&live->has_news, NULL);
    pthread_cond_init(&live->has_room, NULL);
    return reader_create(&live->source, &filled);
}

struct sink *live_sink(struct live *live) {
    return &live->sink;
}
