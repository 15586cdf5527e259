/* Usage: two_workers WHAT WHEN UPDATES. Two workers each update a word, chosen by WHAT, at times set by WHEN.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

_Alignas(64) struct {
    volatile long hits, misses;
    char rest[48];
} stats;
_Alignas(64) volatile long slots[16];
_Alignas(64) struct {
    atomic_long value;
    char rest[56];
} counter;

static const char *when;
static long updates;
static pthread_barrier_t barrier;
static int ready[2];

static int is(const char *one, const char *other) {
    return strcmp(one, other) == 0;
}

__attribute__((noipa)) static void update(volatile long *word) {
    for (long left = updates; left && !word; left--)
        counter.value++;
    for (long left = updates; left && word; left--)
        ++*word; /* UPDATE */
}

static void *work(void *word) {
    if (is(when, "barrier"))
        pthread_barrier_wait(&barrier);
    update(word);
    return NULL;
}

static void *work_then_tell(void *word) {
    update(word);
    return write(ready[1], "", 1) == 1 ? NULL : word;
}

static void *hear_then_work(void *word) {
    char token;
    if (read(ready[0], &token, 1) == 1)
        update(word);
    return NULL;
}

static void run_threads(volatile long *first, volatile long *second) {
    pthread_t one, other;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&one, NULL, is(when, "pipe") ? work_then_tell : work, (void *)first);
    if (is(when, "join"))
        pthread_join(one, NULL);
    pthread_create(&other, NULL, is(when, "pipe") ? hear_then_work : work, (void *)second);
    if (!is(when, "join"))
        pthread_join(one, NULL);
    pthread_join(other, NULL);
}

static void run_processes(int sharing) {
    volatile long *words = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    update(words + !child);
    if (!child)
        _exit(0);
    wait(NULL);
}

__attribute__((noipa)) static long *make_old(void) {
    return memset(malloc(48), 1, 48);
}

__attribute__((noipa)) static long *make_new(void) {
    return memset(malloc(48), 2, 48);
}

/* The second block takes the first one's place, and is never shared. */
static int reuse_address(void) {
    long *old = make_old(), *volatile place = old;
    run_threads(old, old + 1);
    free(old);
    long *new = make_new();
    update(new);
    return new != place;
}

int main(int argc, char **argv) {
    if (argc != 4 || pipe(ready))
        return 2;
    const char *what = argv[1];
    when = argv[2];
    updates = atol(argv[3]);
    if (is(what, "fields"))
        run_threads(&stats.hits, &stats.misses);
    else if (is(what, "elements"))
        run_threads(&slots[3], &slots[5]);
    else if (is(what, "apart"))
        run_threads(&slots[0], &slots[8]);
    else if (is(what, "same"))
        run_threads(&slots[0], &slots[0]);
    else if (is(what, "atomic"))
        run_threads(NULL, NULL);
    else if (is(what, "reused"))
        return reuse_address();
    else
        run_processes(is(what, "shared") ? MAP_SHARED : MAP_PRIVATE);
    return 0;
}
