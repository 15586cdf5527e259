// The program gets its work done under a timer that fires every 10 microseconds.
// heavy: yes
#include "check.h"

static volatile sig_atomic_t ticks;

static void tick(int number, siginfo_t *info, void *context) {
    ticks++;
}

int main(void) {
    handle(SIGALRM, tick, 0);
    set_timer(ITIMER_REAL, 10);
    unsigned result = churn();
    while (ticks < 100)
        continue;
    set_timer(ITIMER_REAL, 0);
    printf("%u\n", result);
}
