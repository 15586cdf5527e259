/* Learns from /proc what was mapped without the runtime's seeing it, and finds room for its images. */
#include "engine/runtime/attach.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { READ_SIZE = 64 << 10, PAGEMAP_BATCH = 128 };

static struct pages listing; /* /proc/self/maps, with a NUL for each newline and one more */
static uint32_t listing_lock;

bool read_mappings(void) {
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), count = -1;
    size_t size = 0;
    while (fd >= 0 && grow_pages(&listing, size + READ_SIZE + 1) &&
           (count = SYSCALL(read, fd, (char *)listing.start + size, READ_SIZE)) > 0)
        size += (size_t)count;
    SYSCALL(close, fd);
    char *text = listing.start;
    for (size_t i = 0; count == 0 && i <= size; i++)
        if (i == size || text[i] == '\n')
            text[i] = '\0';
    return count == 0;
}

/* Also steps over the one character that ends it. */
static uint64_t take_hex(const char **text) {
    uint64_t value = 0;
    for (char digit; ((digit = *(*text)++) >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');)
        value = value << 4 | (uint64_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return value;
}

/* The kernel writes "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME". */
static struct mapping parse_line(const char *text) {
    struct mapping mapping = {.start = take_hex(&text), .fd = -1};
    mapping.size = take_hex(&text) - mapping.start;
    mapping.protection = (text[0] == 'r' ? PROT_READ : 0) | (text[1] == 'w' ? PROT_WRITE : 0) |
                         (text[2] == 'x' ? PROT_EXEC : 0);
    mapping.flags = (text[3] == 's' ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS;
    text += sizeof "rwxp";
    mapping.offset = take_hex(&text);
    for (int field = 0; field < 3; field++)
        take_hex(&text);
    while (*text == ' ')
        text++;
    mapping.path = (uint64_t)text;
    return mapping;
}

/* A page that has been written to, as by a text relocation, is in use and no longer the file's. */
static bool differs_from_file(const struct mapping *mapping) {
    enum { IS_FILE_PAGE = 1, IS_SWAPPED = 2, IS_PRESENT = 4, STATE_SHIFT = 61 };
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    bool differs = false;
    for (uint64_t done = 0; fd >= 0 && done < mapping->size / PAGE; done += PAGEMAP_BATCH) {
        uint64_t pages[PAGEMAP_BATCH] = {0}, count = lesser(PAGEMAP_BATCH, mapping->size / PAGE - done);
        SYSCALL(pread64, fd, pages, count * sizeof *pages, (mapping->start / PAGE + done) * sizeof *pages);
        for (uint64_t i = 0; i < count; i++)
            differs |= pages[i] >> STATE_SHIFT == IS_PRESENT || pages[i] >> STATE_SHIFT == IS_SWAPPED;
    }
    SYSCALL(close, fd);
    return differs;
}

/* A deleted file's name ends in " (deleted)", so that it runs as anonymous code. */
static void adopt_code(struct thread *thread, struct mapping mapping) {
    const char *name = (const char *)mapping.path;
    if (!(mapping.protection & PROT_READ))
        SYSCALL(mprotect, mapping.start, mapping.size, mapping.protection | PROT_READ);
    if (name[0] == '/' && !(mapping.flags & MAP_SHARED))
        mapping.fd = (int)SYSCALL(openat, AT_FDCWD, name, O_RDONLY | O_CLOEXEC);
    if (mapping.fd >= 0) {
        mapping.flags = MAP_PRIVATE | MAP_DENYWRITE;
        mapping.protection |= differs_from_file(&mapping) ? PROT_WRITE : 0;
    }
    note_mapping(thread, &mapping);
    if (mapping.fd >= 0)
        SYSCALL(close, mapping.fd);
}

static bool holds(const struct mapping *mapping, uint64_t address) {
    return address - mapping->start < mapping->size;
}

static bool is_program_code(const struct mapping *mapping) {
    return (mapping->protection & PROT_EXEC) && (int64_t)mapping->start > 0 &&
           !holds(mapping, (uint64_t)adopt_mappings);
}

static const char *next_line(const char *line) {
    return line + strlen(line) + 1;
}

enum pass { PASS_FOR_REWRITTEN, PASS_FOR_LARGE, PASS_FOR_OTHERS, PASSES };

static const char *file_at(uint64_t address) {
    for (const char *line = listing.start; *line; line = next_line(line)) {
        struct mapping mapping = parse_line(line);
        if (holds(&mapping, address))
            return (const char *)mapping.path;
    }
    return "";
}

static void adopt(struct thread *thread, const struct mapping *mapping) {
    if (texts_equal((const char *)mapping->path, "[vdso]"))
        note_vdso(thread, mapping->start);
    else if (is_program_code(mapping))
        adopt_code(thread, *mapping);
    else if (mapping->flags & MAP_SHARED)
        note_mapping(thread, mapping);
    TELL_TOOL(adopt_mapping, mapping);
}

/* Those with the least choice of where their images go are served first. */
void adopt_mappings(struct thread *thread, uint64_t stub) {
    const char *rewritten = file_at(stub);
    process.is_adopting = true;
    for (enum pass pass = 0; pass < PASSES; pass++) {
        for (const char *line = listing.start; *line; line = next_line(line)) {
            struct mapping mapping = parse_line(line);
            enum pass own = texts_equal((const char *)mapping.path, rewritten) ? PASS_FOR_REWRITTEN
                            : mapping.size >= LARGE_CODE                       ? PASS_FOR_LARGE
                                                                               : PASS_FOR_OTHERS;
            if (own == pass)
                adopt(thread, &mapping);
        }
    }
    process.is_adopting = process.has_native_threads;
}

static bool is_known_code(uint64_t pc) {
    acquire(&process.lock);
    bool is_known = first_overlap(&code_map, pc, pc + 1);
    release(&process.lock);
    return is_known;
}

bool adopt_code_at_pc(struct thread *thread) {
    if (is_known_code(thread->pc))
        return false;
    acquire(&listing_lock);
    for (const char *line = read_mappings() ? listing.start : ""; *line; line = next_line(line)) {
        struct mapping mapping = parse_line(line);
        if (holds(&mapping, thread->pc) && is_program_code(&mapping))
            adopt_code(thread, mapping);
    }
    release(&listing_lock);
    return is_known_code(thread->pc);
}

static bool has_room(const struct module *module, bool is_fixed, uint64_t gap) {
    uint64_t capacity =
        image_capacity(module->code.end - module->code.start, module->span.end - module->span.start + gap);
    uint64_t size = image_arena_size(capacity) * (process.session->uses_outside_mode ? 2 : 1);
    uint64_t start = is_fixed ? module->span.end + gap : module->span.start - gap - size;
    long mapped = SYSCALL(mmap, start, size, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (!is_error(mapped))
        SYSCALL(munmap, mapped, size);
    return (uint64_t)mapped == start;
}

/* Room is left beside whatever the runtime sees being mapped. */
uint64_t choose_gap(const struct module *module, bool is_fixed, const struct module_request *reply) {
    if (reply->carried_gap && has_room(module, is_fixed, reply->carried_gap))
        return reply->carried_gap;
    if (!process.is_adopting || (module->inode && has_room(module, is_fixed, 0)))
        return 0;
    for (unsigned attempt = 0; attempt < FAR_GAP_ATTEMPTS; attempt++) {
        uint64_t gap = image_far_gap(module->code.end - module->code.start, attempt);
        if (has_room(module, is_fixed, gap))
            return gap;
    }
    return 0;
}
