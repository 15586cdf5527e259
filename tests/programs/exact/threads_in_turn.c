// Threads that hand over through an atomic come out in turn, also as they move between CPUs.
// builds: static
#include "arena.h"

#include <stdatomic.h>

enum { THREADS = 3, TURNS = 600 };
static atomic_int turn;
static cpu_set_t allowed;

static void move_to(int cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (CPU_ISSET(cpu, &allowed))
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

static void *take_turns(void *first) {
    for (int mine = (int)(long)first; mine < TURNS; mine += THREADS) {
        if (mine % 50 == 0)
            move_to(mine / 50 % 2);
        for (int seen = mine; !atomic_compare_exchange_strong(&turn, &seen, mine); seen = mine)
            usleep(1);
        CELL(long, 8 * mine) = mine;
        turn++;
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (long i = 0; i < THREADS; i++)
        threads[i] = start_thread(take_turns, (void *)i);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    for (int i = 0; i < TURNS; i++)
        writes(8, 8 * i);
}
