// Threads spin on each other with no system call, and a dead owner's robust mutex is handed on.
#include "check.h"

enum { THREADS = 40 };
static _Atomic int arrived;
static pthread_mutex_t mutex;

static void *wait_for_all(void *unused) {
    arrived++;
    while (arrived < 2)
        continue;
    return NULL;
}

static void *die_holding(void *unused) {
    return (void *)(long)pthread_mutex_lock(&mutex);
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(wait_for_all, NULL);
    while (arrived < THREADS)
        continue;
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);

    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    CHECK(join(start_thread(die_holding, NULL)) == NULL && pthread_mutex_lock(&mutex) == EOWNERDEAD);
}
