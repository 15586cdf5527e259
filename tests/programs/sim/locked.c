/* Threads that run in step, and meet at a mutex now and then. */
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 200, STEPS = 5000 };

static _Alignas(64) struct {
    pthread_mutex_t mutex;
    char rest[24];
} guard = {PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t start;

static void *work(void *unused) {
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        for (volatile int step = 0; step < STEPS; step++)
            continue;
        pthread_mutex_lock(&guard.mutex);
        pthread_mutex_unlock(&guard.mutex);
    }
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
