/*
 * The system calls that take a path. To the kernel, the process's executable is the runtime, and the program
 * must find itself there instead. A file that is opened for writing may be a way to patch code or to name a
 * thread.
 */
#include "base/text.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/patches.h"
#include "engine/runtime/syscalls.h"

#include <fcntl.h>
#include <linux/openat2.h>

/* A path of the form /proc/PID/NAME or /proc/PID/task/TID/NAME. */
struct proc_path {
    enum { PROC_OTHER, PROC_EXE, PROC_MEM, PROC_COMM } file;
    uint32_t pid, tid; /* the second is 0 if the path names no thread */
};

static bool skip_text(const char **text, const char *start) {
    const char *rest = after_prefix(*text, start);
    *text = rest ?: *text;
    return rest;
}

/* Returns 0 unless a number and a slash come next. */
static uint32_t skip_numbered_folder(const char **text) {
    uint32_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = 10 * number + (uint32_t)(**text - '0');
    return skip_text(text, "/") ? number : 0;
}

static struct proc_path parse_proc_path(const struct thread *thread, uint64_t address) {
    char whole[64];
    const char *text = whole;
    struct proc_path path = {PROC_OTHER};
    if (!read_text(whole, address, sizeof whole) || !skip_text(&text, "/proc/"))
        return path;
    path.pid = skip_text(&text, "self/") || skip_text(&text, "thread-self/") ? thread->pid
                                                                             : skip_numbered_folder(&text);
    path.tid = skip_text(&text, "task/") ? skip_numbered_folder(&text) : 0;
    path.file = texts_equal(text, "exe")    ? PROC_EXE
                : texts_equal(text, "mem")  ? PROC_MEM
                : texts_equal(text, "comm") ? PROC_COMM
                                            : PROC_OTHER;
    return path;
}

static bool is_own_executable(const struct thread *thread, struct proc_path path) {
    return path.file == PROC_EXE && path.pid == thread->pid && !process.was_attached;
}

bool names_own_executable(const struct thread *thread, uint64_t path) {
    return is_own_executable(thread, parse_proc_path(thread, path));
}

long emulate_readlink(struct thread *thread, struct syscall *call) {
    const uint64_t *arguments = &call->arguments[call->number == SYS_readlinkat];
    char probe;
    /* Without /proc, the call fails as it would natively. */
    if (!names_own_executable(thread, arguments[0]) || (int)arguments[2] <= 0 ||
        SYSCALL(readlink, arguments[0], &probe, 1) < 0)
        return pass_on(thread, call);
    size_t length = lesser(strlen(process.program_path), (uint32_t)arguments[2]);
    return write_program(arguments[1], process.program_path, length) ? (long)length : -EFAULT;
}

/* How a call reaches its file. */
struct lookup {
    bool opens, may_write, follows_links;
};

static struct lookup opening(uint64_t flags) {
    return (struct lookup){true, (flags & O_ACCMODE) != O_RDONLY, !(flags & O_NOFOLLOW)};
}

static struct lookup lookup_of(const struct syscall *call) {
    struct open_how how = {0};
    switch (call->number) {
    case SYS_newfstatat:
    case SYS_faccessat2:
        return (struct lookup){.follows_links = !(call->arguments[3] & AT_SYMLINK_NOFOLLOW)};
    case SYS_statx:
        return (struct lookup){.follows_links = !(call->arguments[2] & AT_SYMLINK_NOFOLLOW)};
    case SYS_open:
        return opening(call->arguments[1]);
    case SYS_openat:
        return opening(call->arguments[2]);
    case SYS_openat2: /* each of its restrictions bars the way through /proc/self/exe */
        read_program(&how, call->arguments[2], sizeof how);
        return opening(how.flags | (how.resolve & ~(uint64_t)RESOLVE_CACHED ? O_NOFOLLOW : 0));
    default:
        return (struct lookup){.follows_links = true};
    }
}

static void note_writable_file(struct thread *thread, struct proc_path path, int fd) {
    if (path.file == PROC_MEM && path.pid == thread->pid)
        expect_code_to_change();
    else if (path.file == PROC_MEM)
        announce_patch_of_thread(thread, path.pid);
    else if (path.file == PROC_COMM && path.pid == thread->pid)
        thread->comm_file = (struct comm_file){path.tid, fd};
    else
        announce_patch_of_file(thread, fd);
}

long emulate_path_call(struct thread *thread, struct syscall *call) {
    bool has_directory = call->number != SYS_open && call->number != SYS_stat && call->number != SYS_access;
    uint64_t *path = &call->arguments[has_directory];
    struct lookup lookup = lookup_of(call);
    struct proc_path parsed = parse_proc_path(thread, *path);
    if (is_own_executable(thread, parsed) && lookup.follows_links)
        *path = (uint64_t)process.program_path;
    if (lookup.opens)
        thread->last_opened_path = *path;
    long result = pass_on(thread, call);
    if (lookup.may_write && !is_error(result))
        note_writable_file(thread, parsed, (int)result);
    return result;
}
