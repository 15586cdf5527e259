/* Allocation that never returns NULL. When memory runs out, it leaves the innermost ATTEMPT, or else ends the
 * process with a message. */
#pragma once

#include "base/numbers.h"

#include <setjmp.h>
#include <stdbool.h>

#define OUT_OF_MEMORY "out of memory; free some, or raise `ulimit -v`"

extern bool exits_when_out_of_memory; /* even within an ATTEMPT, as the commands do */
extern _Thread_local jmp_buf *attempt_in_progress;

/* False if memory ran out. What the statement had allocated for itself is lost, and what it was changing may
 * be half done: that must still be safe to free. */
#define ATTEMPT(statement)                                      \
    ({                                                          \
        jmp_buf place_, *volatile outer_ = attempt_in_progress; \
        volatile bool is_done_ = false;                         \
        if (!_setjmp(place_)) {                                 \
            attempt_in_progress = &place_;                      \
            statement;                                          \
            is_done_ = true;                                    \
        }                                                       \
        attempt_in_progress = outer_;                           \
        is_done_;                                               \
    })

void out_of_memory(void) __attribute__((noreturn));            /* safe in a signal handler */
void *allocated(void *block) __attribute__((returns_nonnull)); /* for what a library has allocated */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
/* Zeroed too, and on a cache line's boundary; in huge pages if it is large. */
void *allocate_aligned(size_t count, size_t size) __attribute__((returns_nonnull));
/* The same, but not zeroed, and NULL if there is no room: for a size that a file claims. */
void *try_allocate_aligned(size_t size);
void *reallocate(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
