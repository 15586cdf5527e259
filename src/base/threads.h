/* Threads that help out beside a traced program. */
#pragma once

#include <pthread.h>
#include <stdint.h>

unsigned usable_cores(void);

/* Starts a thread with all signals blocked. Returns 0 or an errno. */
int start_deaf_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);

void wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock, unsigned milliseconds);

/* Cheap, and right to a few milliseconds. */
uint64_t monotonic_ms(void);
