/* Gives call stacks the small IDs that events carry, and defines each in the log: see format/heap_events.h.
 */
#pragma once

#include "engine/runtime/system.h"

struct thread;

/* A table of stacks by their 64-bit hashes. */
struct stack_ids {
    struct known_stack *slots;
    uint32_t capacity, count;
    uint32_t scope; /* moves on whenever earlier definitions can no longer be relied on */
};

/* The ID of the thread's `call_stack`. An event of `event_size` bytes will fit in the same piece. */
uint32_t log_stack(struct thread *thread, size_t event_size);

/* The same for the stack at the system call or marker that the thread has just passed. */
uint32_t log_stack_here(struct thread *thread, size_t event_size);

/* Starts to fetch what log_stack will need, which is seldom in the cache. */
void prefetch_stack_id(const struct thread *thread);
