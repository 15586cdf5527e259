/*
 * libmemtick reads a stored trace or a live run as one stream, in time order.
 *
 *   struct memtick_reader *reader = memtick_open(path, NULL, &error);
 *   for (const struct memtick_item *item; (item = memtick_next(reader));)
 *       for (size_t i = 0; i < item->access_count; i++)
 *           use(item->accesses[i].address);
 *   memtick_close(reader);
 *
 * A reader belongs to one thread at a time. What a call returns stays valid until the next reading call,
 * unless stated otherwise. Structures that are returned singly may gain members, and enumerations values.
 * Times are counts of the processor's time-stamp counter ("tsc").
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtick_reader;
struct memtick_batch; /* see batches.h */

struct memtick_error {
    char text[1024]; /* one line: the cause, then the remedy */
};

/* ---- Opening ---------------------------------------------------------------------------------------- */

enum memtick_detail {
    MEMTICK_DETAIL_ACCESSES,     /* reads and writes, merged one by one */
    MEMTICK_DETAIL_INSTRUCTIONS, /* the same, with a MEMTICK_FETCH before each instruction's own */
    MEMTICK_DETAIL_BATCHES,      /* whole batches, in order of their beginnings: several times as fast */
    MEMTICK_DETAIL_RECORDS,      /* no logs at all, so neither accesses nor events */
};

enum memtick_option_flags {
    MEMTICK_WITH_NAMES = 1,        /* for memtick_locate and memtick_identify */
    MEMTICK_WITH_EXACT_TIME = 2,   /* a live run reads the clock at every access */
    MEMTICK_INTERPRET_ONLY = 4,    /* never maps executable memory, and decodes more slowly */
    MEMTICK_MERGE_ELEMENTS = 8,    /* adjacent active elements of one vector operand come as one access */
    MEMTICK_WITH_ALLOCATIONS = 16, /* for memtick_next_allocation; it implies names */
};

/* Zero is the default of every member but `size`. */
struct memtick_options {
    size_t size; /* sizeof(struct memtick_options) */
    enum memtick_detail detail;
    /* Logs wholly outside these times are skipped, through the file's index. Records never are. */
    uint64_t from_tsc, to_tsc;
    /* Reads only one share, counted from 0, of the logs, so that several readers can divide a file. */
    uint32_t share, share_count;
    /* Leaves out reads and writes that start outside this range, whose end is excluded. Not for batches. */
    uint64_t from_address, to_address;
    uint64_t tid;   /* reads only this thread's logs */
    uint64_t flags; /* enum memtick_option_flags */
};

/* Opens a trace, or another tool's text. Returns NULL, with the reason, if it cannot be read at all.
 * `options` and `error` may be NULL. */
struct memtick_reader *memtick_open(const char *path, const struct memtick_options *options,
                                    struct memtick_error *error);

/* Starts a program, found through PATH, and reads it as it runs. `arguments` ends with NULL and outlives the
 * reader. The calling thread's signals are blocked until the stream ends. Meanwhile the client's other
 * threads must block all signals too, and none may start or wait for a process. */
struct memtick_reader *memtick_run(char *const *arguments, const struct memtick_options *options,
                                   struct memtick_error *error);

/* After a live run, waits for the program, which goes on unlogged. */
void memtick_close(struct memtick_reader *reader);

/* ---- The stream ------------------------------------------------------------------------------------- */

/* Numbers count from 1 and are never reused. An execve ends one thread and starts another. */
struct memtick_thread {
    uint32_t number, space, pid, tid;
    uint32_t cpu; /* where it was last seen running */
};

enum memtick_access_kind { MEMTICK_READ = 1, MEMTICK_WRITE = 2, MEMTICK_FETCH = 3 };

enum memtick_branch {
    MEMTICK_BRANCH_NONE,
    MEMTICK_BRANCH_JUMP,
    MEMTICK_BRANCH_CONDITIONAL,
    MEMTICK_BRANCH_INDIRECT_JUMP,
    MEMTICK_BRANCH_CALL,
    MEMTICK_BRANCH_INDIRECT_CALL,
    MEMTICK_BRANCH_RETURN,
    MEMTICK_BRANCH_SYSCALL,
};

enum memtick_access_flags {
    MEMTICK_INTERPOLATED = 1, /* the time was not measured, but lies between two that were */
    MEMTICK_ATOMIC = 2,
    MEMTICK_MODIFY = 4, /* either half of a read-modify-write */
    MEMTICK_TAKEN = 8,  /* a fetch of a branch that was taken */
};

struct memtick_access {
    uint64_t tsc, pc, address;
    const uint8_t *code; /* a fetch's `size` bytes, valid until the reader is closed; else NULL */
    uint32_t size;
    uint8_t kind;   /* enum memtick_access_kind */
    uint8_t flags;  /* enum memtick_access_flags */
    uint8_t branch; /* a fetch's enum memtick_branch */
};

/* Something that a thread did, in order with its accesses. */
enum memtick_event_kind {
    MEMTICK_EVENT_SYSCALL = 1,       /* number, six arguments */
    MEMTICK_EVENT_SYSCALL_END = 2,   /* number, result; -512 if it will be restarted */
    MEMTICK_EVENT_STALL = 3,         /* tsc since which the thread was waiting for memtick */
    MEMTICK_EVENT_SIGNAL = 4,        /* signal, interrupted pc, handler */
    MEMTICK_EVENT_SIGNAL_RETURN = 5, /* pc at which the thread goes on */
    MEMTICK_EVENT_WINDOW = 6,        /* 1 where logging starts, 0 where it stops */
    MEMTICK_EVENT_FINALISED = 7,     /* an address in a rewritten file whose destructors have run */
    MEMTICK_EVENT_THREAD_NAME = 8,   /* tid, or 0 for this thread; then 16 bytes of text, ending with a NUL */
    /* 16 to 31 describe allocations. */
};

struct memtick_event {
    uint64_t tsc;
    uint32_t kind; /* enum memtick_event_kind */
    uint32_t value_count;
    const uint64_t *values; /* the first eight can always be read, and are 0 past `value_count` */
};

/* Something that happened to the run. Each kind sets `tsc` and the members named here. */
enum memtick_record_kind {
    MEMTICK_RUN = 1,           /* flags; data holds the arguments, each ending with a NUL */
    MEMTICK_CLOCK = 2,         /* monotonic_ns, realtime_ns */
    MEMTICK_SPACE_START = 3,   /* space, pid, text (the program); parent, the space that a fork copied */
    MEMTICK_SPACE_END = 4,     /* space */
    MEMTICK_PROCESS_END = 5,   /* pid, wait_status (-1 if unknown) */
    MEMTICK_THREAD_START = 6,  /* thread, space, pid, tid, parent (its creator), continues, both pointers */
    MEMTICK_THREAD_END = 7,    /* thread, space, pid, tid */
    MEMTICK_MODULE_LOAD = 8,   /* space, start, end, bias, content_hash, text (the path); data, if kept */
    MEMTICK_MODULE_UNLOAD = 9, /* space, start, end */
    MEMTICK_GAP = 12,          /* pid, tid, text (the reason): something ran that the trace does not hold */
    MEMTICK_RUN_END = 14,      /* blocks_translated */
};

enum memtick_run_flags {
    MEMTICK_RUN_EXACT_TIME = 1,
    MEMTICK_RUN_REFERENCE = 2,   /* every address was logged in full */
    MEMTICK_RUN_WINDOWED = 4,    /* only chosen windows or modules were logged */
    MEMTICK_RUN_NO_ACCESSES = 8, /* only events were logged */
    MEMTICK_RUN_IMPORTED = 256,  /* read from another tool's text: no code bytes, modules or events */
};

struct memtick_record {
    enum memtick_record_kind kind;
    uint32_t flags; /* enum memtick_run_flags */
    uint64_t tsc;
    uint32_t thread, space, pid, tid, parent;
    uint32_t continues; /* 1 if the thread is its parent after an execve: users count the two as one */
    int32_t wait_status;
    uint64_t stack_pointer, thread_pointer;
    uint64_t start, end, bias;
    uint64_t monotonic_ns, realtime_ns;
    uint64_t blocks_translated;
    uint8_t content_hash[16]; /* XXH3-128 of the whole file */
    const char *text;         /* never NULL */
    const void *data;
    size_t data_size;
    uint32_t machine; /* as in the summary; every kind sets it */
};

/* One of: some accesses of one thread, an event, a record or a batch. The others are 0 or NULL, except that
 * a batch that holds an event also sets `event`. */
struct memtick_item {
    const struct memtick_thread *thread; /* NULL for a record */
    const struct memtick_access *accesses;
    size_t access_count;
    const struct memtick_event *event;
    const struct memtick_record *record;
    const struct memtick_batch *batch;
};

/* Returns NULL at the end. Times never go back. Damaged parts are left out, and reported as warnings. If
 * memory runs out, the stream ends with the summary's `failure`. */
const struct memtick_item *memtick_next(struct memtick_reader *reader);

/* ---- Names ------------------------------------------------------------------------------------------ */

/* These calls answer for the moment that the stream has reached, and return NULL without MEMTICK_WITH_NAMES.
 * An answer is valid until the next, and its texts until the reader is closed. */

struct memtick_location {
    const char *module;   /* a path, "[vdso]", "[jit]" or "[anonymous]" */
    const char *function; /* the innermost, even if inlined; without a symbol, like "libz.so.1+0x3a10" */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* 0 if unknown */
};

const struct memtick_location *memtick_locate(struct memtick_reader *reader, uint32_t space, uint64_t pc);

struct memtick_object {
    uint32_t number;      /* dense; 0 if unknown; the same for all blocks allocated from one call stack */
    const char *name;     /* "stats", "heap block from make_table", "stack of thread 4711" */
    uint64_t start, size; /* of this variable, block or mapping */
    uint32_t stack;       /* the call stack that allocated or mapped it, or 0 */
};

const struct memtick_object *memtick_identify(struct memtick_reader *reader, uint32_t space,
                                              uint64_t address);

/* A call stack's frames, with inlined ones, from the innermost at depth 0. NULL past the outermost. Equal
 * stacks have the same number, and numbers are dense. */
const struct memtick_location *memtick_stack_frame(struct memtick_reader *reader, uint32_t stack,
                                                   size_t depth);

/* "openat", by the numbering of the summary's `machine`; or NULL. */
const char *memtick_system_call_name(uint32_t machine, uint64_t number);

/* ---- Allocations ------------------------------------------------------------------------------------ */

enum memtick_change {
    MEMTICK_ALLOCATED,
    MEMTICK_FREED,
    MEMTICK_RESIZED, /* the block ends, and the next change allocates its successor */
    MEMTICK_LEAKED,  /* its process ended, or the trace did */
};

enum memtick_block_kind { MEMTICK_HEAP_BLOCK, MEMTICK_POOL_BLOCK, MEMTICK_MAPPING };

/* Every block is allocated once and ends once, except that a mapping may end in parts. */
struct memtick_allocation {
    enum memtick_change change;
    enum memtick_block_kind kind;
    uint64_t start, size;
    uint64_t allocated_tsc;
    uint32_t stack; /* that allocated it */
};

/* The next change that the stream has passed, or NULL. They pile up until they are taken, so take them all
 * after each item, and once more at the end. It needs MEMTICK_WITH_ALLOCATIONS. */
const struct memtick_allocation *memtick_next_allocation(struct memtick_reader *reader);

/* ---- How it went ------------------------------------------------------------------------------------ */

/* As far as the reader has got. Valid until it is closed. */
struct memtick_summary {
    bool complete;   /* every process ended, the file was closed, and nothing was damaged */
    bool capped;     /* logging stopped at a size limit */
    bool tail_only;  /* the oldest logs were dropped to keep the newest */
    uint32_t flags;  /* enum memtick_run_flags */
    int wait_status; /* the program's, once a live run has ended; else -1 */
    uint64_t first_tsc, last_tsc;
    double ticks_per_second;             /* 0 until two clock records have been read */
    uint64_t realtime_ns;                /* the date at `first_tsc`, or 0 */
    uint64_t bytes_read, bytes_in_all;   /* of a file; 0 if live */
    uint64_t log_bytes;                  /* before compression */
    uint64_t damaged_chunks, lost_logs;  /* parts of the file; pieces of log that did not decode in full */
    uint64_t clamped_stamps, worst_step; /* stamps that went back, and by how many ticks at most */
    uint64_t late_batches;               /* arrived after later ones had been merged */
    const char *failure;                 /* why reading stopped early and the result is void, or NULL */
    uint32_t format_version;             /* of a trace */
    uint32_t machine, page_size;         /* that the program ran on; the first is an EM_ number of <elf.h> */
};

const struct memtick_summary *memtick_summary(struct memtick_reader *reader);

/* After the end: one line for each thing that a user should know about the data, then NULL. */
const char *memtick_warning(struct memtick_reader *reader, size_t index);

#ifdef __cplusplus
}
#endif
