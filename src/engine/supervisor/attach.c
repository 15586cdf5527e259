/* Serves a process that started the supervisor, rather than the other way round: see abi/rewritten.h. */
#include "engine/supervisor/supervisor.h"

#include "abi/rewritten.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct attachment *next_attachment;

void run_attach_next(const struct attachment *attachment) {
    next_attachment = attachment;
}

bool take_attachment(struct run *run) {
    static const char *no_patterns[] = {NULL};
    struct window_options *window = &run->options.window;
    run->attachment = next_attachment;
    next_attachment = NULL;
    if (!run->attachment)
        return false;
    run->program = (struct program){.name = format_text("/proc/%d/exe", run->attachment->pid), .fd = -1};
    arrput(run->program.owned, run->program.name);
    if (run->attachment->is_for_library && supervisor_tools[run->options.tool].logging_mode &&
        !window->modules)
        window->modules = no_patterns;
    return true;
}

static _Noreturn void become_program(struct run *run, int invitation_fd) {
    char path[HANDOFF_PREFIX + PATH_LIMIT];
    if (read(invitation_fd, path, 1) != 1)
        _exit(EXIT_OWN_FAILURE); /* the supervisor has said why */
    prepare_handoff(run, path);
    fcntl(run->program.fd, F_SETFD, 0);
    execve(path, run->program.arguments, environ);
    fprintf(stderr, "memtick: cannot start the program: %s\n", strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

/* The supervisor is a grandchild, so that the program never waits for it. A container's first process would
 * adopt it all the same. */
void run_in_place(struct run *run) {
    static struct attachment attachment = {.is_in_place = true};
    int ends[2];
    attachment.pid = getpid();
    if (run->attachment || run->program.is_privileged || attachment.pid == 1 ||
        (attachment.pidfd = pidfd_open(attachment.pid, 0)) < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = fork();
    if (child < 0)
        return;
    if (child > 0) {
        close(ends[1]);
        waitpid(child, NULL, 0);
        become_program(run, ends[0]);
    }
    if (setsid() < 0 || fork() != 0)
        _exit(0);
    close(ends[0]);
    attachment.reply_fd = ends[1];
    run->attachment = &attachment;
}

void invite_program(struct run *run) {
    const struct attachment *attachment = run->attachment;
    struct invitation invitation = {.session = run->segments[0].id};
    snprintf(invitation.runtime_path, sizeof invitation.runtime_path, "%s", run->runtime);
    run->session->supervisor_is_orphan = true;
    if (attachment->on_ready)
        attachment->on_ready();
    /* If this fails the process has died, which is noticed in the usual way. */
    (void)!write(attachment->reply_fd, (const char *)&invitation + 1, sizeof invitation - 1);
    close(attachment->reply_fd);
}

/* A process in another PID namespace cannot be watched, but has the session attached. */
static bool has_foreign_processes(const struct run *run) {
    struct shmid_ds segment = {0};
    uint64_t known = 1;
    bool may_have = false;
    for (size_t i = 0; i < arrlenu(run->processes); i++) {
        const struct process *process = run->processes[i];
        may_have |= process->has_foreign_pid && !process->is_leaving;
        known += process->is_leaving && process->pidfd >= 0;
    }
    return may_have && shmctl(run->segments[0].id, IPC_STAT, &segment) == 0 && segment.shm_nattch > known;
}

bool attached_processes_remain(struct run *run) {
    uint32_t pid = (uint32_t)run->attachment->pid;
    if (!run->thread_count) {
        if (poll(&(struct pollfd){run->attachment->pidfd, POLLIN, 0}, 1, 0) <= 0)
            return true;
        send_record(run,
                    (struct record){RECORD_GAP, read_clock_in_order(),
                                    .gap = {pid, pid, "the process could not attach, so it ran untraced"}});
    }
    if (run->attachment->is_in_place)
        notice_departures(run);
    for (size_t i = 0; i < arrlenu(run->processes); i++)
        if (run->processes[i]->pidfd >= 0 && !run->processes[i]->is_leaving)
            return true;
    return has_foreign_processes(run);
}

void let_process_leave(struct run *run, struct connection *connection) {
    bool can_wait = connection->process->pidfd >= 0;
    connection->process->is_leaving = true;
    notice_deaths(run);
    connection->channel->mailbox.is_last = run->attachment && can_wait && !attached_processes_remain(run);
}

void report_native_threads(struct run *run, struct connection *connection) {
    char *pattern = format_text("/proc/%u/task/*", connection->process->pid);
    glob_t threads = {0};
    glob(pattern, 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        const char *name = strrchr(threads.gl_pathv[i], '/') + 1;
        uint32_t tid = (uint32_t)strtoul(name, NULL, 10);
        if (tid != connection->tid)
            report_gap(run, connection->process->pid, tid, GAP_EARLIER_THREAD, name);
    }
    globfree(&threads);
    free(pattern);
}
