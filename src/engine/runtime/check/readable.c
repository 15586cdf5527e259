#include "engine/runtime/check/readable.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/system.h"

#include <fcntl.h>
#include <linux/sysinfo.h>

enum { SPARSE_FROM = 16 * PAGE, PAGES_AT_ONCE = 512 };
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static int page_map = -1;
static bool may_be_swapped;

void readable_open(void) {
    struct sysinfo system = {0};
    page_map = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    may_be_swapped = page_map < 0 && (SYSCALL(sysinfo, &system) || system.freeswap != system.totalswap);
}

void readable_close(void) {
    if (page_map >= 0)
        SYSCALL(close, page_map);
    page_map = -1;
}

/* A process may have lost /proc or have no descriptor to spare. mincore then serves, but it cannot tell a
 * page that was swapped out from one that was never used. */
static void find_used_pages(uint64_t first, size_t count, bool *is_used) {
    static uint64_t entries[PAGES_AT_ONCE];
    static uint8_t resident[PAGES_AT_ONCE];
    size_t size = count * sizeof *entries;
    bool has_entries =
        SYSCALL(pread64, page_map, entries, size, first / PAGE * sizeof *entries) == (long)size;
    bool is_whole = has_entries || SYSCALL(mincore, first, count * PAGE, resident) == 0;
    for (size_t i = 0; i < count; i++)
        is_used[i] = has_entries
                         ? entries[i] & PRESENT_OR_SWAPPED
                         : (is_whole || SYSCALL(mincore, first + i * PAGE, PAGE, &resident[i]) == 0) &&
                               (may_be_swapped || resident[i] & 1);
}

/* A page may be protected, be a guard region, or lie past the end of its file. */
static void visit_page(uint64_t page, uint64_t start, uint64_t end, memory_scanner *scan) {
    uint64_t from = greater(start, page);
    if (read_word(from & -(uint64_t)sizeof from, &(uint64_t){0}))
        scan(from, lesser(end, page + PAGE));
}

void visit_readable(uint64_t start, uint64_t end, memory_scanner *scan) {
    bool is_used[PAGES_AT_ONCE], is_sparse = end - start >= SPARSE_FROM;
    for (uint64_t first = page_down(start); start < end && first < end; first += PAGES_AT_ONCE * PAGE) {
        size_t count = lesser(PAGES_AT_ONCE, (page_up(end) - first) / PAGE);
        if (is_sparse)
            find_used_pages(first, count, is_used);
        for (size_t i = 0; i < count; i++)
            if (!is_sparse || is_used[i])
                visit_page(first + i * PAGE, start, end, scan);
    }
}
