/* A cache server and its clients, joined by socket pairs. Each request takes its bucket's lock and the one
 * lock of the recency list. */
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLIENTS = 4, BATCHES = 4000, BATCH = 64, KEYS = 1 << 16, BUCKETS = 64 };

static struct item {
    struct item *newer, *older;
    uint32_t hits;
} items[KEYS], recency = {&recency, &recency, 0};

static pthread_mutex_t bucket_locks[BUCKETS], recency_lock;

static void make_newest(struct item *item) {
    pthread_mutex_lock(&recency_lock);
    if (item->newer) {
        item->newer->older = item->older;
        item->older->newer = item->newer;
    }
    item->newer = &recency;
    item->older = recency.older;
    recency.older = recency.older->newer = item;
    pthread_mutex_unlock(&recency_lock);
}

static uint32_t hit(uint32_t key) {
    pthread_mutex_lock(&bucket_locks[key % BUCKETS]);
    uint32_t hits = ++items[key].hits;
    make_newest(&items[key]);
    pthread_mutex_unlock(&bucket_locks[key % BUCKETS]);
    return hits;
}

static void *serve(void *socket) {
    int fd = *(int *)socket;
    for (uint32_t batch[BATCH]; recv(fd, batch, sizeof batch, MSG_WAITALL) == sizeof batch;) {
        for (int i = 0; i < BATCH; i++)
            batch[i] = hit(batch[i] % KEYS);
        if (send(fd, batch, sizeof batch, 0) != sizeof batch)
            err(1, "cannot answer");
    }
    return NULL;
}

static void *ask(void *socket) {
    int fd = *(int *)socket;
    uint32_t batch[BATCH], state = 1;
    for (int round = 0; round < BATCHES; round++) {
        for (int i = 0; i < BATCH; i++)
            batch[i] = (state = state * 1664525 + 1013904223) >> 16;
        if (send(fd, batch, sizeof batch, 0) != sizeof batch ||
            recv(fd, batch, sizeof batch, MSG_WAITALL) != sizeof batch)
            err(1, "cannot ask");
    }
    close(fd);
    return NULL;
}

int main(void) {
    int sockets[CLIENTS][2];
    pthread_t threads[CLIENTS][2];
    for (int i = 0; i < CLIENTS; i++) {
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[i]) != 0)
            err(1, "cannot make a socket pair");
        pthread_create(&threads[i][0], NULL, serve, &sockets[i][0]);
        pthread_create(&threads[i][1], NULL, ask, &sockets[i][1]);
    }
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(threads[i][0], NULL);
        pthread_join(threads[i][1], NULL);
    }
    printf("%u\n", items[0].hits);
}
