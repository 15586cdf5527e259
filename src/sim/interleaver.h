/* Gives threads their cores on one machine, and merges their stretches by time, request by request. */
#pragma once

#include "cachesim/machine.h"
#include "sim/script.h"

/* What is left of one thread's latest stretch. */
struct lane {
    double time; /* of its next request */
    uint32_t next, count, head, tail;
    double begin, end, interval, rate;
    struct strand strand; /* from the next request on */
    bool is_active;
    request *kept_requests; /* stb_ds arrays that outlast the stretch's page */
    uint32_t *kept_sites;
};

struct interleaver {
    struct machine *machine;
    uint32_t core_limit;
    uint32_t run_ahead;   /* how many requests a thread may be ahead of its turn */
    struct lane **lanes;  /* an stb_ds array, by thread; NULL unless it is alive and has run */
    struct lane **active; /* an stb_ds array: a heap, earliest first */

    uint32_t core_threads[CORE_LIMIT];
    uint32_t last_core, cores_used;
    bool has_shared_a_core; /* between threads at once */
};

/* Takes over the machine. */
void interleaver_init(struct interleaver *interleaver, struct machine *machine, uint32_t cores,
                      bool is_exact);
void interleaver_free(struct interleaver *interleaver);

void interleaver_add(struct interleaver *interleaver, uint32_t thread, const struct stretch *stretch,
                     const struct page *page);

/* Carries out all that is earlier than `time`, and all of the thread's own. */
void interleaver_catch_up(struct interleaver *interleaver, uint32_t thread, double time);

/* Catches up likewise, for a thread that is about to run by itself. Returns its strand, without requests. */
const struct strand *interleaver_make_way(struct interleaver *interleaver, uint32_t thread, uint32_t space,
                                          double time);

void interleaver_end_thread(struct interleaver *interleaver, uint32_t thread);

/* Call before the page is released. */
void interleaver_leave_page(struct interleaver *interleaver);
