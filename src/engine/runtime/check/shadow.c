/* Marks and clears long ranges of shadow without touching each page. */
#include "engine/runtime/check/shadow.h"

#include <linux/memfd.h>
#include <sys/resource.h>

enum { PATTERN_SIZE = 16 << 20 };

/* Shared pages that all hold one code. Any number of places can show them. */
struct pattern {
    uint8_t code;
    uint8_t *pages;
    uint8_t *private_view; /* of the same, if places may change what they show */
    size_t filled;
};

static struct pattern forbidden = {SHADOW_FORBIDDEN}, fresh = {SHADOW_FRESH};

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

static uint8_t *map_pattern(int flags, long fd) {
    long mapped = SYSCALL(mmap, 0, PATTERN_SIZE, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0);
    if (is_error(mapped))
        return NULL;
    SYSCALL(madvise, mapped, PATTERN_SIZE, MADV_DONTDUMP);
    return (uint8_t *)mapped;
}

/* Threads that race here do the same work twice. A private view is copied by moving it and leaving it in
 * place, which needs Linux 5.13. */
static bool show_pattern(struct pattern *pattern, uint64_t start, size_t size) {
    size_t filled = __atomic_load_n(&pattern->filled, __ATOMIC_ACQUIRE);
    if (!pattern->pages)
        return false;
    if (filled < size) {
        fill_memory(pattern->pages + filled, pattern->code, size - filled);
        __atomic_store_n(&pattern->filled, size, __ATOMIC_RELEASE);
    }
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    return !is_error(pattern->private_view
                         ? SYSCALL(mremap, pattern->private_view, size, size, flags | MREMAP_DONTUNMAP, start)
                         : SYSCALL(mremap, pattern->pages, 0, size, flags, start));
}

static void fill_many(struct pattern *pattern, uint64_t address, size_t size) {
    struct shadow_pages pages = pages_of(address, size);
    fill_memory(shadow_of(address), pattern->code, pages.head);
    for (uint64_t done = 0, part; (part = lesser(pages.size - done, PATTERN_SIZE)); done += part)
        if (!show_pattern(pattern, pages.start + done, part) &&
            reserve_pages(pages.start + done, part, MAP_FIXED))
            fill_memory((uint8_t *)pages.start + done, pattern->code, part);
    fill_memory((uint8_t *)pages.start + pages.size, pattern->code, size - pages.head - pages.size);
}

void shadow_forbid_many(uint64_t address, size_t size) {
    if (!__atomic_load_n(&forbidden.pages, __ATOMIC_ACQUIRE))
        __atomic_compare_exchange_n(&forbidden.pages, &(uint8_t *){NULL},
                                    map_pattern(MAP_SHARED | MAP_ANONYMOUS, -1), false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE);
    fill_many(&forbidden, address, size);
}

/* Before the program runs, since it may use up its descriptors or forbid these calls. */
void prepare_fresh_pattern(void) {
    struct rlimit limit = {0};
    SYSCALL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    long fd = limit.rlim_cur < PATTERN_SIZE ? -1 : SYSCALL(memfd_create, "memtick", MFD_CLOEXEC);
    if (fd < 0)
        return;
    if (!SYSCALL(ftruncate, fd, PATTERN_SIZE) && (fresh.private_view = map_pattern(MAP_PRIVATE, fd)))
        fresh.pages = map_pattern(MAP_SHARED, fd);
    SYSCALL(close, fd);
}

void shadow_make_many_fresh(uint64_t address, size_t size) {
    fill_many(&fresh, address, size);
}
