#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

unsigned usable_cores(void) {
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return (unsigned)CPU_COUNT(&set);
    return (unsigned)sysconf(_SC_NPROCESSORS_ONLN); /* more than a cpu_set_t holds */
}

void avoid_core(struct avoidance *avoidance, unsigned core) {
    if (core == avoidance->core ||
        (!avoidance->core && sched_getaffinity(0, sizeof avoidance->allowed, &avoidance->allowed) != 0))
        return;
    cpu_set_t others = avoidance->allowed;
    if (core)
        CPU_CLR(core - 1, &others);
    sched_setaffinity(0, sizeof others, &others); /* refused, harmlessly, if there are no others */
    avoidance->core = core;
}

sigset_t block_sent_signals(void) {
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV); /* if it is blocked, a fault skips its handler */
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    return previous;
}

int start_background_thread(pthread_t *thread, void *(*run)(void *argument), void *argument) {
    sigset_t previous = block_sent_signals();
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}

void wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock, unsigned milliseconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int64_t nanoseconds = deadline.tv_nsec + (int64_t)milliseconds * 1000000;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

uint64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}
