// Wanders up and down the stack through frames of several shapes, and prints the path of each allocation.
#include "keep.h"

#include <stdio.h>
#include <stdlib.h>

static char path[256];
static int depth, deepest, left;

static void f(void), g(void), h(void);

__attribute__((always_inline)) static inline void wander(char name) {
    path[depth++] = name;
    while (left > 0 && (depth < deepest / 2 || random() % 5 > (depth < deepest ? 1 : 3))) {
        if (depth < deepest && random() % 3) {
            ((void (*[])(void)){f, g, h})[random() % 3]();
        } else {
            free(KEEP(malloc(1)));
            printf("%.*s\n", depth, path);
            left--;
        }
    }
    depth--;
}

APART static void f(void) {
    wander('f');
}

APART static void g(void) { /* its frame is as large as f's */
    wander('g');
}

APART static void h(void) {
    KEEP(__builtin_alloca(random() % 3 * 16));
    wander('h');
}

int main(int argc, char **argv) {
    setvbuf(stdout, (char[4096]){0}, _IOFBF, 4096);
    deepest = atoi(argv[1]);
    for (left = atoi(argv[2]); left > 0;)
        f();
    return fclose(stdout);
}
