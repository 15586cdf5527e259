/* Marks and clears long ranges of shadow without touching each page. */
#include "engine/runtime/check/shadow.h"

/* Shared pages that are all marks. Any number of places can show them. */
enum { PATTERN_SIZE = 16 << 20 };
static uint8_t *pattern;
static size_t pattern_filled;

bool reserve_pages(uint64_t start, uint64_t size, int placement) {
    if ((uint64_t)SYSCALL(mmap, start, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement, -1, 0) != start)
        return false;
    SYSCALL(madvise, start, size, MADV_DONTDUMP);
    SYSCALL(madvise, start, size, MADV_NOHUGEPAGE);
    return true;
}

/* A range's shadow, as whole pages and the bytes before them. */
struct shadow_pages {
    uint64_t head, start, size;
};

static struct shadow_pages pages_of(uint64_t address, size_t size) {
    uint64_t start = (uint64_t)shadow_of(address), head = lesser(page_up(start) - start, size);
    return (struct shadow_pages){head, start + head, page_down(size - head)};
}

void shadow_forget(uint64_t address, size_t size) {
    struct shadow_pages pages = pages_of(address, size);
    shadow_allow(address, pages.head);
    reserve_pages(pages.start, pages.size, MAP_FIXED);
    shadow_allow(address + pages.head + pages.size, size - pages.head - pages.size);
}

/* Threads that race here do the same work twice. */
static bool show_pattern(uint64_t start, size_t size) {
    if (!__atomic_load_n(&pattern, __ATOMIC_ACQUIRE)) {
        long mapped = SYSCALL(mmap, 0, PATTERN_SIZE, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (is_error(mapped))
            return false;
        SYSCALL(madvise, mapped, PATTERN_SIZE, MADV_DONTDUMP);
        __atomic_compare_exchange_n(&pattern, &(uint8_t *){NULL}, (uint8_t *)mapped, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE);
    }
    size_t filled = __atomic_load_n(&pattern_filled, __ATOMIC_ACQUIRE);
    if (filled < size) {
        fill_memory(pattern + filled, SHADOW_FORBIDDEN, size - filled);
        __atomic_store_n(&pattern_filled, size, __ATOMIC_RELEASE);
    }
    return !is_error(SYSCALL(mremap, pattern, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, start));
}

void shadow_forbid_many(uint64_t address, size_t size) {
    struct shadow_pages pages = pages_of(address, size);
    shadow_forbid(address, pages.head);
    for (uint64_t done = 0, part; (part = lesser(pages.size - done, PATTERN_SIZE)); done += part)
        if (!show_pattern(pages.start + done, part) && reserve_pages(pages.start + done, part, MAP_FIXED))
            shadow_forbid(address + pages.head + done, part);
    shadow_forbid(address + pages.head + pages.size, size - pages.head - pages.size);
}
