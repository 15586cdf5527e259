#include <stdlib.h>

static void *volatile kept;

static inline __attribute__((always_inline)) void make(size_t size) {
    kept = malloc(size);
}

int main(void) {
    make(10);
    free(kept);
    make(20);
    kept = realloc(kept, 3000);
    return 0;
}
