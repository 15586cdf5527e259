/* Threads update a table whose buckets each have a mutex, as a cache server's do. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { THREADS = 4, BUCKETS = 16, SLOTS = 256, UPDATES = 3000000 };

static struct bucket {
    pthread_mutex_t lock;
    long counts[SLOTS];
} buckets[BUCKETS];

static void *update(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < UPDATES; i++) {
        state = state * 6364136223846793005 + 1;
        struct bucket *bucket = &buckets[(state >> 40) % BUCKETS];
        pthread_mutex_lock(&bucket->lock);
        bucket->counts[(state >> 50) % SLOTS]++;
        pthread_mutex_unlock(&bucket->lock);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, update, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", buckets[0].counts[0]);
}
