// A signal that lands just before a blocking call is handled before the call blocks: only its handler ends
// it.
#include "check.h"

enum { ROUNDS = 3000 };
static int ends[2];

static void feed(int number, siginfo_t *info, void *context) {
    CHECK(write(ends[1], "x", 1) == 1);
}

int main(void) {
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, feed, SA_RESTART);
    for (int round = 0; round < ROUNDS; round++) {
        char byte;
        ualarm(1 + round % 13, 0);
        for (volatile int delay = round * 7 % 4000; delay > 0; delay--)
            continue;
        CHECK(read(ends[0], &byte, 1) == 1);
    }
}
