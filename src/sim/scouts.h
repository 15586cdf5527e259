/* The scouts' threads, and which pieces they get: see sortie.h. All calls are for the decoding thread. */
#pragma once

#include "sim/sortie.h"

#include <pthread.h>

enum { SCOUT_LIMIT = 6 }; /* a live channel holds no more sorties */

struct scout_thread {
    struct scouts *all;
    struct scout *scout;
    pthread_t thread;
};

struct scouts {
    unsigned limit;
    const struct geometry *geometry;
    bool counts_runs;
    /* In bytes of log: a sortie's length, and how much is left to the decoding thread, first and after a
     * recall. */
    uint64_t length, rest;
    uint64_t resting_until;
    uint32_t resting_thread;
    uint64_t played_count;
    struct sortie *oldest, *newest, *spares;
    struct deputy **deputies; /* an stb_ds array of all so far, since their paths are still named */

    pthread_mutex_t lock; /* for what follows, and each sortie's `is_back` */
    pthread_cond_t has_work, has_news;
    struct sortie *unclaimed; /* and all after it */
    unsigned count, busy_count;
    bool are_dismissed;
    struct scout_thread threads[SCOUT_LIMIT];
};

void scouts_init(struct scouts *scouts, unsigned limit, const struct geometry *geometry, bool counts_runs);

/* After scouts_recall, and once no path is needed. */
void scouts_free(struct scouts *scouts);

/* Whether they would want more than this backlog to choose from. */
bool scouts_want_more(struct scouts *scouts, const struct loan *backlog);

/* Gives the newest pieces to any that are idle. */
void scouts_send(struct scouts *scouts, struct memtick_reader *reader, const struct loan *backlog,
                 uint64_t window);

/* Waits for the oldest sortie. */
void scouts_await(struct scouts *scouts);

/* Drops all sorties. A scout counts on each of its own being played, so all of them go too. New ones start
 * after a rest that doubles each time. */
void scouts_recall(struct scouts *scouts);

void scouts_drop_oldest(struct scouts *scouts);
