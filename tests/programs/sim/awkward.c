/* A run that is easy to draw wrongly. Build it with -O0. */
#include "check.h"

enum { SIZE = 100 << 10, THREADS = 80, BRANCH_DEPTH = 11 };

static void *volatile kept;
static volatile _Alignas(64) uint8_t counters[64];
static pthread_barrier_t start;

static void sweep(volatile char *block, int rounds) {
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < SIZE; i += 64)
            block[i]++;
    free((void *)block);
}

static void *first_owner(void) {
    return calloc(1, SIZE);
}

static void *second_owner(void) {
    return calloc(1, SIZE);
}

static void *count(void *number) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 300; i++)
        counters[(uintptr_t)number % sizeof counters]++;
    return NULL;
}

static void leaker(void) {
    kept = malloc(8);
}

/* Makes 2,048 stacks that allocate much and free it, and as many that leak little. */
static void branch(int depth) {
    if (depth) {
        branch(depth - 1);
        branch(depth - 1);
    } else {
        free(kept = malloc(1000));
        leaker();
    }
}

static void descend(int depth) {
    if (depth)
        descend(depth - 1);
    else
        sweep(calloc(1, SIZE), 2);
}

int main(void) {
    pthread_t threads[THREADS];
    sweep(first_owner(), 200);
    sweep(second_owner(), 100);
    descend(70);
    branch(BRANCH_DEPTH);
    pthread_barrier_init(&start, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(count, (void *)i);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    abort();
}
