/* The little that the runtime needs of a C library. */
#pragma once

#include "abi/kernel.h"
#include "abi/tool.h"
#include "base/numbers.h"
#include "native/cpu.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* SYSCALL(close, fd) returns the result, or a negated errno. */
#define SYSCALL(name, ...) PADDED_SYSCALL(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define PADDED_SYSCALL(number, a, b, c, d, e, f, ...)                                              \
    raw_syscall(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), \
                (uint64_t)(f))

static inline bool is_error(long result) {
    return result < 0 && result > -4096;
}

static inline uint64_t page_down(uint64_t address) {
    return address & ~(uint64_t)(PAGE - 1);
}

static inline uint64_t page_up(uint64_t address) {
    return page_down(address + PAGE - 1);
}

static inline bool is_mapped(uint64_t address) {
    return SYSCALL(mincore, page_down(address), 1, &(uint8_t){0}) != -ENOMEM;
}

void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *left, const void *right, size_t size);
size_t strlen(const char *text);
bool texts_equal(const char *left, const char *right);
char *append_text(char *end, const char *text); /* returns the new end, where it puts a NUL */
char *append_number(char *end, uint64_t number, unsigned base);

/* An address to ask for, far from where the kernel puts the program's mappings. A program may free a range
 * and count on mapping it again, so the runtime's own memory must not fill such holes. */
uint64_t place_apart(size_t size);

void *map_pages(size_t size); /* zeroed and private; NULL without memory */
/* For memory that will all be used: one call costs less than a fault for each page, or two if it is read
 * first. */
void *map_dense_pages(size_t size);

struct pages {
    void *start;
    size_t size;
};

/* Keeps the contents, but may move them. */
bool grow_pages(struct pages *pages, size_t size);

/* lock.c */
void acquire(uint32_t *lock);
/* For work that can be cut short at any point: if its owner is killed, the lock passes on. */
void acquire_lightly(uint32_t *lock);
void hold_firmly(uint32_t *lock); /* from here on, the work cannot be */
void release(uint32_t *lock);

void warn(const char *text);
_Noreturn void give_up(int exit_code, const char *text);
