/* Starts the supervisor as an orphan, so that the program gets no child, signal or descriptor from it. */
#include "engine/rewrite/stub/stub.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 4 * PAGE, TEXT_LIMIT = 4096 };

struct launch {
    _Alignas(16) uint8_t stacks[2][STACK_SIZE];
    char pid[16];
    int pipe[2];
    const char **environment;
    const char *arguments[]; /* then the environment */
};

void warn_untraced(const char *cause, const char *path, const char *remedy) {
    char text[TEXT_LIMIT + 512], *end = append_text(text, cause);
    for (size_t i = 0; path[i] && i < TEXT_LIMIT; i++)
        *end++ = (unsigned char)path[i] < ' ' ? '?' : path[i];
    append_text(append_text(end, remedy), UNTRACED_ENDING);
    warn(text);
}

static size_t count_words(char *const *environment) {
    size_t count = 0;
    for (const char *word = stored_command(); *word; word += strlen(word) + 1)
        count++;
    for (; environment && *environment; environment++)
        count++;
    return count;
}

/* The supervisor must not load the program's libraries, nor trace itself if one of its own has been
 * rewritten. */
static void list_words(struct launch *launch, const char *memtick, char *const *environment) {
    const char **next = launch->arguments, *word = stored_command();
    append_number(launch->pid, (uint64_t)SYSCALL(getpid), 10);
    *next++ = memtick;
    *next++ = "--attach";
    *next++ = launch->pid;
    while (*(word += strlen(word) + 1))
        *next++ = word;
    launch->environment = ++next;
    *next++ = "MEMTICK_OFF=1";
    for (; environment && *environment; environment++)
        if (!starts_with(*environment, "LD_"))
            *next++ = *environment;
}

/* In a session of its own, it outlives a signal to the program's group, and closes the trace. */
static void become_supervisor(void *argument) {
    const struct launch *launch = argument;
    SYSCALL(setsid);
    SYSCALL(dup2, launch->pipe[1], STDOUT_FILENO);
    SYSCALL(fcntl, STDOUT_FILENO, F_SETFD, 0); /* if it was there already */
    SYSCALL(execve, launch->arguments[0], launch->arguments, launch->environment);
}

static void leave_orphan(void *argument) {
    struct launch *launch = argument;
    run_child(CLONE_VM | CLONE_VFORK | SIGCHLD, launch->stacks[1] + STACK_SIZE, become_supervisor, launch);
}

/* The child between has no exit signal. None of the program's handlers may run on the borrowed memory. */
static void spawn(struct launch *launch) {
    uint64_t all = UINT64_MAX, before = 0;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    long child = run_child(CLONE_VM | CLONE_VFORK, launch->stacks[0] + STACK_SIZE, leave_orphan, launch);
    if (child > 0)
        SYSCALL(wait4, child, NULL, __WCLONE, NULL);
    SYSCALL(close, launch->pipe[1]);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof all);
}

static size_t read_fully(int fd, void *bytes, size_t size) {
    size_t done = 0;
    for (long count = -EINTR; done < size && (count > 0 || count == -EINTR);)
        if ((count = SYSCALL(read, fd, (uint8_t *)bytes + done, size - done)) > 0)
            done += (size_t)count;
    return done;
}

bool start_supervisor(const char *memtick, char *const *environment, struct invitation *invitation) {
    enum { MORE_WORDS = 5 };
    size_t size = sizeof(struct launch) + (count_words(environment) + MORE_WORDS) * sizeof(char *), heard = 0;
    struct launch *launch = map_zeroed(size);
    if (launch && !SYSCALL(pipe2, launch->pipe, O_CLOEXEC)) {
        list_words(launch, memtick, environment);
        spawn(launch);
        heard = read_fully(launch->pipe[0], invitation, sizeof *invitation);
        SYSCALL(close, launch->pipe[0]);
    }
    if (launch)
        SYSCALL(munmap, launch, size);
    if (!heard)
        warn_untraced("cannot start ", memtick, "; set MEMTICK_COMMAND to memtick's path");
    return heard == sizeof *invitation;
}
