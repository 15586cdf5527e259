/* Threads that each do the same work in the same memory, and meet at a lock now and then.
 * Usage: workers THREADS */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREAD_LIMIT = 1000, ROUNDS = 300, STEPS = 20000, SLOTS = 4096 };

static pthread_barrier_t start;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t total;

static void *work(void *unused) {
    uint32_t state = 1;
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t *counts = calloc(SLOTS, sizeof *counts);
        for (int step = 0; step < STEPS; step++)
            counts[((state = state * 1664525 + 1013904223) >> 16) % SLOTS]++;
        pthread_mutex_lock(&lock);
        total += counts[round];
        pthread_mutex_unlock(&lock);
        free(counts);
    }
    return unused;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > THREAD_LIMIT)
        return fprintf(stderr, "usage: workers THREADS\n"), 2;
    /* Threads that shared an arena would pass blocks around, and so do other work than a few threads do. */
    mallopt(M_ARENA_MAX, THREAD_LIMIT);
    pthread_t threads[THREAD_LIMIT];
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%lu\n", total);
}
