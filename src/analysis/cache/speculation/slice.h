/*
 * A run with one thread is simulated on several cores by dividing it in time. A speculative worker takes a
 * slice of the log from further on, and runs it through empty first-level caches. When the simulation reaches
 * the slice, it corrects and commits the worker's misses (analysis/cache/model/splice.h), and skips that log.
 * The counts are the same whoever takes which slice.
 *
 * order/speculation.c chooses and commits slices, pool.c queues them, and worker.c simulates one.
 */
#pragma once

#include "analysis/cache/encoder.h"
#include "analysis/cache/model/splice.h"
#include "analysis/cache/probes.h"
#include "trace/read/copies.h"
#include "trace/read/worker_decoder.h"

/* Some code, or one event. Each end is an index of the slice's arrays. */
struct segment {
    struct timed_work done;
    uint32_t first_tick;
    uint32_t result_end, mark_end;
    bool is_event;
    struct kept_event event;
};

struct pattern_runs {
    uint32_t pattern; /* among its worker's */
    uint64_t runs;
};

/* The main simulation's numbers for one worker's sites and patterns. These are stb_ds arrays. */
struct site_map {
    uint32_t *sites;
    struct pattern **patterns;
    struct path_definition *unnamed; /* of finished slices, with no number yet; under the pool's lock */
};

enum { SLICE_RESULT_LIMIT = 1 << 20 };

struct slice {
    struct slice *next;
    struct piece_range piece_range;
    uint64_t window; /* the reuse analysis has none shorter */
    bool is_finished;
    _Atomic bool is_cancelled;

    /* The rest is the worker's until the slice is finished. */
    struct site_map *site_map;
    bool has_failed;
    struct access_result *results;
    uint32_t result_count;
    struct segment *segments; /* these are stb_ds arrays */
    struct mark *marks;
    struct residency *residencies;
    uint64_t *values;
    struct path_definition *patterns; /* that the worker had not met */
    struct pattern_runs *runs;
    struct ending ending;
};

/* Its ends are where the segment's own parts of the arrays begin. */
static inline const struct segment *segment_before(const struct slice *slice, const struct segment *segment) {
    static const struct segment nothing;
    return segment == slice->segments ? &nothing : segment - 1;
}

/* ---- worker.c ---- */

struct worker *worker_create(struct worker_decoder *worker_decoder, const struct geometry *geometry,
                             bool counts_runs);
void worker_destroy(struct worker *worker);
void worker_run_slice(struct worker *worker, struct slice *slice);
