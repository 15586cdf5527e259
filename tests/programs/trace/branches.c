/* Branches, a jump table, and direct, indirect and tail calls, each taken a known number of times. */
#include <stdio.h>

static volatile int sink;

__attribute__((noipa)) static void rare(int i) {
    sink += i;
}

__attribute__((noipa)) void common(int i) {
    if (i % 100 == 0)
        rare(i);
}

__attribute__((noipa)) static int choose(int i) {
    switch (i % 7) {
    case 0:
        return sink + 3;
    case 1:
        return sink * 5;
    case 2:
        return sink ^ 9;
    case 3:
        return sink >> 1;
    case 4:
        return sink - i;
    default:
        return 1;
    }
}

int main(void) {
    void (*volatile call)(int) = common;
    long sum = 0;
    for (int i = 0; i < 7000; i++) {
        call(i);
        if (i % 3)
            sum += choose(i);
    }
    printf("%ld\n", sum);
}
