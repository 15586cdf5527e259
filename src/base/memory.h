/* Allocation that ends the process with a message when memory runs out. */
#pragma once

#include "base/numbers.h"

void out_of_memory(void) __attribute__((noreturn));            /* safe in a signal handler */
void *allocated(void *block) __attribute__((returns_nonnull)); /* for what a library has allocated */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
/* Zeroed too, and on a cache line's boundary; in huge pages if it is large. */
void *allocate_aligned(size_t count, size_t size) __attribute__((returns_nonnull));
/* The same, but not zeroed, and NULL if there is no room: for a size that a file claims. */
void *try_allocate_aligned(size_t size);
void *reallocate(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
