/* Counts what a trace holds, on all cores. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

enum { SYSCALL_NUMBER_LIMIT = 1024 }; /* higher ones are counted with the last */

struct counts {
    uint64_t instructions, reads, writes;
};

struct statistics_process {
    uint32_t pid, thread_count;
    char *program; /* the last that it ran */
    bool has_ended;
    int wait_status;
    struct counts counts;
};

struct statistics_thread {
    uint32_t pid, tid;
    size_t process; /* an index */
    struct counts counts;
};

struct statistics_gap {
    uint32_t pid, tid;
    char *reason;
};

struct statistics_module {
    char *key;      /* its path */
    uint64_t value; /* how often it was loaded */
};

struct event_counts {
    uint64_t syscalls[SYSCALL_NUMBER_LIMIT];
    uint64_t signals, stalled_ticks;
};

/* The lists are stb arrays. */
struct statistics {
    char **arguments;
    struct statistics_process *processes;
    struct statistics_thread *threads; /* one that lives through an execve is listed once */
    struct statistics_gap *gaps;
    struct statistics_module *modules; /* an stb string map */
    struct counts counts;
    struct event_counts events;
    uint64_t blocks_translated;
};

/* Returns a reader that has reached the end and whose summary covers the whole file, or NULL. `progress` is
 * called often, on the calling thread. */
struct memtick_reader *statistics_take(struct statistics *statistics, const char *path,
                                       void (*progress)(struct memtick_reader *reader),
                                       struct memtick_error *error);
void statistics_free(struct statistics *statistics);
