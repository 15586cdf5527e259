/* Two threads count the odd and even numbers that they draw, each in a tally of its own. */
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORKERS = 2 };

/* Atomic, so that a monitor could read them at any time. */
struct tally {
    atomic_long odd;
    atomic_long even;
};

static alignas(64) struct tally tallies[WORKERS];
static long draws = 1000000;

static void *draw(void *argument) {
    struct tally *mine = argument;
    uint64_t state = 1 + (uint64_t)(mine - tallies);
    for (long left = draws; left > 0; left--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        atomic_fetch_add(state >> 63 ? &mine->odd : &mine->even, 1);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t workers[WORKERS];
    if (argc > 1)
        draws = atol(argv[1]);
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, draw, &tallies[i]) != 0)
            return 1;
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i], NULL);
        printf("worker %d: %ld odd, %ld even\n", i, tallies[i].odd, tallies[i].even);
    }
    return 0;
}
