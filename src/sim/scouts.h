/* The scouts' threads, and which pieces they get: see sortie.h. All calls are for the decoding thread. */
#pragma once

#include "sim/encoder.h"
#include "sim/sortie.h"

#include <pthread.h>

enum { SCOUT_LIMIT = 6 }; /* a live channel holds no more sorties */

struct scout_thread {
    struct scouts *all;
    struct scout *scout;
    struct deputy *deputy;
    pthread_t thread;
};

struct scouts {
    unsigned limit;
    const struct geometry *geometry;
    bool counts_runs;
    /* In bytes of log: a sortie's length, how much of each thread's is left to the decoding thread at first,
     * how much is after the next sortie that comes to nothing, and how much still is after the last. */
    uint64_t length, first_rest, next_rest, rest_left;
    uint64_t sent_count, played_count;
    struct sortie *spares;

    pthread_mutex_t lock; /* for what follows, and each sortie's `next` and `is_back` */
    pthread_cond_t has_work, has_news;
    struct sortie *oldest;    /* of all threads' */
    struct sortie *unclaimed; /* and all after it */
    unsigned count, busy_count;
    bool are_dismissed;
    struct scout_thread threads[SCOUT_LIMIT];
};

/* What a thread has for scouts. */
struct prospect {
    struct loan backlog;
    uint64_t position; /* the `log_before` of the piece that it has reached */
    uint64_t window;
};

void scouts_init(struct scouts *scouts, unsigned limit, const struct geometry *geometry, bool counts_runs);

/* Calls off and drops all sorties. */
void scouts_recall(struct scouts *scouts, struct encoder *encoder);

/* Ends their threads. The second is for once no path is needed. */
void scouts_dismiss(struct scouts *scouts);
void scouts_free(struct scouts *scouts);

/* Whether they would want more than this backlog to choose from. */
bool scouts_want_more(const struct scouts *scouts, const struct prospect *prospect);

/* Gives the newest pieces to those that are idle. */
void scouts_send(struct scouts *scouts, struct memtick_reader *reader, const struct prospect *prospect);

/* The sortie that begins with this piece, or NULL. */
struct sortie *scouts_find(const struct scouts *scouts, const struct queued_piece *first);

/* Waits until it is back, and has the encoder name the code that its scout has met. */
void scouts_await(struct scouts *scouts, struct sortie *sortie, struct encoder *encoder);

/* For one that is back. If it was not played whole, they rest for twice as long as the last time. */
void scouts_drop(struct scouts *scouts, struct sortie *sortie, bool was_played);
