/*
 * Cores with private caches and TLBs, kept coherent under one shared cache. It does no I/O and knows no
 * names or times: the caller chooses the order. docs/cache-model.md defines the model.
 */
#pragma once

#include "analysis/cache/model/geometry.h"
#include "analysis/cache/model/request.h"

enum cause {
    CAUSE_COLD,
    CAUSE_CAPACITY, /* includes conflicts, unless the geometry asks for them */
    CAUSE_CONFLICT,
    CAUSE_TRUE_SHARING,
    CAUSE_FALSE_SHARING,
    CAUSE_COUNT,
};

static inline bool is_sharing(enum cause cause) {
    return cause >= CAUSE_TRUE_SHARING;
}

/* After another core has lost a line, this many accesses to it are watched, byte by byte. */
enum { WATCH_LENGTH = 1024 };

struct machine_counts {
    uint64_t misses[LEVEL_COUNT][CAUSE_COUNT]; /* a TLB's are all under CAUSE_CAPACITY */
    uint64_t invalidations;                    /* copies removed by another core's write */
    uint64_t upgrades;                         /* writes that hit a line in the Shared state */
    uint64_t prefetches, useful_prefetches;
};

enum result_flags {
    RESULT_CONTENDED = 1, /* an access to a line that has had a coherence miss, and is watched or misses */
    /* These are for machine_complete. */
    RESULT_LEAVES_CORE = 2,
    RESULT_UNTOUCHED = 4,
    RESULT_RELOCATED = 8,
    RESULT_PENDING = 16, /* it left the first level on its way to the second: see fast_path.h */
};

enum marker {
    MARKER_NONE,
    MARKER_REQUESTER, /* names the thread and core of the results that follow */
    MARKER_CONTENDED, /* the number of the next result's line: from 1, in order of their first coherence
                         misses */
    MARKER_REAL_LINE,
    MARKER_SPACE_END,
};

/* What became of the part of a request that lies in one line. Or else a marker for the results that follow.
 */
struct access_result {
    union {
        request part; /* its place is the line's way in the first level */
        struct {
            uint32_t thread, space;
        } requester;
        uint64_t line_number, real_line;
    };
    union {
        uint32_t site;
        uint32_t core; /* of the requester */
    };
    uint8_t missed; /* a bit for each enum level */
    uint8_t cause;  /* of the first level's miss */
    uint8_t flags, marker;
};

/* The last four members as one word, so that one test can look at them all. */
#define STATUS_WORD(missed, cause, flags, marker) \
    ((uint32_t)(missed) | (uint32_t)(cause) << 8 | (uint32_t)(flags) << 16 | (uint32_t)(marker) << 24)

static inline uint32_t status_of(const struct access_result *result) {
    uint32_t status;
    __builtin_memcpy(&status, (const char *)result + offsetof(struct access_result, missed), sizeof status);
    return status;
}

static inline void set_status(struct access_result *result, uint32_t status) {
    __builtin_memcpy((char *)result + offsetof(struct access_result, missed), &status, sizeof status);
}

enum { TLB_MISSES = 1 << LEVEL_ITLB | 1 << LEVEL_DTLB };

enum { PAGE_RESULTS = 1 << 14 };

/* Readers and writers of a page both prefetch so far ahead: it is in the cache of the core that had it last.
 */
enum { RESULTS_AHEAD = 256 };

struct machine_observer {
    void *context;
    /* Takes the page with the latest results, and returns an empty one. It is first called with none. Each
     * page must go through machine_complete, which makes its results whole. NULL if none are wanted. */
    struct access_result *(*exchange_page)(void *context, size_t count);
    /* Waits until all pages so far have been completed. If it is given, more of the work is left to
     * completion, and the counts cannot be restarted. */
    void (*await_completion)(void *context);
    /* Asked once machine_remap has been called: whether the 4 KiB page at `address` is shared between
     * spaces. If so, it gives a small number for what is mapped, and the page's offset in that. */
    bool (*locate)(void *context, uint32_t space, uint64_t address, uint32_t *backing, uint64_t *offset);
};

/* Requests of one thread. Sites tell instructions apart, for the observer and the stride prefetcher. Where
 * requests in a row have sites in a row, only the first need be in `sites`: the others have a place. */
struct requester {
    const request *requests;
    const uint32_t *sites;
    uint32_t core, space, thread;
};

enum { RUN_LIMIT = 1 << 20 };

struct machine;
struct reuse;

/* The geometry must have passed geometry_finish. */
struct machine *machine_create(const struct geometry *geometry, const struct machine_observer *observer);
void machine_destroy(struct machine *machine);

/* Carries out the requester's first `count` requests, at most RUN_LIMIT. */
void machine_run(struct machine *machine, const struct requester *requester, size_t count);

/* A line is contended if two cores take it in turn within so long. */
enum { CONTENTION_INTERVAL = 1 << 15 };

/* Lets the caller, who chooses the order, tell when the order matters. */
struct contention_alarm {
    uint64_t time;   /* the caller keeps it up, in any unit */
    bool is_raised;  /* since the caller cleared it */
    uint32_t site;   /* of the latest request that raised it */
    uint64_t *limit; /* is set to 0 whenever the alarm is raised; or NULL */
};

struct contention_alarm *machine_alarm(struct machine *machine);

/* Whether generated code can run on it: see probe.h. */
bool machine_takes_probes(const struct machine *machine);

/* From now on, or until it is given NULL, the machine shows `reuse` the data requests that it carries out. It
 * must take probes, and `reuse` must be stable. The second call then stands in for reuse_advance. */
void machine_feed(struct machine *machine, struct reuse *reuse);
void machine_advance_reuse(struct machine *machine, uint64_t time);

/* The first says how many results are on the page so far. The second exchanges the page for an empty one. */
size_t machine_result_count(const struct machine *machine);
void machine_flush(struct machine *machine);

/* Any one thread may call these while the machine runs. The first takes the pages in their order. */
void machine_complete(struct machine *machine, struct access_result *results, size_t count);
void machine_restart_completed_counts(struct machine *machine);

/* Says that the answers of `locate` have changed, and that it may now find the given bytes of a space shared.
 * That goes for a new space too, which has inherited them. */
void machine_remap(struct machine *machine, uint32_t space, uint64_t address, uint64_t size);

/* Frees what is known of a space, or of what `locate` has named, that will not be used again. */
void machine_forget(struct machine *machine, uint32_t space);
void machine_forget_backing(struct machine *machine, uint32_t backing);

/* Once all results have been completed. */
struct machine_counts machine_counts(struct machine *machine);

/* Flushes first. An observer must restart the completed counts too, when it has completed that page. */
void machine_restart_counts(struct machine *machine);

/* A bit for each byte of its line that the part covers; for lines above 64 bytes, for each 64th of it. */
static inline uint64_t line_mask(request part, unsigned line_bits) {
    unsigned grain = line_bits > 6 ? line_bits - 6 : 0;
    uint64_t offset = request_address(part) & ((UINT64_C(1) << line_bits) - 1);
    uint64_t first = offset >> grain, last = (offset + request_size(part) - 1) >> grain;
    return UINT64_MAX >> (63 - (last - first)) << first;
}
