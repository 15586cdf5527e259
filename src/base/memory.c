#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool exits_when_out_of_memory;
_Thread_local jmp_buf *attempt_in_progress;

void out_of_memory(void) {
    static const char message[] = "memtick: " OUT_OF_MEMORY "\n";
    if (attempt_in_progress && !exits_when_out_of_memory)
        _longjmp(*attempt_in_progress, 1);
    ssize_t unused __attribute__((unused)) = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(125);
}

void *allocated(void *block) {
    if (!block)
        out_of_memory();
    return block;
}

void *allocate(size_t count, size_t size) {
    return allocated(calloc(count ? count : 1, size));
}

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

void *try_allocate_aligned(size_t size) {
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
        out_of_memory();
    void *block = allocated(try_allocate_aligned(bytes));
    /* The kernel then zeroes only what is used, and at the cost of the thread that uses it. */
    return bytes >= HUGE_PAGE && madvise(block, bytes, MADV_DONTNEED) == 0 ? block : memset(block, 0, bytes);
}

void *reallocate(void *block, size_t count, size_t size) {
    return allocated(reallocarray(block, count ? count : 1, size));
}

char *format_text(const char *format, ...) {
    va_list arguments;
    char *text = NULL;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}
