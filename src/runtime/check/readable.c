#include "runtime/check/readable.h"

#include "runtime/ranges.h"

#include <fcntl.h>

enum { SPARSE_FROM = 16 * PAGE, PAGES_AT_ONCE = 512 };
#define OF_A_FILE (UINT64_C(1) << 61)
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static struct range_map permissions;
static int page_map = -1;

/* A line of /proc/self/maps starts "START-END rwxp". */
struct line_reader {
    unsigned field;
    uint64_t values[3];
};

static void read_letter(struct line_reader *line, char letter) {
    if (letter == '\n') {
        assign_range(&permissions, line->values[0], line->values[1], line->values[2]);
        *line = (struct line_reader){0};
    } else if (letter == ' ' || (letter == '-' && line->field == 0)) {
        line->field++;
    } else if (line->field < 2) {
        line->values[line->field] =
            line->values[line->field] * 16 + (uint64_t)(letter >= 'a' ? letter - 'a' + 10 : letter - '0');
    } else if (line->field == 2) {
        line->values[2] |= letter == 'r'   ? MAY_READ
                           : letter == 'w' ? MAY_WRITE
                           : letter == 'x' ? MAY_RUN
                                           : 0U;
    }
}

bool readable_open(void) {
    char text[PAGE];
    struct line_reader line = {0};
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), length = 0;
    if (fd < 0)
        return false;
    permissions.count = 0;
    while ((length = SYSCALL(read, fd, text, sizeof text)) > 0)
        for (long i = 0; i < length; i++)
            read_letter(&line, text[i]); /* NOLINT(clang-analyzer-core.CallAndMessage): the kernel wrote it */
    SYSCALL(close, fd);
    page_map = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    return length == 0;
}

void readable_close(void) {
    if (page_map >= 0)
        SYSCALL(close, page_map);
    page_map = -1;
}

/* A read-only page matters only if it was written before it was sealed, as RELRO is. */
static void visit_used_pages(uint64_t start, uint64_t end, bool is_writable, memory_scanner *scan) {
    static uint64_t entries[PAGES_AT_ONCE];
    for (uint64_t first = page_down(start); first < end; first += PAGES_AT_ONCE * PAGE) {
        size_t count = lesser(PAGES_AT_ONCE, (page_up(end) - first) / PAGE), size = count * sizeof *entries;
        bool is_known =
            SYSCALL(pread64, page_map, entries, size, first / PAGE * sizeof *entries) == (long)size;
        for (size_t i = 0; i < count; i++)
            if (is_known ? (entries[i] & PRESENT_OR_SWAPPED) && (is_writable || !(entries[i] & OF_A_FILE))
                         : is_writable)
                scan(greater(start, first + i * PAGE), lesser(end, first + (i + 1) * PAGE));
    }
}

static void visit(uint64_t start, uint64_t end, uint64_t surely_there, memory_scanner *scan) {
    for (const struct range_value *range; (range = first_overlap(&permissions, start, end));
         start = range->end) {
        uint64_t from = greater(start, range->start), to = lesser(end, range->end);
        if ((range->value & MAY_READ) && to - from < surely_there)
            scan(from, to);
        else if ((range->value & MAY_READ) && (range->value & (MAY_WRITE | MAY_RUN)) != MAY_RUN)
            visit_used_pages(from, to, range->value & MAY_WRITE, scan);
    }
}

void visit_block_memory(uint64_t start, uint64_t end, memory_scanner *scan) {
    visit(start, end, SPARSE_FROM, scan);
}

/* Even a small mapping may reach past the end of its file, where reading faults. */
void visit_mapped_memory(uint64_t start, uint64_t end, memory_scanner *scan) {
    visit(start, end, 0, scan);
}

unsigned permissions_at(uint64_t address) {
    const struct range_value *range = first_overlap(&permissions, address, address + 1);
    return range ? (unsigned)range->value : 0;
}
