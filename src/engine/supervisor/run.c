/* Starts the program, and serves its threads until the last process has ended. */
#include "engine/supervisor/supervisor.h"

#include "base/memory.h"
#include "engine/translate/backend.h"
#include "native/cpu.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stb_ds.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_SECOND = 1000 * 1000 * 1000, CLOCK_INTERVAL_NS = NS_PER_SECOND };

static size_t count_texts(const char *const *texts) {
    size_t count = 0;
    while (texts && texts[count])
        count++;
    return count;
}

struct run *run_create(const struct run_options *options, int *exit_code, struct error *error) {
    struct run *run = allocate(1, sizeof *run);
    run->options = *options;
    run->function_seen = allocate(count_texts(options->window.only_in), sizeof(bool));
    run->pattern_seen = allocate(count_texts(options->window.modules), sizeof(bool));
    run->pool_seen = allocate(count_texts(options->pools), sizeof(bool));
    run->process_watch = epoll_create1(EPOLL_CLOEXEC);
    pthread_sigmask(SIG_SETMASK, NULL, &run->inherited_mask);
    if (take_attachment(run) || find_program(options->arguments, &run->program, exit_code, error)) {
        *exit_code = EXIT_OWN_FAILURE;
        if (check_processor(error) && (run->runtime = find_runtime(error)) &&
            modules_open(&run->modules, error) && open_session(run, error) && reserve_connection(run, error))
            return run;
    }
    run_destroy(run);
    return NULL;
}

void run_abandon(struct run *run) {
    run->is_abandoned = true;
    if (run->has_signal_thread)
        stop_signal_thread(run->signal_thread);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void run_destroy(struct run *run) {
    if (run->is_abandoned) { /* its tables may be half changed */
        if (run->first_process > 0 && !run->first_has_ended)
            waitpid(run->first_process, NULL, 0);
        return close_session(run);
    }
    close_session(run);
    modules_close(&run->modules);
    free_program(&run->program);
    for (size_t i = 0; i < arrlenu(run->notices); i++)
        free(run->notices[i]);
    arrfree(run->notices);
    arrfree(run->processes);
    close(run->process_watch);
    free(run->function_seen);
    free(run->pattern_seen);
    free(run->pool_seen);
    free(run->runtime);
    free(run);
}

static uint64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void send_clock(struct run *run) {
    uint64_t realtime = read_ns(CLOCK_REALTIME);
    send_record(run, (struct record){RECORD_CLOCK, read_clock_in_order(),
                                     .clock = {read_ns(CLOCK_MONOTONIC), realtime}});
}

static void send_run_start(struct run *run) {
    const struct run_options *options = &run->options;
    uint32_t flags = (options->exact_time ? RUN_EXACT_TIME : 0U) | (options->reference ? RUN_REFERENCE : 0U) |
                     (has_windows(&options->window) || options->window.modules ? RUN_WINDOWED : 0U) |
                     (run->session->modes[FOR_CHOSEN_MODULES] ? 0U : RUN_NO_ACCESSES);
    char *text = NULL;
    for (char *const *argument = options->arguments; *argument; argument++)
        memcpy(arraddnptr(text, strlen(*argument) + 1), *argument, strlen(*argument) + 1);
    send_record(run, (struct record){RECORD_MACHINE, read_clock_in_order(),
                                     .machine = {ELF_MACHINE, (uint32_t)getpagesize(), STACK_POINTER}});
    send_record(run, (struct record){RECORD_RUN, read_clock_in_order(), .run = {flags, text, arrlenu(text)}});
    arrfree(text);
    send_clock(run);
}

/* Not posix_spawn, which leaves the C library's internal signals ignored. */
static pid_t spawn(const struct run *run, const char *path, char *const *arguments, int inherited_fd,
                   int *cause) {
    volatile int *shared_cause = cause;
    pid_t pid = vfork(); /* NOLINT: the child only makes system calls */
    if (pid == 0) {
        syscall(SYS_fcntl, inherited_fd, F_SETFD, 0);                                           /* NOLINT */
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &run->inherited_mask, NULL, sizeof(uint64_t)); /* NOLINT */
        execve(path, arguments, environ);
        *shared_cause = errno; /* NOLINT */
        _exit(EXIT_CANNOT_RUN);
    }
    if (pid < 0)
        *cause = errno;
    return pid;
}

void prepare_handoff(struct run *run, char path[HANDOFF_PREFIX + PATH_LIMIT]) {
    struct mailbox *mailbox = &run->connections[0]->channel->mailbox;
    spell_handoff(path, run->segments[0].id, 0);
    snprintf(path + HANDOFF_PREFIX, PATH_LIMIT, "%s", run->runtime);
    mailbox->handoff = (struct handoff){.fd = run->program.fd};
    if (supervisor_tools[run->options.tool].before_exec && !run->program.is_privileged)
        mailbox->handoff.layout = supervisor_tools[run->options.tool].before_exec();
    snprintf((char *)mailbox->bytes, PATH_LIMIT, "%s", run->program.name);
}

static bool start_program(struct run *run, struct error *error) {
    const struct program *program = &run->program;
    char path[HANDOFF_PREFIX + PATH_LIMIT];
    int cause = 0;
    prepare_handoff(run, path);
    run->had_children = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (program->is_privileged)
        run->first_process = spawn(run, program->name, run->options.arguments, -1, &cause);
    else
        run->first_process = spawn(run, path, program->arguments, program->fd, &cause);
    run->session->first_pid = (uint32_t)run->first_process;
    if (cause && run->first_process > 0)
        waitpid(run->first_process, NULL, 0);
    if (!cause && program->is_privileged)
        report_gap(run, (uint32_t)run->first_process, (uint32_t)run->first_process, GAP_PRIVILEGED,
                   program->name);
    return !cause || fail(error, "cannot start %s: %s", program->name, strerror(cause));
}

/* A reader of the program's pipes must see their end when the program closes them. The supervisor's own files
 * are all close-on-exec, which tells them from those that it merely inherited. */
static void let_go_of_descriptors(const struct run *run) {
    enum { INHERITED_LIMIT = 256 };
    int null = run->options.is_embedded ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; null >= 0 && fd < INHERITED_LIMIT; fd++)
        if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){limit.rlim_max, limit.rlim_max}); /* a pidfd for each process */
}

/* Returns whether any process is left. */
static bool reap_children(struct run *run, int *wait_status) {
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (!WIFEXITED(status) && !WIFSIGNALED(status))
            continue; /* it asked to be traced by its parent */
        if (pid == run->first_process) {
            *wait_status = status;
            run->first_has_ended = true;
        }
        note_wait_status(run, (uint32_t)pid, status);
    }
    return pid == 0;
}

static bool knows_of_processes(const struct run *run) {
    for (size_t i = 0; i < arrlenu(run->processes); i++)
        if (run->processes[i]->pidfd >= 0)
            return true;
    for (size_t i = 0; i < arrlenu(run->connections); i++)
        if (run->connections[i]->state == CONNECTION_RESERVED && run->connections[i]->space)
            return true;
    return false;
}

static bool has_ended(struct run *run, int *wait_status) {
    if (run->attachment)
        return !attached_processes_remain(run);
    if (atomic_exchange(&run->child_has_changed, false) && !reap_children(run, wait_status))
        return true;
    /* A child that was here first, as the shell makes for `2> >(tee log)`, may be waiting for memtick to end.
     */
    return run->had_children && run->first_has_ended && !knows_of_processes(run);
}

/* Once the first process is gone, a signal to memtick is meant for whatever keeps it waiting. */
static void spread_signal(struct run *run) {
    int number = atomic_exchange(&run->signal_to_spread, 0);
    for (size_t i = 0; number && i < arrlenu(run->processes); i++)
        if (run->processes[i]->pidfd >= 0)
            syscall(SYS_pidfd_send_signal, run->processes[i]->pidfd, number, NULL, 0);
}

static void serve_callers(struct run *run) {
    for (size_t word = 0; word * 64 < arrlenu(run->connections); word++) {
        for (uint64_t bits = __atomic_exchange_n(&run->session->calling[word], 0, __ATOMIC_SEQ_CST); bits;
             bits &= bits - 1) {
            size_t number = word * 64 + (size_t)__builtin_ctzll(bits);
            if (number < arrlenu(run->connections))
                serve_connection(run, run->connections[number]);
        }
    }
}

static void await_doorbell(struct session *session, uint32_t rung, uint64_t ns) {
    struct timespec timeout = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    __atomic_store_n(&session->supervisor_sleeps, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &session->doorbell, FUTEX_WAIT, rung, &timeout);
    __atomic_store_n(&session->supervisor_sleeps, 0, __ATOMIC_RELAXED);
}

static void serve(struct run *run, int *wait_status) {
    uint64_t interval = (uint64_t)run->sink->watermark_interval_us * 1000, now = read_ns(CLOCK_MONOTONIC);
    uint64_t next_watermark = now + interval, next_clock = now + CLOCK_INTERVAL_NS / 100;
    run->child_has_changed = true;
    for (;;) {
        uint32_t rung = __atomic_load_n(&run->session->doorbell, __ATOMIC_SEQ_CST);
        serve_callers(run);
        spread_signal(run);
        run->rounds_served++;
        now = read_ns(CLOCK_MONOTONIC);
        if (now >= next_clock) {
            send_clock(run);
            next_clock = now + CLOCK_INTERVAL_NS;
        }
        /* While the program calls often, this saves waking up for the watermark alone. */
        if (now + (run->options.is_read_live ? interval - interval / 16 : 0) >= next_watermark) {
            notice_deaths(run);
            send_watermark(run);
            next_watermark = now + interval;
        }
        if (has_ended(run, wait_status))
            return;
        await_doorbell(run->session, rung, next_watermark - now);
    }
}

bool run_execute(struct run *run, struct sink *sink, int *wait_status, struct error *error) {
    pthread_mutex_t *sign_of_life = (pthread_mutex_t *)run->session->supervisor_lock;
    run->sink = sink;
    block_all_signals();
    send_run_start(run);
    pthread_mutex_lock(sign_of_life);
    bool started = run->attachment || start_program(run, error);
    if (started && !(run->has_signal_thread = start_signal_thread(run, &run->signal_thread, error))) {
        if (!run->attachment)
            kill(run->first_process, SIGKILL);
        started = false;
    }
    if (started) {
        signal(SIGCHLD, SIG_DFL); /* if it is ignored, statuses are lost */
        let_go_of_descriptors(run);
        *wait_status = 0;
        if (run->attachment)
            invite_program(run);
        serve(run, wait_status);
        run->first_has_ended = true;
        end_all_tasks(run);
        for (size_t i = 0; i < arrlenu(run->modules.idle); i++)
            module_keep_if_gone(&run->modules, &run->modules.all[run->modules.idle[i]]);
        report_unmatched(run);
        send_clock(run);
        send_record(
            run, (struct record){RECORD_RUN_END, read_clock_in_order(), .run_end = {run->blocks_translated}});
        stop_signal_thread(run->signal_thread);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pthread_mutex_unlock(sign_of_life);
    return started;
}
