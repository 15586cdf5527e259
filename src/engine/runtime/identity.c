/* To the kernel, the process's executable is the runtime. The program must find itself there instead. */
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/syscalls.h"

#include <fcntl.h>
#include <linux/openat2.h>

enum own_file { OWN_NOTHING, OWN_EXECUTABLE, OWN_MEMORY };

static enum own_file own_file_named(const struct thread *thread, uint64_t path) {
    char text[64], by_number[32];
    if (!read_text(text, path, sizeof text) || memcmp(text, "/proc/", 6) != 0)
        return OWN_NOTHING;
    append_text(append_number(append_text(by_number, "/proc/"), thread->pid, 10), "/");
    const char *const folders[] = {"/proc/self/", "/proc/thread-self/", by_number};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *name = text + strlen(folders[i]);
        if (memcmp(text, folders[i], strlen(folders[i])) != 0)
            continue;
        if (memcmp(name, "task/", 5) == 0)
            for (name += 5; *name && *name++ != '/';)
                continue;
        return texts_equal(name, "exe") && !process.was_attached ? OWN_EXECUTABLE
               : texts_equal(name, "mem")                        ? OWN_MEMORY
                                                                 : OWN_NOTHING;
    }
    return OWN_NOTHING;
}

bool names_own_executable(const struct thread *thread, uint64_t path) {
    return own_file_named(thread, path) == OWN_EXECUTABLE;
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

long emulate_path_call(struct thread *thread, struct syscall *call) {
    bool has_directory = call->number != SYS_open && call->number != SYS_stat && call->number != SYS_access;
    uint64_t *path = &call->arguments[has_directory];
    struct lookup lookup = lookup_of(call);
    enum own_file file = own_file_named(thread, *path);
    if (file == OWN_MEMORY && lookup.may_write)
        expect_code_to_change();
    if (file == OWN_EXECUTABLE && lookup.follows_links)
        *path = (uint64_t)process.program_path;
    if (lookup.opens)
        thread->last_opened_path = *path;
    return pass_on(thread, call);
}
