// Threads free each other's blocks as fast as they can, so addresses change hands all the time.
// site: produce 80000 3840000 0
// site: enlarge 80000 160000000 0
#include "keep.h"

#include <pthread.h>
#include <stdlib.h>

static void *exchange;

APART static void *produce(void) {
    return KEEP(malloc(48));
}

APART static void *enlarge(void *block) {
    return KEEP(realloc(block, 2000));
}

static void *work(void *unused) {
    for (int i = 0; i < 20000; i++)
        free(__atomic_exchange_n(&exchange, enlarge(produce()), __ATOMIC_ACQ_REL));
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    free(exchange);
    return 0;
}
