/* The supervisor stands in for the program: signals meant for one reach the other, and it ends as the program
 * did.
 */
#include "engine/supervisor/supervisor.h"

#include "base/exit.h"
#include "base/memory.h"
#include "base/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Those for job control stay open, so that Ctrl-Z stops memtick with the program, and so do real faults. */
static sigset_t handled_signals(void) {
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&set, left_alone[i]);
    return set;
}

void block_all_signals(void) {
    sigset_t set = handled_signals();
    pthread_sigmask(SIG_SETMASK, &set, NULL);
}

/* Nothing in a signal says that it went to the whole process group, except that the program got it too. If
 * the program has yet to take it, a second one merges with the first. */
static bool went_to_program_too(struct run *run, const siginfo_t *info) {
    const uint64_t recently = 1 << 30; /* ticks */
    if (info->si_code != SI_USER)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    return read_clock_in_order() -
               __atomic_exchange_n(&run->session->signal_heard[info->si_signo], 0, __ATOMIC_RELAXED) <
           recently;
}

/* A terminal's signals, and those that the program sends to its own group, have reached it already. */
static void forward(struct run *run, const siginfo_t *info) {
    bool is_sent = info->si_code <= 0;
    if (run->attachment || (is_sent && info->si_pid == getpid()))
        return;
    if (run->first_has_ended) {
        run->signal_to_spread = info->si_signo;
    } else if (is_sent ? info->si_pid != run->first_process : info->si_signo == SIGALRM) {
        if (info->si_code == SI_QUEUE)
            sigqueue(run->first_process, info->si_signo, info->si_value);
        else if (!went_to_program_too(run, info) && !run->first_has_ended)
            kill(run->first_process, info->si_signo);
    }
}

static void obey(struct run *run, const siginfo_t *command) {
    __atomic_store_n(&run->session->paused, command->si_value.sival_int == WINDOW_COMMAND_STOP,
                     __ATOMIC_SEQ_CST);
    if (command->si_pid > 0)
        kill(command->si_pid, WINDOW_ANSWER);
}

static sigset_t ending_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&set, numbers[i]);
    return set;
}

void unblock_ending_signals(void) {
    sigset_t set = ending_signals();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

/* Once the program is dead, nothing acts on a request to end if the supervisor is stuck on a full pipe. */
struct watchdog {
    int signal; /* 0 while there is no such request */
    uint64_t deadline_ms, rounds_served;
};

static void arm_watchdog(struct watchdog *watchdog, const struct run *run, int number) {
    enum { FIRST_PATIENCE_MS = 10000, FURTHER_PATIENCE_MS = 2000 };
    sigset_t set = ending_signals();
    if (!sigismember(&set, number) || run->options.is_embedded || run->attachment)
        return;
    uint64_t deadline = monotonic_ms() + (watchdog->signal ? FURTHER_PATIENCE_MS : FIRST_PATIENCE_MS);
    if (!watchdog->signal || deadline < watchdog->deadline_ms)
        *watchdog = (struct watchdog){number, deadline, run->rounds_served};
}

static bool is_program_dead(const struct run *run) {
    siginfo_t child = {0};
    waitid(P_PID, (id_t)run->first_process, &child, WEXITED | WNOHANG | WNOWAIT);
    return child.si_pid || run->first_has_ended;
}

static void check_watchdog(struct watchdog *watchdog, const struct run *run) {
    int number = watchdog->signal;
    if (!number || monotonic_ms() < watchdog->deadline_ms)
        return;
    watchdog->signal = 0;
    if (!is_program_dead(run))
        return;
    if (run->rounds_served == watchdog->rounds_served) {
        dprintf(STDERR_FILENO,
                "memtick: the program has ended, and the rest of its trace is not being read\n");
        die_by_signal(number);
    }
    arm_watchdog(watchdog, run, number);
}

static void *wait_for_signals(void *argument) {
    struct run *run = argument;
    sigset_t set = handled_signals();
    prctl(PR_SET_NAME, WINDOW_THREAD_NAME);
    struct watchdog watchdog = {0};
    for (;; check_watchdog(&watchdog, run)) {
        siginfo_t info;
        int number =
            sigtimedwait(&set, &info, watchdog.signal ? &(struct timespec){.tv_nsec = 100000000} : NULL);
        if (number > 0)
            arm_watchdog(&watchdog, run, number);
        bool is_command = number == WINDOW_SIGNAL && info.si_code == SI_QUEUE;
        if (is_command && info.si_value.sival_int == WINDOW_COMMAND_QUIT)
            return NULL;
        if (is_command)
            obey(run, &info);
        else if (number == SIGCHLD)
            run->child_has_changed = true;
        else if (number > 0)
            forward(run, &info);
        ring_doorbell(run->session);
    }
}

bool start_signal_thread(struct run *run, pthread_t *thread, struct error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    int cause = pthread_create(thread, &attributes, wait_for_signals, run);
    pthread_attr_destroy(&attributes);
    return !cause || fail(error, "cannot start a thread: %s; raise `ulimit -u`", strerror(cause));
}

void stop_signal_thread(pthread_t thread) {
    pthread_sigqueue(thread, WINDOW_SIGNAL, (union sigval){.sival_int = WINDOW_COMMAND_QUIT});
    pthread_join(thread, NULL);
}
