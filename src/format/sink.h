/*
 * Where the supervisor sends a run: a trace file, or an analysis that reads it live.
 *
 * Calls come from one thread at a time. Whatever a piece of log refers to (its thread, units and bindings)
 * has been sent before it. Pointers are valid only during a call, except a piece's bytes.
 */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum record_kind {
    RECORD_RUN = 1, /* first, once */
    RECORD_CLOCK,   /* at the start, now and then, and at the end: gives the frequency and the date */
    RECORD_SPACE_START,
    RECORD_SPACE_END,
    RECORD_PROCESS_END,
    RECORD_THREAD_START,
    RECORD_THREAD_END, /* after the thread's last piece */
    RECORD_MODULE_LOAD,
    RECORD_MODULE_UNLOAD,
    RECORD_UNIT,
    RECORD_BINDING,
    RECORD_GAP,
    RECORD_WATERMARK, /* everything that happened before `tsc`, in any thread, has been sent */
    RECORD_RUN_END,   /* last, once every process has ended */
    RECORD_MACHINE,   /* once, before all others */
};

enum run_flags {
    RUN_EXACT_TIME = 1,
    RUN_REFERENCE = 2,   /* every address was logged in full */
    RUN_WINDOWED = 4,    /* only chosen windows or modules were logged */
    RUN_NO_ACCESSES = 8, /* only events were logged */
};

struct record_run {
    uint32_t flags;
    const char *arguments; /* each ends with a NUL */
    size_t arguments_size;
};

struct record_machine {
    uint16_t elf_machine;
    uint32_t page_size;
    uint8_t stack_pointer; /* its register */
};

struct record_clock {
    uint64_t monotonic_ns, realtime_ns;
};

/* An address space, numbered from 1. execve starts an empty one. fork starts a copy of `parent`, with its
 * modules and its entries below `inherited_entries`. A vfork child runs in its parent's until it execs. */
struct record_space {
    uint32_t space, parent, inherited_entries;
    uint32_t pid;
    const char *program;
};

struct record_process_end {
    uint32_t pid;
    int32_t wait_status; /* as from waitpid, or -1 if it could not be learnt */
};

/* Threads are numbered from 1, never reused. A task that execs ends its thread and starts another with
 * `continues` set, which users count as the same thread. */
struct record_thread {
    uint32_t thread, space, pid, tid;
    uint32_t creator; /* the thread that cloned or exec'd it, or 0 */
    bool continues;
    uint64_t stack_pointer, thread_pointer;
};

struct record_module {
    uint32_t space;
    uint64_t start, end, bias; /* an unload sets only space, start and end */
    uint8_t content_hash[16];  /* XXH3-128 of the whole file, in canonical byte order */
    const char *path;
    const void *contents; /* the whole ELF image of a module without a file (the vDSO), or NULL */
    size_t contents_size;
};

/* Units are numbered from 0, in the order sent, and are shared by all spaces. */
struct record_unit {
    uint32_t unit;
    const void *descriptor; /* see format/log.h */
    size_t size;
};

/* In `space`, the unit's entries have the IDs from `first_entry` on. IDs are dense and never reused, but
 * bindings may arrive slightly out of order. */
struct record_binding {
    uint32_t space, unit, first_entry;
    uint64_t bias;
};

/* Something ran that the trace does not hold. */
struct record_gap {
    uint32_t pid, tid;
    const char *reason;
};

struct record_run_end {
    uint64_t blocks_translated;
};

struct record {
    enum record_kind kind;
    uint64_t tsc; /* 0 for units and bindings */
    union {
        struct record_run run;
        struct record_machine machine;
        struct record_clock clock;
        struct record_space space; /* an end sets only `space` */
        struct record_process_end process_end;
        struct record_thread thread; /* an end sets only `thread` */
        struct record_module module;
        struct record_unit unit;
        struct record_binding binding;
        struct record_gap gap;
        struct record_run_end run_end;
    };
};

/* A thread's pieces are sent in order. The bytes lie in memory that the traced program could overwrite. */
struct piece {
    uint32_t thread;
    uint64_t first_tsc, last_tsc;
    const uint8_t *bytes;
    size_t size; /* at most LOG_PIECE_LIMIT */
    /* Called once, from any thread, when the bytes are no longer needed. A thread stalls when about eight
     * of its pieces are held: that is the back-pressure. */
    void (*release)(void *owner);
    void *owner;
    unsigned busy_core; /* for avoid_core(): the core, if only one, that the program keeps busy */
};

enum sink_state {
    SINK_OPEN,
    SINK_FULL,   /* it has all that was asked for: the program goes on unlogged */
    SINK_FAILED, /* likewise, and closing it gives the reason */
};

/* Neither call waits for the reader or for long: the caller also serves translations. A sink that is
 * not open still takes, and releases, whatever it is given. */
struct sink {
    void (*record)(struct sink *sink, const struct record *record);
    enum sink_state (*piece)(struct sink *sink, const struct piece *piece);
    /* How often idle threads' logs are flushed and a watermark is sent. */
    uint32_t watermark_interval_us;
};
