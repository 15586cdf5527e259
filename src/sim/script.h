/*
 * The simulator is three threads in a row:
 *
 *   reader -> order.h -> encoder.c  ==script==>  runner.c -> interleaver.c -> machine  ==ledger==>  blame.c
 *
 * The first decodes the run, puts its batches in order and packs them as requests. The second owns the
 * machines, unless the first has borrowed them (direct.h), and perhaps has help (sortie.h). The third owns
 * the names. A script is a row of pages, each with some requests and the cues that explain them.
 */
#pragma once

#include "cachesim/request.h"
#include "memtick/batches.h"

#include <stb_ds.h>

/* The encoder writes whole vectors, which may reach into the slack. */
enum { PAGE_REQUESTS = 1 << 15, PAGE_SLACK = 256, PAGE_CUES = 1 << 12, SCRIPT_PAGES = 24 };

struct work {
    uint64_t instructions, reads, writes;
};

static inline void work_add(struct work *sum, const struct work *more) {
    sum->instructions += more->instructions;
    sum->reads += more->reads;
    sum->writes += more->writes;
}

/* Requests that one thread made between two times. The first `head` of them were made at `begin`, the last
 * `tail` at `end`, and the rest at even intervals. */
struct stretch {
    uint32_t space;
    uint32_t first, count, head, tail;
    bool is_alone; /* no other thread runs before its end */
    double begin, end;
    struct work work;
};

/* Only a damaged trace reaches the limit. */
static inline uint64_t whole_time(double time) {
    return time < 0x1p50 ? (uint64_t)(int64_t)time : UINT64_C(1) << 50;
}

enum cue_kind {
    CUE_STRETCH,
    CUE_EVENT,
    CUE_RECORD,
    CUE_PATTERN, /* a path that has not run before */
    CUE_RESTART, /* the warm-up is over */
};

/* Times count from the run's start: instructions of the ideal machine, or ticks. Stretches and events come in
 * order of their beginnings. */
struct cue {
    enum cue_kind kind;
    uint32_t thread;
    union {
        struct stretch stretch;
        struct {
            double time;
            uint64_t tsc;
            uint32_t kind, first_value, value_count;
        } event;
        struct {
            double time;
            struct memtick_record *copy; /* the receiver frees it */
        } record;
        struct {
            const struct memtick_path *path;
            uint64_t bias;
            uint32_t space, fetch_count; /* its fetches, then its operands, are the next sites */
        } pattern;
    };
};

struct page {
    request requests[PAGE_REQUESTS + PAGE_SLACK];
    uint32_t sites[PAGE_REQUESTS + PAGE_SLACK];
    size_t request_count;
    struct cue *cues; /* stb_ds arrays */
    uint64_t *values;
};

#define empty_array(array) ((array) ? stbds_header(array)->length = 0 : 0)

/* Copies an event's values to the end of an stb_ds array, and returns the index of the first. */
uint32_t keep_values(uint64_t **values, const struct memtick_event *event);

/* The event of a cue. */
static inline struct memtick_event event_of(const struct cue *cue, const uint64_t *values) {
    return (struct memtick_event){cue->event.tsc, cue->event.kind, cue->event.value_count,
                                  values + cue->event.first_value};
}

/* One block that also holds the record's text and data. */
struct memtick_record *record_copy(const struct memtick_record *record);

/* Fetches are cut where the smallest common line ends, so that few of them straddle lines. */
enum { FETCH_SIZE = 64 };
