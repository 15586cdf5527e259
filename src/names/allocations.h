/* What a heap profiler needs of the resolver, which already follows every block. */
#pragma once

#include "names/blocks.h"
#include "names/names.h"

enum block_end {
    END_FREED,
    END_RESIZED, /* its successor is born next */
    END_LEAKED,  /* its process ended, or the trace did */
};

/* It is not told of backing blocks, nor of the copies that a forked child inherits. */
struct block_observer {
    void (*born)(struct block_observer *observer, struct block *block, const struct block *replaced);
    void (*ended)(struct block_observer *observer, const struct block *block, enum block_end end);
};

void names_observe(struct names *names, struct block_observer *observer);

/* Ends the spaces that a trace left open, as one that was cut short does. */
void names_end_spaces(struct names *names);

/* The pool block or else the heap block around the address, until the next event; or NULL. */
const struct block *names_block_at(struct names *names, uint32_t space, uint64_t address);

/* Functions, as shell patterns, that only pass allocations on. The NULL-terminated list stays the caller's.
 */
void names_set_wrappers(struct names *names, const char *const *patterns);

/* One of those, or part of a standard container. */
bool names_is_wrapper(const struct names *names, const struct source_frame *frame);

struct call_site {
    const struct code_name *code;
    const struct source_frame *frame; /* one of the code's */
};

/* Who asked for the memory: the innermost frame that is no wrapper. */
struct call_site names_call_site(struct names *names, stack_handle stack);
