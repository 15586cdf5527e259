/* Leaves 16 bytes definitely lost, 32 indirectly, 64 possibly and 128 reachable, and overruns a block 3
 * times. */
#include <stdio.h>
#include <stdlib.h>

static char *volatile interior, *volatile start;

static void lose(void) {
    void *volatile *head = malloc(16);
    *head = malloc(32);
} /* NOLINT */

static void overrun(volatile char *block) {
    for (int i = 0; i < 3; i++)
        block[128 + i] = 1;
}

int main(void) {
    lose();
    interior = calloc(1, 64);
    interior += 5;
    start = calloc(1, 128);
    overrun(start);
    puts("done");
    return 7;
}
