// No SIGPROF arrives after its timer was stopped and its default action, which kills, was restored.
// heavy: yes
#include "check.h"

static volatile int samples;

static void sample(int number, siginfo_t *info, void *context) {
    samples++;
}

int main(void) {
    for (int round = 1; round <= 4; round++) {
        handle(SIGPROF, sample, 0);
        set_timer(ITIMER_PROF, 500);
        while (samples < 2 * round)
            churn();
        set_timer(ITIMER_PROF, 0);
        signal(SIGPROF, SIG_DFL);
        CHECK(write(1, "round\n", 6) == 6);
    }
}
