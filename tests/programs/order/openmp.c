/* OpenMP's constructs. `apart_*` functions never overlap, and `together_*` ones could throughout. */
#include <omp.h>

enum { THREADS = 3, TURNS = 6, UPDATES = 5000 };

#define WORK(name)                                          \
    __attribute__((noinline)) static void name(int count) { \
        static _Alignas(64) volatile long words[8];         \
        for (int me = omp_get_thread_num(); count--;)       \
            words[me]++;                                    \
    }

WORK(apart_by_barrier)
WORK(apart_by_single)
WORK(apart_by_critical)
WORK(apart_by_lock)
WORK(apart_by_ordered)
WORK(apart_by_task)
WORK(apart_by_region)
WORK(together_in_region)
WORK(together_with_atomic)

static omp_lock_t lock;
static _Alignas(64) double sum;

static void keep_apart(void) {
    for (int turn = 0; turn < THREADS * TURNS; turn++) {
        apart_by_barrier(turn % THREADS == omp_get_thread_num() ? UPDATES : 0);
#pragma omp barrier
#pragma omp single
        apart_by_single(UPDATES);
    }
    for (int turn = 0; turn < TURNS; turn++) {
#pragma omp critical
        apart_by_critical(UPDATES);
        omp_set_lock(&lock);
        apart_by_lock(UPDATES);
        omp_unset_lock(&lock);
    }
#pragma omp for ordered schedule(static, 1)
    for (int turn = 0; turn < THREADS * TURNS; turn++) {
#pragma omp ordered
        apart_by_ordered(UPDATES);
    }
#pragma omp single
    for (int turn = 0; turn < THREADS * TURNS; turn++) {
#pragma omp task depend(inout : sum)
        apart_by_task(UPDATES);
    }
}

int main(void) {
    omp_init_lock(&lock);
#pragma omp parallel num_threads(THREADS)
    keep_apart();
    for (int turn = 0; turn < THREADS * TURNS; turn++) {
#pragma omp parallel num_threads(THREADS)
        apart_by_region(turn % THREADS == omp_get_thread_num() ? UPDATES : 0);
    }
#pragma omp parallel num_threads(THREADS)
    together_in_region(UPDATES);
#pragma omp parallel num_threads(THREADS)
    for (int i = 0; i < UPDATES; i++) {
#pragma omp atomic
        sum += 0.5;
        together_with_atomic(1);
    }
    return 0;
}
