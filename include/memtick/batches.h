/*
 * The fast level of libmemtick: what a thread ran between two readings of the clock, with nothing expanded.
 *
 *   const uint64_t *address = batch->addresses;
 *   for (size_t i = 0; i < batch->step_count; i++) {
 *       const struct memtick_path *path = batch->steps[i].path;
 *       if (path->repeats)
 *           use_range(path, address);
 *       else
 *           for (uint32_t j = 0; j < path->site_count; j++)
 *               use(&path->sites[j], address[j]);
 *       address += path->address_count;
 *   }
 */
#pragma once

#include "memtick.h"

#ifdef __cplusplus
extern "C" {
#endif

struct memtick_instruction {
    uint64_t address;    /* add the step's bias for the pc */
    const uint8_t *code; /* `length` bytes */
    uint8_t length;
    uint8_t branch; /* enum memtick_branch */
    bool taken;     /* a branch that was taken, on this path */
};

enum memtick_site_flags {
    MEMTICK_SITE_READS = 1,
    MEMTICK_SITE_WRITES = 2, /* with MEMTICK_SITE_READS: a read, then a write */
    MEMTICK_SITE_ATOMIC = 4,
    MEMTICK_SITE_AT_BEGIN = 8, /* it happened at the batch's begin_tsc */
    MEMTICK_SITE_AT_END = 16,  /* at its end_tsc; with neither flag, somewhere between */
};

/* A memory operand. */
struct memtick_site {
    uint64_t instruction; /* its instruction's address; add the step's bias for the pc */
    uint32_t size;
    uint8_t flags; /* enum memtick_site_flags */
    uint8_t after; /* how many of the path's instructions have begun: 0 if its own is in an earlier step */
};

/*
 * Contiguous code that ran from end to end. Paths never change, are shared by all threads and processes, and
 * stay valid until the reader is closed. A path belongs to one module's contents, or to one piece of
 * generated code, so a name found for it once stays true.
 *
 * Each active element of a gather, scatter or masked move is one step of a path with no instructions and one
 * site. A repeated string instruction's accesses are one step of a path with no instructions that `repeats`:
 * its addresses are each site's first, the count (1 or more), and the signed stride. Each element visits
 * every site in turn.
 */
struct memtick_path {
    uint32_t site_count;
    uint32_t address_count; /* how many of the batch's addresses a step takes: site_count, +2 if it repeats */
    uint32_t instruction_count;
    bool repeats;
    uint64_t address; /* of its code; add the step's bias */
    uint32_t code_size;
    uint32_t number;        /* from 0, dense, in order of first use */
    uint32_t first_site;    /* sites are numbered densely too: first_site + j */
    uint32_t reads, writes; /* for each step, or each element if it repeats */
    const struct memtick_site *sites;
    const struct memtick_instruction *instructions;
    void *user; /* starts as NULL; the only member that a client may write */
};

struct memtick_step {
    struct memtick_path *path;
    uint64_t bias; /* where the code was loaded */
};

/* Usually some tens of steps; it may have none, as over a system call. Within a thread, times never go
 * back. A batch with an event has no steps, and begins and ends at the event's time. */
struct memtick_batch {
    const struct memtick_thread *thread;
    uint64_t begin_tsc, end_tsc;
    const struct memtick_step *steps;
    const uint64_t *addresses;
    size_t step_count, address_count;
    uint64_t instruction_count;
    const struct memtick_event *event; /* or NULL */
    uint32_t cpu;                      /* as last seen */
};

struct memtick_counts {
    uint64_t reads, writes;
};

static inline struct memtick_counts memtick_count(const struct memtick_batch *batch) {
    struct memtick_counts counts = {0, 0};
    const uint64_t *addresses = batch->addresses;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        uint64_t times = __builtin_expect(path->repeats, false) ? addresses[path->site_count] : 1;
        counts.reads += path->reads * times;
        counts.writes += path->writes * times;
        addresses += path->address_count;
    }
    return counts;
}

/* The time of the `index`th of `count` things spread over a batch: strictly inside it, if there is room. */
static inline uint64_t memtick_interpolate(const struct memtick_batch *batch, uint64_t index,
                                           uint64_t count) {
    uint64_t span = batch->end_tsc - batch->begin_tsc;
    if (span < 2)
        return batch->begin_tsc;
    return batch->begin_tsc + 1 + (uint64_t)((__uint128_t)(span - 1) * index / count);
}

/*
 * ---- Reading in an order of your own ----
 *
 * Use these instead of memtick_next, never beside it. Only memtick_fetch waits. Keep reading every thread
 * that is ready before long: a live thread stalls once about 2 MiB of its log is unread, and another thread
 * may be waiting for it. The horizon moves on regardless, so bound any wait for a thread by the horizon.
 */

/* Takes in a little more of the file, or waits for the live run's next delivery. False once there is none. */
bool memtick_fetch(struct memtick_reader *reader);

/* Everything that happened before this time has been fetched. UINT64_MAX once memtick_fetch is false. */
uint64_t memtick_horizon(const struct memtick_reader *reader);

/* The earliest fetched record that has not been read, or NULL. Earlier ones may yet arrive, unless its time
 * is below the horizon. Reading a thread's end does not discard its unread batches. */
const struct memtick_record *memtick_record_peek(struct memtick_reader *reader);
const struct memtick_record *memtick_record_read(struct memtick_reader *reader);

enum memtick_thread_state {
    MEMTICK_THREAD_READY, /* its next batch begins at `tsc` */
    MEMTICK_THREAD_IDLE,  /* nothing more has been fetched, so it logged nothing before the horizon */
    MEMTICK_THREAD_DONE,  /* it has ended and been read in full */
};

enum memtick_thread_state memtick_thread_peek(struct memtick_reader *reader, uint32_t thread, uint64_t *tsc);

/* NULL unless the thread is ready. The batch stays valid until the next peek or read of the same thread. */
const struct memtick_batch *memtick_thread_read(struct memtick_reader *reader, uint32_t thread);

#ifdef __cplusplus
}
#endif
