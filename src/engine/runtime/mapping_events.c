/* Logs the system calls that give and take memory. */
#include "engine/runtime/allocations.h"

#include "engine/runtime/log.h"
#include "engine/runtime/ranges.h"
#include "format/heap_events.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

enum { PADDING = 8 };

static struct range_map sealed; /* under the process's lock */

static bool is_in_loader(const struct thread *thread) {
    return thread->pc >= process.interpreter.start && thread->pc < process.interpreter.end;
}

static uint32_t backing_flag(const struct thread *thread) {
    return is_in_loader(thread) || is_in_allocator(thread) ? ALLOCATION_BACKING : 0;
}

static void log_map(struct thread *thread, struct event_map *event, const char *path) {
    size_t length = strlen(path), size = sizeof *event + (length + PADDING - 1) / PADDING * PADDING;
    log_stamp(thread);
    event->stack = log_stack_here(thread, size);
    struct event_map *logged = memset(log_payload(thread, EVENT_MAP, size), 0, size);
    *logged = *event;
    memcpy(logged->path, path, length);
}

static void log_mmap(struct thread *thread, const uint64_t *arguments, uint64_t address) {
    uint64_t flags = arguments[3], fd = (uint32_t)arguments[4];
    struct event_map event = {address, page_up(arguments[1]), .flags = backing_flag(thread)};
    event.flags |= flags & MAP_SHARED ? ALLOCATION_SHARED : 0;
    if (flags & MAP_ANONYMOUS) {
        event.flags |= ALLOCATION_ANONYMOUS;
        return log_map(thread, &event, "");
    }
    if (is_in_loader(thread)) /* a module has a record of its own */
        return;
    struct stat status = {0};
    SYSCALL(fstat, fd, &status);
    event.device = status.st_dev;
    event.inode = status.st_ino;
    event.offset = arguments[5];
    char link[32], path[PATH_LIMIT];
    append_number(append_text(link, "/proc/self/fd/"), fd, 10);
    long length = SYSCALL(readlink, link, path, sizeof path - 1);
    path[is_error(length) ? 0 : length] = '\0';
    log_map(thread, &event, path);
}

static void log_mremap(struct thread *thread, const uint64_t *arguments, uint64_t address) {
    uint64_t old_size = arguments[3] & MREMAP_DONTUNMAP ? 0 : page_up(arguments[1]);
    struct event_remap event = {arguments[0], old_size, address, page_up(arguments[2]),
                                .flags = backing_flag(thread)};
    log_stamp(thread);
    event.stack = log_stack_here(thread, sizeof event);
    log_event(thread, EVENT_REMAP, &event, sizeof event);
}

static void log_shmat(struct thread *thread, uint32_t segment, uint64_t address) {
    struct shmid_ds status = {0};
    SYSCALL(shmctl, segment, IPC_STAT, &status);
    log_map(
        thread,
        &(struct event_map){address, page_up(status.shm_segsz), .flags = ALLOCATION_SHARED, .inode = segment},
        "");
}

/* Only so that an allocator's own words there have a name. */
static void log_brk(struct thread *thread, uint64_t end) {
    static uint64_t old_end;
    if (old_end && end > old_end)
        log_map(
            thread,
            &(struct event_map){old_end, end - old_end, .flags = ALLOCATION_BACKING | ALLOCATION_ANONYMOUS},
            "[heap]");
    old_end = end;
}

static void note_seal(uint64_t start, uint64_t size) {
    acquire(&process.lock);
    assign_range(&sealed, start, start + page_up(size), 1);
    release(&process.lock);
}

static bool is_sealed(uint64_t start, uint64_t size) {
    acquire_lightly(&process.lock);
    bool found = first_overlap(&sealed, start, start + greater(size, 1));
    release(&process.lock);
    return found;
}

void log_mapping(struct thread *thread, const struct syscall *call, long result) {
    if (is_error(result))
        return;
    if (call->number == SYS_mmap)
        log_mmap(thread, call->arguments, (uint64_t)result);
    else if (call->number == SYS_mremap)
        log_mremap(thread, call->arguments, (uint64_t)result);
    else if (call->number == SYS_shmat)
        log_shmat(thread, (uint32_t)call->arguments[0], (uint64_t)result);
    else if (call->number == SYS_brk)
        log_brk(thread, (uint64_t)result);
    else if (call->number == SYSCALL_mseal)
        note_seal(call->arguments[0], call->arguments[1]);
}

void log_unmapping(struct thread *thread, const struct syscall *call) {
    uint64_t start = call->arguments[0], size = call->number == SYS_munmap ? page_up(call->arguments[1]) : 0;
    if ((size || call->number == SYS_shmdt) && start % PAGE == 0 && !((start | size) >> 56) &&
        !is_sealed(start, size)) {
        log_stamp(thread);
        LOG_WORDS(thread, EVENT_UNMAP, start, size);
    }
}
