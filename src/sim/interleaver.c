/*
 * Switching threads for every request would cost more than the model. But what stays within a core, on lines
 * that nobody contends for, can be reordered freely. So a thread runs on through that, and yields at anything
 * else.
 */
#include "sim/interleaver.h"

#include "base/memory.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* This bounds how late the first invalidation of a line can be. */
enum { RUN_AHEAD = 256 };

/* A load is stamped after it and a store before it, so within one tick the store is first. */
#define AFTER_THE_STAMP 0.25

void interleaver_init(struct interleaver *interleaver, struct machine *machine, uint32_t cores,
                      bool is_exact) {
    *interleaver = (struct interleaver){machine, cores ? cores : CORE_LIMIT, is_exact ? 0 : RUN_AHEAD};
}

void interleaver_free(struct interleaver *interleaver) {
    for (size_t i = 0; i < arrlenu(interleaver->lanes); i++)
        interleaver_end_thread(interleaver, (uint32_t)i);
    arrfree(interleaver->lanes);
    arrfree(interleaver->active);
    machine_destroy(interleaver->machine);
}

/* The first idle core; or else, in turn, one with the fewest threads. */
static uint32_t choose_core(struct interleaver *interleaver) {
    const uint32_t *threads = interleaver->core_threads;
    uint32_t limit = interleaver->core_limit, best = 0;
    while (best < limit && threads[best])
        best++;
    if (best == limit) {
        best = (interleaver->last_core + 1) % limit;
        for (uint32_t i = 2; i <= limit; i++)
            if (threads[(interleaver->last_core + i) % limit] < threads[best])
                best = (interleaver->last_core + i) % limit;
    }
    interleaver->has_shared_a_core |= interleaver->core_threads[best]++ > 0;
    if (best >= interleaver->cores_used)
        interleaver->cores_used = best + 1;
    return interleaver->last_core = best;
}

static struct lane *lane_of(struct interleaver *interleaver, uint32_t thread) {
    while (arrlenu(interleaver->lanes) <= thread)
        arrput(interleaver->lanes, NULL);
    if (!interleaver->lanes[thread]) {
        struct lane *lane = interleaver->lanes[thread] = allocate(1, sizeof *lane);
        lane->strand.thread = thread;
        lane->strand.core = choose_core(interleaver);
    }
    return interleaver->lanes[thread];
}

static double time_of(const struct lane *lane, uint32_t index) {
    if (index < lane->head)
        return lane->begin;
    if (index >= lane->count - lane->tail)
        return lane->end + AFTER_THE_STAMP;
    return lane->begin + lane->interval * (index - lane->head + 0.5);
}

/* How many of the lane's requests are earlier than a time that is not before its beginning. */
static uint32_t count_before(const struct lane *lane, double time) {
    if (time >= lane->end)
        return time > lane->end + AFTER_THE_STAMP ? lane->count : lane->count - lane->tail;
    return lane->head + (uint32_t)((time - lane->begin) * lane->rate + 0.4999);
}

/* On a tie the lane that has just run goes last. */
static void sink_first(struct lane **heap, size_t count) {
    struct lane *lane = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->time < heap[child]->time;
        if (lane->time < heap[child]->time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = lane;
}

static void activate(struct interleaver *interleaver, struct lane *lane) {
    size_t at = arrlenu(interleaver->active);
    arrput(interleaver->active, lane);
    for (; at && interleaver->active[(at - 1) / 2]->time > lane->time; at = (at - 1) / 2)
        interleaver->active[at] = interleaver->active[(at - 1) / 2];
    interleaver->active[at] = lane;
    lane->is_active = true;
}

/* Runs the earliest lane until another's turn, or until `limit`. */
static void take_turn(struct interleaver *interleaver, double limit) {
    struct lane **heap = interleaver->active, *lane = heap[0];
    size_t active = arrlenu(heap);
    for (size_t child = 1; child <= 2 && child < active; child++)
        limit = heap[child]->time < limit ? heap[child]->time : limit;
    uint32_t before = limit > lane->time ? count_before(lane, limit) : 0, left = lane->count - lane->next;
    uint32_t due = before > lane->next ? before - lane->next : 1;
    uint32_t allowed = due + interleaver->run_ahead < left ? due + interleaver->run_ahead : left;

    size_t done = machine_run(interleaver->machine, &lane->strand, due < left ? due : left, allowed);
    lane->next += (uint32_t)done;
    lane->strand.requests += done;
    lane->strand.sites += done;
    if (lane->next < lane->count) {
        lane->time = time_of(lane, lane->next);
    } else {
        lane->is_active = false;
        heap[0] = heap[--active];
        (void)arrpop(heap);
    }
    sink_first(heap, active);
}

void interleaver_catch_up(struct interleaver *interleaver, uint32_t thread, double time) {
    const struct lane *own = thread < arrlenu(interleaver->lanes) ? interleaver->lanes[thread] : NULL;
    while (arrlenu(interleaver->active) && interleaver->active[0]->time < time)
        take_turn(interleaver, time);
    while (own && own->is_active)
        take_turn(interleaver, own->end + 2 * AFTER_THE_STAMP);
}

const struct strand *interleaver_make_way(struct interleaver *interleaver, uint32_t thread, uint32_t space,
                                          double time) {
    interleaver_catch_up(interleaver, thread, time);
    struct lane *lane = lane_of(interleaver, thread);
    lane->strand.space = space;
    return &lane->strand;
}

void interleaver_add(struct interleaver *interleaver, uint32_t thread, const struct stretch *stretch,
                     const struct page *page) {
    interleaver_catch_up(interleaver, thread, stretch->begin);
    if (!stretch->count)
        return;
    struct lane *lane = lane_of(interleaver, thread);
    uint32_t spread = stretch->count - stretch->head - stretch->tail;
    double span = stretch->end - stretch->begin;
    lane->next = 0;
    lane->count = stretch->count;
    lane->head = stretch->head;
    lane->tail = stretch->tail;
    lane->begin = stretch->begin;
    lane->end = stretch->end;
    lane->interval = spread ? span / spread : 0;
    lane->rate = span > 0 ? spread / span : 0;
    lane->time = time_of(lane, 0);
    lane->strand.requests = page->requests + stretch->first;
    lane->strand.sites = page->sites + stretch->first;
    lane->strand.space = stretch->space;
    activate(interleaver, lane);
    if (stretch->is_alone)
        interleaver_catch_up(interleaver, thread, stretch->begin);
}

void interleaver_end_thread(struct interleaver *interleaver, uint32_t thread) {
    struct lane *lane = thread < arrlenu(interleaver->lanes) ? interleaver->lanes[thread] : NULL;
    if (!lane)
        return;
    interleaver_catch_up(interleaver, thread, -INFINITY);
    interleaver->core_threads[lane->strand.core]--;
    interleaver->lanes[thread] = NULL;
    arrfree(lane->kept_requests);
    arrfree(lane->kept_sites);
    free(lane);
}

void interleaver_leave_page(struct interleaver *interleaver) {
    for (size_t i = 0; i < arrlenu(interleaver->active); i++) {
        struct lane *lane = interleaver->active[i];
        size_t left = lane->count - lane->next;
        arrsetcap(lane->kept_requests, left);
        arrsetcap(lane->kept_sites, left);
        for (size_t j = 0; j < left; j++) {
            lane->kept_sites[j] = request_site(lane->strand.requests[j], lane->strand.sites + j);
            lane->kept_requests[j] = lane->strand.requests[j] & ~REQUEST_PLACE_MASK;
        }
        lane->strand.requests = lane->kept_requests;
        lane->strand.sites = lane->kept_sites;
    }
}
