/* Threads that do little but contend. Usage: contention mutex|variable|blocks */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, LOCKED_UPDATES = 400000, RACY_UPDATES = 3000000, BLOCKS = 300000, SLOTS = 256 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(64) volatile long total;

/* Each thread but the last fills one, and the next empties it. */
static _Alignas(64) _Atomic(long *) queues[THREADS - 1][SLOTS];

static void *update_under_mutex(void *number) {
    for (int i = 0; i < LOCKED_UPDATES; i++) {
        pthread_mutex_lock(&mutex);
        total++;
        pthread_mutex_unlock(&mutex);
    }
    return number;
}

static void *update_racily(void *number) {
    for (int i = 0; i < RACY_UPDATES; i++)
        total++;
    return number;
}

static long *take(_Atomic(long *) *slot) {
    long *block;
    while (!(block = atomic_load_explicit(slot, memory_order_acquire)))
        sched_yield();
    atomic_store_explicit(slot, NULL, memory_order_release);
    return block;
}

static void give(_Atomic(long *) *slot, long *block) {
    while (atomic_load_explicit(slot, memory_order_acquire))
        sched_yield();
    atomic_store_explicit(slot, block, memory_order_release);
}

static void *pass_blocks(void *number) {
    size_t me = (size_t)number;
    for (int i = 0; i < BLOCKS; i++) {
        long *block = me ? take(&queues[me - 1][i % SLOTS]) : calloc(8, sizeof *block);
        block[me]++;
        if (me < THREADS - 1)
            give(&queues[me][i % SLOTS], block);
        else
            free(block);
    }
    return number;
}

int main(int count, char **words) {
    if (count != 2)
        return 2;
    void *(*work)(void *) = strcmp(words[1], "mutex") == 0      ? update_under_mutex
                            : strcmp(words[1], "variable") == 0 ? update_racily
                                                                : pass_blocks;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    puts("done");
}
