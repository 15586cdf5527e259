/* Usage: faults KIND. Two threads contend in the way that KIND names. With -DFIXED, its remedy is applied. */
#include <locale.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifdef FIXED
#define EITHER(faulty, fixed) fixed
#else
#define EITHER(faulty, fixed) faulty
#endif
#define APART EITHER(, alignas(64))
#define REPEAT for (int i = 0; i < UPDATES; i++)

enum { UPDATES = 20000, COUNT = 4096, ROW = EITHER(100, 104), SLOTS = 64 };

static alignas(64) struct {
    APART volatile long hits;
    APART volatile long limit;
} job;

static alignas(64) volatile long first;
static APART volatile long second;

static alignas(64) struct tally { APART volatile long count; } tallies[2];
static alignas(64) volatile double cells[COUNT], rows[2][ROW];

#ifdef FIXED
static alignas(64) volatile long xs[COUNT], ys[COUNT];
#else
static alignas(64) volatile struct { long x, y; } points[COUNT];
#endif

static struct { alignas(64) volatile long value; } sums[2];
static struct { alignas(64) pthread_mutex_t mutex; } guards[2];
static struct tally *block;
static volatile long *blocks[2];
static struct { alignas(64) _Atomic(void *) block; } slots[SLOTS];

static void members(int me) {
    REPEAT me ? (void)job.limit : (void)job.hits++;
}

static void variables(int me) {
    REPEAT me ? first++ : second++;
}

static void elements(int me) {
    REPEAT tallies[me].count++;
}

static void schedule(int me) {
    (void)me;
    for (int sweep = 0; sweep < 8; sweep++) {
#ifdef FIXED
#pragma omp for schedule(static)
#else
#pragma omp for schedule(static, 1)
#endif
        for (int i = 0; i < COUNT; i++)
            cells[i] += i;
    }
}

static void ranges(int me) {
    for (int sweep = 0; sweep < 2000; sweep++)
        for (int i = 0; i < ROW; i++)
            rows[me][i] += 1;
}

static void structures(int me) {
    for (int sweep = 0; sweep < 8; sweep++)
        for (int i = 0; i < COUNT; i++)
            me ? EITHER(points[i].x, xs[i])++ : EITHER(points[i].y, ys[i])++;
}

static void in_one_block(int me) {
    REPEAT block[me].count++;
}

static void in_two_blocks(int me) {
    REPEAT++ *blocks[me];
}

static void one_sum(int me) {
    REPEAT sums[EITHER(0 * me, me)].value++;
}

static void one_lock(int me) {
    pthread_mutex_t *mutex = &guards[EITHER(0 * me, me)].mutex;
    REPEAT pthread_mutex_lock(mutex), pthread_mutex_unlock(mutex);
}

static void progress(int me) {
    long sum = 0;
    REPEAT {
        if (me)
            sum += sums->value;
        else if (i % EITHER(1, 1000) == 0)
            sums->value = i;
    }
    sums[1].value = sum;
}

/* Each call fills in one structure of the C library's. */
static void locale(int me) {
    const struct lconv *volatile conventions = localeconv();
    REPEAT conventions = EITHER(localeconv(), conventions);
    (void)me;
}

/* Each block is freed by the other thread, and is too large for a thread's cache. */
static void allocations(int me) {
    for (int i = 0; i < UPDATES / 10; i++) {
        void *taken = NULL;
        while (me ? !(taken = atomic_exchange(&slots[i % SLOTS].block, NULL)) : !!slots[i % SLOTS].block)
            sched_yield();
        if (me)
            EITHER(free(taken), (void)taken);
        else
            slots[i % SLOTS].block = EITHER(malloc(2000), block);
    }
}

static void make_blocks(void) {
    block = EITHER(malloc(2 * sizeof *block), aligned_alloc(64, 2 * sizeof *block));
    do
        for (int i = 0; i < 2; i++)
            blocks[i] = EITHER(malloc(8), aligned_alloc(64, 64));
    while (EITHER((size_t)blocks[0] / 64 != (size_t)blocks[1] / 64 && malloc(40), 0));
}

#define KIND(name) \
    { #name, name }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*work)(int me);
    } kinds[] = {KIND(members),  KIND(variables),   KIND(elements),     KIND(schedule),      KIND(ranges),
                 KIND(one_sum),  KIND(structures),  KIND(in_one_block), KIND(in_two_blocks), KIND(one_lock),
                 KIND(progress), KIND(allocations), KIND(locale)};
    make_blocks();
    for (size_t i = 0; argc == 2 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
#pragma omp parallel num_threads(2)
            {
#pragma omp barrier
                kinds[i].work(omp_get_thread_num());
            }
            return 0;
        }
    }
    return 2;
}
