/* Ten million allocations, each from one of 4,096 call stacks some 35 frames deep. */
#include <stdio.h>
#include <stdlib.h>

enum { ALLOCATIONS = 10000000, TRUNK = 18, BRANCHES = 12, LIVE = 4096 };

static char *live[LIVE];
static unsigned long made, sum;

__attribute__((noinline)) static void leaf(void) {
    char **slot = &live[made++ * 2654435761U % LIVE];
    if (*slot)
        sum += (unsigned char)**slot;
    free(*slot);
    *slot = malloc(16 + made % 8 * 24); /* heaptrack 1.4 runs out of memory on many sizes per stack */
    **slot = (char)made;
}

__attribute__((noinline)) static void branch(int depth) {
    if (depth == 0) {
        leaf();
    } else if (made < ALLOCATIONS) {
        branch(depth - 1);
        branch(depth - 1);
    }
    __asm__ volatile(""); /* no tail call */
}

__attribute__((noinline)) static void trunk(int depth) {
    if (depth)
        trunk(depth - 1);
    while (made < ALLOCATIONS)
        branch(BRANCHES);
}

int main(void) {
    trunk(TRUNK);
    printf("%lu allocations, checksum %lu\n", made, sum);
    return 0;
}
