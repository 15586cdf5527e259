/*
 * Follows an exec by running the runtime again, with the program's arguments and environment. Whatever the
 * kernel would refuse is left for it to refuse, so errors come back as they do natively.
 */
#include "abi/privilege.h"
#include "abi/script.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/patches.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

struct exec {
    int directory, flags;
    uint64_t arguments, environment;
    char name[PATH_LIMIT + 32]; /* as the new program will know it */
    int fd;                     /* of the ELF file in the end */
    unsigned script_count;
    char heads[SCRIPT_DEPTH_LIMIT + 1][SCRIPT_HEAD_SIZE];
    struct script_line scripts[SCRIPT_DEPTH_LIMIT];
};

static bool gains_privileges(int fd, const struct stat *status) {
    uint32_t user = (uint32_t)SYSCALL(geteuid);
    return changes_identity(status, user, (gid_t)SYSCALL(getegid)) ||
           (user != 0 && SYSCALL(fgetxattr, fd, "security.capability", NULL, 0) > 0);
}

/* Not close-on-exec, as the next runtime needs it. */
static int open_executable(int directory, const char *path, int flags, struct stat *status) {
    char link[32];
    if (!*path && (flags & AT_EMPTY_PATH)) {
        append_number(append_text(link, "/proc/self/fd/"), (uint32_t)directory, 10);
        path = link;
    }
    /* Opening anything but a regular file could block, or act on a device. */
    if (SYSCALL(newfstatat, directory, path, status, flags & AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(status->st_mode))
        return -1;
    long allowed = SYSCALL(faccessat2, directory, path, X_OK, AT_EACCESS);
    if (allowed == -ENOSYS ? SYSCALL(faccessat, directory, path, X_OK) : allowed)
        return -1;
    return (int)SYSCALL(openat, directory, path, O_RDONLY);
}

static bool has_interpreter(int fd, const struct elf_headers *headers) {
    const Elf64_Phdr *segment = find_segment(headers, PT_INTERP);
    char path[PATH_LIMIT] = {0};
    return !segment ||
           (SYSCALL(pread64, fd, path, lesser(segment->p_filesz, sizeof path - 1), segment->p_offset) > 0 &&
            SYSCALL(faccessat, AT_FDCWD, path, X_OK) == 0);
}

static enum gap check_elf(int fd, const struct stat *status) {
    struct elf_headers headers;
    if (!read_elf_headers(fd, &headers) || !has_interpreter(fd, &headers))
        return GAP_FOREIGN_PROGRAM;
    return gains_privileges(fd, status) ? GAP_PRIVILEGED : GAP_NONE;
}

/* Follows #! lines down to an ELF file, and leaves that open unless it says why it cannot be traced. */
static enum gap resolve(struct exec *exec, const char *path) {
    for (int directory = exec->directory, flags = exec->flags;; directory = AT_FDCWD, flags = 0) {
        struct stat status = {0};
        char *head = exec->heads[exec->script_count];
        exec->fd = open_executable(directory, path, flags, &status);
        if (exec->fd < 0)
            return GAP_UNREADABLE_PROGRAM;
        SYSCALL(pread64, exec->fd, head, SCRIPT_HEAD_SIZE, 0);
        struct script_line line;
        bool is_script = exec->script_count < SCRIPT_DEPTH_LIMIT && parse_script_line(head, &line);
        enum gap gap = is_script ? GAP_NONE : check_elf(exec->fd, &status);
        if (is_script || gap)
            SYSCALL(close, exec->fd);
        if (!is_script)
            return gap;
        exec->scripts[exec->script_count++] = line;
        path = line.interpreter;
    }
}

static bool add_argument(struct pages *list, size_t *count, uint64_t argument) {
    if (!grow_pages(list, (*count + 1) * sizeof argument))
        return false;
    ((uint64_t *)list->start)[(*count)++] = argument;
    return true;
}

/* The interpreters and their options, innermost first, then the script in place of the first argument. */
static long build_script_arguments(struct thread *thread, struct exec *exec) {
    struct pages *list = &thread->exec_arguments;
    size_t count = 0;
    bool fits = true;
    for (unsigned i = exec->script_count; i-- > 0;) {
        fits &= add_argument(list, &count, (uint64_t)exec->scripts[i].interpreter);
        if (exec->scripts[i].argument)
            fits &= add_argument(list, &count, (uint64_t)exec->scripts[i].argument);
    }
    fits &= add_argument(list, &count, (uint64_t)exec->name);
    uint64_t argument = exec->arguments;
    for (uint64_t i = 0; argument && fits; i++) {
        if (!read_word(exec->arguments + i * sizeof argument, &argument))
            return -EFAULT;
        if (argument && i)
            fits &= add_argument(list, &count, argument);
    }
    if (!fits || !add_argument(list, &count, 0))
        return -ENOMEM;
    exec->arguments = (uint64_t)list->start;
    return 0;
}

static bool is_runtime_out_of_reach(long result) {
    return result == -ENOENT || result == -EACCES || result == -ENOTDIR;
}

/* Unless it was attached, the runtime is this process's own executable, which /proc still leads to when its
 * directory is closed to us. */
static long exec_runtime(struct thread *thread, const struct exec *exec, struct layout_choices layout) {
    struct mailbox *mailbox = &thread->channel->mailbox;
    const char *runtimes[] = {"/proc/self/exe", process.session->runtime_path};
    char path[HANDOFF_PREFIX + PATH_LIMIT];
    claim_session(thread);
    if (SYSCALL(shmctl, process.session_id, IPC_STAT, &(struct shmid_ds){0}))
        return -EACCES; /* another IPC namespace */
    mailbox->handoff = (struct handoff){exec->fd, thread->has_foreign_pid, layout};
    append_text((char *)mailbox->bytes, exec->name);
    spell_handoff(path, process.session_id, thread->channel_number);
    long result = -ENOENT;
    for (size_t i = process.was_attached; i < COUNT_OF(runtimes) && is_runtime_out_of_reach(result); i++) {
        append_text(path + HANDOFF_PREFIX, runtimes[i]);
        result = program_syscall(SYS_execve,
                                 (const uint64_t[6]){(uint64_t)path, exec->arguments, exec->environment});
    }
    return result;
}

static void name_program(struct exec *exec, const char *path) {
    char *end = exec->name;
    if (exec->directory != AT_FDCWD && *path != '/')
        end = append_text(append_number(append_text(end, "/dev/fd/"), (uint32_t)exec->directory, 10),
                          *path ? "/" : "");
    append_text(end, path);
}

static long exec_traced(struct thread *thread, struct exec *exec, enum gap *gap) {
    long result = exec->script_count ? build_script_arguments(thread, exec) : 0;
    struct layout_choices layout =
        tool->before_traced_exec ? tool->before_traced_exec() : (struct layout_choices){0};
    if (!result)
        result = exec_runtime(thread, exec, layout);
    TELL_TOOL(traced_exec_failed, layout);
    SYSCALL(close, exec->fd);
    if (is_runtime_out_of_reach(result))
        *gap = GAP_NO_RUNTIME;
    return result;
}

static long exec_untraced(struct thread *thread, struct syscall *call, const struct exec *exec,
                          enum gap gap) {
    bool may_succeed = SYSCALL(faccessat, AT_FDCWD, exec->name, X_OK) != -ENOENT;
    if (may_succeed)
        TELL_TOOL(before_untraced_exec, thread, exec->name, gap);
    append_text((char *)thread->channel->mailbox.bytes, exec->name);
    __atomic_store_n(&thread->channel->untraced_exec, gap, __ATOMIC_RELEASE);
    long result = pass_on(thread, call);
    __atomic_store_n(&thread->channel->untraced_exec, GAP_NONE, __ATOMIC_RELEASE);
    if (may_succeed)
        TELL_TOOL(untraced_exec_failed, thread, exec->name);
    return result;
}

/* An exec keeps a signal ignored only if the kernel knows that it is. */
static uint64_t ignored_faults(const struct task_group *group) {
    uint64_t signals = 0;
    for (int number = 1; number <= SIGNALS; number++)
        if (group->actions[number].handler == (uint64_t)SIG_IGN)
            signals |= signal_bit(number);
    return signals & FAULT_SIGNALS;
}

long emulate_exec(struct thread *thread, struct syscall *call) {
    bool is_at = call->number == SYS_execveat;
    uint64_t *arguments = &call->arguments[is_at];
    struct exec exec = {.directory = is_at ? (int)call->arguments[0] : AT_FDCWD,
                        .flags = is_at ? (int)call->arguments[4] : 0,
                        .arguments = arguments[1],
                        .environment = arguments[2]};
    char path[PATH_LIMIT];
    if (!read_text(path, arguments[0], sizeof path))
        return pass_on(thread, call);
    name_program(&exec, path);
    if (names_own_executable(thread, arguments[0]))
        arguments[0] = (uint64_t)process.program_path;
    if (exec.flags &
        ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) /* AT_EXECVE_CHECK, or one that the kernel refuses */
        return pass_on(thread, call);
    bool is_skipped = tool->skips_program && tool->skips_program(thread, exec.name, exec.arguments);
    enum gap gap =
        is_skipped
            ? GAP_SKIPPED
            : resolve(&exec, arguments[0] == (uint64_t)process.program_path ? process.program_path : path);
    if (!gap)
        report_patched_code(thread);
    uint64_t ignored = ignored_faults(thread->group);
    restore_actions(thread->group, ignored);
    hand_back_mask(thread);
    long result = gap ? 0 : exec_traced(thread, &exec, &gap);
    if (gap)
        result = exec_untraced(thread, call, &exec, gap);
    if (ignored)
        intercept_faults(thread->group);
    if (thread->blocked_faults)
        take_over_mask(thread);
    return result;
}
