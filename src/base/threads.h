/* Threads that help out beside a traced program. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>

unsigned usable_cores(void);

/* Blocks all but SIGSEGV in the calling thread. Returns the mask that it had. */
sigset_t block_sent_signals(void);

/* Starts a thread with those signals blocked. Returns 0 or an errno. */
int start_background_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);

void wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock, unsigned milliseconds);

/* Cheap, and right to a few milliseconds. */
uint64_t monotonic_ms(void);

/* Linux often wakes a thread on its waker's core, even beside an idle one. A thread that serves the traced
 * program can keep off the program's core instead. It starts as zeros, and belongs to that thread. */
struct avoidance {
    unsigned core;
    cpu_set_t allowed;
};

/* `core` counts from 1. With 0, the calling thread may run anywhere again. */
void avoid_core(struct avoidance *avoidance, unsigned core);
