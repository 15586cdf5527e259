#include "engine/runtime/system.h"

#include <sys/mman.h>
#include <sys/uio.h>

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    copy_run(to, from, size);
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    uint8_t *target = to;
    const uint8_t *source = from;
    if (target <= source)
        return memcpy(to, from, size);
    for (; size >= 8; size -= 8)
        __builtin_memcpy(target + size - 8, &(uint64_t){*(const volatile uint64_t *)(source + size - 8)}, 8);
    while (size--)
        ((volatile uint8_t *)target)[size] = source[size];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    fill_run(to, byte, size);
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const uint8_t *a = left, *b = right;
    size_t i = 0;
    for (uint64_t x, y; i + 8 <= size; i += 8) {
        __builtin_memcpy(&x, a + i, 8);
        __builtin_memcpy(&y, b + i, 8);
        if (x != y)
            break;
    }
    for (; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (((const volatile char *)text)[length])
        length++;
    return length;
}

bool texts_equal(const char *left, const char *right) {
    size_t length = strlen(left);
    return length == strlen(right) && memcmp(left, right, length) == 0;
}

char *append_text(char *end, const char *text) {
    size_t length = strlen(text);
    memcpy(end, text, length + 1);
    return end + length;
}

char *append_number(char *end, uint64_t number, unsigned base) {
    char digits[24] = {0}, *first = &digits[sizeof digits - 1];
    do
        *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    return append_text(end, first);
}

extern const char __executable_start[]; /* NOLINT: the linker's name */

uint64_t place_apart(size_t size) {
    const uint64_t distance = 64ULL << 30;
    static uint64_t used;
    uint64_t offset = __atomic_fetch_add(&used, page_up(size), __ATOMIC_RELAXED) % (distance / 2);
    return page_down((uint64_t)__executable_start) - distance + offset;
}

void *map_pages(size_t size) {
    long start = SYSCALL(mmap, place_apart(size), size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return is_error(start) ? NULL : (void *)start;
}

void *map_dense_pages(size_t size) {
    void *start = map_pages(size);
    if (start)
        SYSCALL(madvise, start, size, MADV_POPULATE_WRITE);
    return start;
}

bool grow_pages(struct pages *pages, size_t size) {
    if (size <= pages->size)
        return true;
    size = page_up(greater(size, 2 * pages->size));
    void *start = map_pages(size);
    if (!start)
        return false;
    if (pages->start) {
        memcpy(start, pages->start, pages->size);
        SYSCALL(munmap, pages->start, pages->size);
    }
    *pages = (struct pages){start, size};
    return true;
}

void warn(const char *text) {
    static const char prefix[] = "memtick: ";
    const struct {
        const char *start;
        size_t size;
    } parts[] = {{prefix, sizeof prefix - 1}, {text, strlen(text)}, {"\n", 1}};
    SYSCALL(writev, 2, parts, COUNT_OF(parts));
}

void give_up(int exit_code, const char *text) {
    warn(text);
    for (;;)
        SYSCALL(exit_group, exit_code);
}
