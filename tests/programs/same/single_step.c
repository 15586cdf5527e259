// A program that steps itself with the trap flag still runs to its end, and gets its traps.
#include "check.h"

static volatile int traps;

static void count(int number, siginfo_t *info, void *context) {
    if (++traps == 5)
        SAVED(context, EFL) &= ~0x100;
}

int main(void) {
    handle(SIGTRAP, count, 0);
    __asm__ volatile("sub $128, %rsp; pushf; orl $0x100, (%rsp); popf; add $128, %rsp");
    churn();
    CHECK(traps == 5);
}
