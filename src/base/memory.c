#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *checked(void *block) {
    if (!block) {
        fputs("memtick: out of memory; free some, or raise `ulimit -v`\n", stderr);
        _exit(125);
    }
    return block;
}

void *allocate(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *try_allocate_aligned(size_t size) {
    enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };
    if (size > PTRDIFF_MAX)
        return NULL;
    size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    size = size ? (size + alignment - 1) & -alignment : alignment;
    void *block = aligned_alloc(alignment, size);
    if (block && alignment == HUGE_PAGE)
        madvise(block, size, MADV_HUGEPAGE);
    return block;
}

void *allocate_aligned(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return checked(NULL);
    return memset(checked(try_allocate_aligned(bytes)), 0, bytes);
}

void *reallocate(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, count ? count : 1, size));
}

char *format_text(const char *format, ...) {
    va_list arguments;
    char *text = NULL;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
