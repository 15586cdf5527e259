/* The state of a reader, shared by its parts. Clients use memtick/memtick.h. */
#pragma once

#include "base/numbers.h"
#include "base/priority_queue.h"
#include "trace/read/decoder.h"
#include "trace/read/expand.h"
#include "trace/read/guard.h"
#include "trace/read/observer.h"
#include "trace/read/plugin.h"
#include "trace/read/source.h"
#include "trace/read/worker_decoder.h"

#include <pthread.h>

struct space {
    struct entry_table entries;
    uint32_t users;                 /* its lanes, and itself until it ends */
    uint64_t start_tsc, latest_tsc; /* of its start, and of its latest change of modules */
};

/* One thread's way through the reader. */
struct lane {
    struct memtick_thread thread;
    struct space *space;
    struct queued_piece *oldest, *newest;
    uint64_t queued_until, queued_bytes;
    bool is_decoding; /* its oldest piece */
    bool is_lent;     /* a client may hold its batch */
    bool has_ended, is_merging;
    struct decoder decoder;
    struct expansion expansion;
};

enum { ACCESS_RUN_LIMIT = 256, WARNING_LIMIT = 9 };

struct memtick_reader {
    struct source *source;
    struct memtick_options options;
    struct memtick_summary summary;
    struct code code;
    struct space **spaces; /* see numbered.h */
    struct lane **lanes;
    size_t entry_pages;
    pthread_mutex_t binding_lock; /* for worker decoders, which look at the spaces' entries */
    uint64_t horizon, piece_count;
    bool is_exhausted, is_whole, saw_run_end;
    bool is_broken; /* by a want of memory, so that it can only be closed */

    struct priority_queue records; /* of struct memtick_record, from malloc */
    struct memtick_record *record_read;
    uint64_t record_count, latest_record_tsc;
    struct memtick_record first_clock;
    uint64_t gap_count;

    bool is_merging;
    struct priority_queue ready; /* of lanes */
    struct lane *served;         /* the first of them, which has moved on since it was placed */
    uint64_t merged_until;
    struct memtick_item item;
    struct memtick_access accesses[ACCESS_RUN_LIMIT];

    struct error failure, source_warning;
    char *warnings[WARNING_LIMIT];
    size_t warning_count;
    struct observer *observer;
    piece_listener *listener; /* or NULL */
    void *listener_context;
};

static inline struct plugin_view decoder_view(const struct decoder *decoder, uint64_t log_before) {
    return (struct plugin_view){decoder->now, greater(decoder->last_tsc, decoder->now), log_before};
}

static inline uint64_t space_key(uint32_t space) {
    return ((uint64_t)space + 1) << 32;
}

/* memtick_fetch and memtick_record_read, unguarded. */
bool reader_fetch(struct memtick_reader *reader);
struct memtick_record *records_take(struct memtick_reader *reader);

void space_drop(struct space *space);

/* Frees a lane that is done. */
enum memtick_thread_state lane_peek(struct memtick_reader *reader, struct lane *lane, uint64_t *tsc);
const struct memtick_batch *lane_read(struct memtick_reader *reader, struct lane *lane); /* a ready one */
void lane_free(struct memtick_reader *reader, struct lane *lane);

/* Tells the merge that a lane has something to read. */
void merge_offer(struct memtick_reader *reader, struct lane *lane);

/* Puts a record in the queue, in its public form. `tsc` replaces its own. */
struct memtick_record *records_add(struct memtick_reader *reader, const struct record *record, uint64_t tsc);
