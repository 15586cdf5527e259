// A timer's handler and the main loop both store through indirect calls. Prints how often each did.
#include "arena.h"

static volatile long ticks;

static void store(long offset) {
    CELL(long, offset) = 1;
}

static void (*volatile store_pointer)(long) = store;

static void tick(int number, siginfo_t *info, void *context) {
    store_pointer(PAGE);
    ticks++;
}

int main(void) {
    long rounds = 0;
    handle(SIGALRM, tick, 0);
    set_timer(ITIMER_REAL, 100);
    for (; ticks < 300; rounds++) {
        store_pointer(8 * (rounds % 512));
        for (volatile int delay = 0; delay < 200; delay++)
            continue;
    }
    mask_signal(SIG_BLOCK, SIGALRM);
    printf("%ld %ld\n", rounds, ticks);
}
