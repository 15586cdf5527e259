/* One overflow, one leak and many correct uses of the string routines, as a program or as a library. */
#include <stdlib.h>
#include <string.h>

static char *volatile block;

__attribute__((noinline)) static void overflow(void) {
    block = malloc(10);
    block[10] = 0;
    free(block);
}

__attribute__((noinline)) static void leak(void) {
    block = malloc(1234);
    block = NULL;
}

void work(void) {
    leak();
    overflow();
    for (size_t size = 1; size < 100; size++) {
        block = memset(malloc(size + 1), 'x', size);
        block[size] = '\0';
        char *volatile copy = strdup(block);
        if (strlen(block) != size || strchr(block, 'y') || strcmp(block, copy) != 0)
            abort();
        memmove(block, block + 1, size);
        free(copy);
        free(block);
    }
}

int main(void) {
    work();
    return 0;
}
