/*
 * Copies what the program writes to a perf map or a jitdump file into the log, which gives it a time.
 *
 * V8 keeps megabytes of jitdump in a stdio buffer, so bytes are also taken as they go into fwrite. They are
 * then ahead of the file, and are skipped when they reach write.
 */
#include "engine/runtime/allocations.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "format/heap_events.h"

#include <bits/types/struct_FILE.h>
#include <fcntl.h>
#include <sys/uio.h>

enum { PADDING = 8, BYTES_PER_EVENT = EVENT_SIZE_LIMIT / 2 };

/* By enum jit_format. Writers take turns, or else the file itself would be garbled. */
static struct jit_file {
    const char *prefix, *suffix;
    int fd;
    uint64_t ahead;
} files[] = {[JIT_PERF_MAP] = {"perf-", ".map", -1, 0}, [JIT_DUMP] = {"jit-", ".dump", -1, 0}};

static struct jit_file *file_with(int fd) {
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(files); i++)
        if (files[i].fd == fd)
            return &files[i];
    return NULL;
}

static void log_part(struct thread *thread, const struct jit_file *file, uint64_t address, uint32_t size) {
    size_t padded = sizeof(struct event_jit_bytes) + (size + PADDING - 1) / PADDING * PADDING;
    log_stamp(thread);
    struct event_jit_bytes *event = memset(log_payload(thread, EVENT_JIT_BYTES, padded), 0, padded);
    event->format = (uint32_t)(file - files);
    event->size = size;
    read_program(event->bytes, address, size);
}

static void log_bytes(struct thread *thread, const struct jit_file *file, uint64_t address, uint64_t size) {
    for (uint64_t done = 0; done < size; done += BYTES_PER_EVENT)
        log_part(thread, file, address + done, (uint32_t)lesser(size - done, BYTES_PER_EVENT));
}

static void note_open(struct thread *thread, uint64_t name, uint64_t flags, int fd) {
    char path[PATH_LIMIT];
    if ((flags & O_ACCMODE) == O_RDONLY || !read_text(path, name, sizeof path))
        return;
    const char *end = path + strlen(path), *base = end;
    while (base > path && base[-1] != '/')
        base--;
    for (struct jit_file *file = files; file < files + COUNT_OF(files); file++) {
        size_t prefix = strlen(file->prefix), suffix = strlen(file->suffix);
        if ((size_t)(end - base) <= prefix + suffix || memcmp(base, file->prefix, prefix) != 0 ||
            !texts_equal(end - suffix, file->suffix))
            continue;
        file->fd = fd;
        file->ahead = 0;
        if (flags & (O_TRUNC | O_EXCL))
            log_part(thread, file, 0, 0);
    }
}

static void note_write(struct thread *thread, struct jit_file *file, uint64_t address, uint64_t size) {
    uint64_t known = lesser(file->ahead, size);
    file->ahead -= known;
    log_bytes(thread, file, address + known, size - known);
}

static void note_writev(struct thread *thread, struct jit_file *file, uint64_t parts, uint64_t size) {
    for (struct iovec part; size && read_program(&part, parts, sizeof part); parts += sizeof part) {
        uint64_t length = lesser(part.iov_len, size);
        note_write(thread, file, (uint64_t)part.iov_base, length);
        size -= length;
    }
}

void follow_jit_files(struct thread *thread, const struct syscall *call, long result) {
    const uint64_t *arguments = call->arguments;
    long number = call->number;
    struct jit_file *file = file_with((int)arguments[number == SYS_dup2 || number == SYS_dup3]);
    if (is_error(result))
        return;
    if (number == SYS_open || number == SYS_openat) {
        if ((file = file_with((int)result))) /* it was closed in some other way */
            file->fd = -1;
        note_open(thread, arguments[number == SYS_openat], arguments[1 + (number == SYS_openat)],
                  (int)result);
    } else if (file && (number == SYS_write || number == SYS_pwrite64)) {
        note_write(thread, file, arguments[1], (uint64_t)result);
    } else if (file && number == SYS_writev) {
        note_writev(thread, file, arguments[1], (uint64_t)result);
    } else if (file && (number == SYS_close || number == SYS_dup2 || number == SYS_dup3) &&
               !thread->is_freed_by_parent) {
        file->fd = -1; /* but not for a vfork child, whose descriptors are its own */
    }
}

static enum hook_verdict enter_fwrite(struct thread *thread, struct hook_call *call) {
    (void)call;
    struct _IO_FILE stream;
    if ((files[JIT_PERF_MAP].fd < 0 && files[JIT_DUMP].fd < 0) || !logs_allocations() ||
        !read_program(&stream, argument(thread, 4), offsetof(struct _IO_FILE, _flags2)))
        return HOOK_CONTINUE;
    struct jit_file *file = file_with(stream._fileno);
    uint64_t buffered = (uint64_t)(stream._IO_write_ptr - stream._IO_write_base),
             size = argument(thread, 2) * argument(thread, 3);
    if (!file || file->ahead > buffered)
        return HOOK_CONTINUE;
    log_bytes(thread, file, (uint64_t)stream._IO_write_base + file->ahead, buffered - file->ahead);
    log_bytes(thread, file, argument(thread, 1), size);
    file->ahead = buffered + size;
    return HOOK_CONTINUE;
}

const struct hook_handler stdio_hook = {enter_fwrite, NULL};
