/* Gives call stacks the small IDs that events carry, and defines each in the log: see abi/heap_events.h. */
#pragma once

#include "runtime/system.h"

struct thread;

enum { LOGGED_DEPTH = 128 };

/* A tree of frames, from the outermost in. Successive stacks mostly share their outer part. */
struct stack_ids {
    struct pages frames, buckets;
    uint32_t count;
    uint32_t piece; /* counts pieces of log, across all threads that use this struct */
    uint32_t last_depth;
    uint64_t last_pcs[LOGGED_DEPTH];
    uint32_t last_ids[LOGGED_DEPTH];
};

/* Takes the thread's stack as unwind() does. An event of `event_size` bytes will fit in the same piece. */
uint32_t log_stack(struct thread *thread, uint64_t pc, bool is_exact, size_t event_size);
