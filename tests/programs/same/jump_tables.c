// A stripped switch with cold cases, beside a table of small negative numbers that only looks like one.
// flags: -s -fcf-protection=full
// builds: O0 no-pie
#include "check.h"

static const int not_offsets[] = {-8, -24, -16, -40, -4, -12, -64, -32};

__attribute__((cold, noreturn, noinline)) static void finish(int choice) {
    printf("finished by %d\n", choice);
    exit(0);
}

__attribute__((noinline)) static int choose(int choice, int value) {
    switch (choice) {
    case 0:
        return value + 3;
    case 1:
        return value * 5;
    case 2:
        return value ^ 9;
    case 3:
        return printf("three\n");
    case 4:
        return -value;
    case 5:
        return value / 3;
    case 6:
        finish(6);
    case 7:
        finish(value);
    default:
        return 0;
    }
}

int main(void) {
    for (volatile int choice = 0;; choice++)
        printf("%d\n", choose(choice, not_offsets[choice]));
}
