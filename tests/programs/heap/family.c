// Every function of the malloc family counts once, from before the constructors to after the destructors.
// site: plain 3 60 20
// site: cleared 1 120 0
// site: aligned 5 4480 0
// site: failing 1 10 10
// site: growing 4 1111 0
// site: copied 1 6 6
// site: first 1 7 0
// site: last 1 9 9
#include "keep.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

APART static void plain(void) {
    for (size_t size = 10; size <= 30; size += 10) {
        void *block = KEEP(malloc(size));
        free(KEEP(size == 20 ? NULL : block));
    }
}

APART static void cleared(void) {
    free(KEEP(calloc(10, 12)));
}

APART static void aligned(void) {
    void *block = NULL;
    if (posix_memalign(&block, 64, 64) != 0 || posix_memalign(&block, 3, 64) == 0)
        abort();
    free(block);
    free(KEEP(aligned_alloc(64, 128)));
    free(KEEP(memalign(64, 96)));
    free(KEEP(valloc(96)));
    free(KEEP(pvalloc(4096)));
}

APART static void failing(void) {
    void *block = KEEP(malloc(10));
    if (KEEP(malloc(KEEP(SIZE_MAX / 2))) || KEEP(realloc(block, KEEP(SIZE_MAX / 2))) ||
        KEEP(calloc(KEEP(SIZE_MAX / 2), 4)))
        abort();
}

APART static void growing(void) {
    void *block = KEEP(realloc(KEEP((void *)NULL), 1));
    block = KEEP(realloc(block, 10));
    block = KEEP(reallocarray(block, 10, 10));
    block = KEEP(realloc(block, 1000));
    free(block);
}

APART static void copied(void) {
    KEEP(strdup(KEEP(&"hello"[0])));
}

static void *early;

__attribute__((constructor)) static void first(void) {
    early = KEEP(malloc(7));
}

__attribute__((destructor)) static void last(void) {
    free(early);
    KEEP(malloc(9));
}

int main(void) {
    plain();
    cleared();
    aligned();
    failing();
    growing();
    copied();
    return 0;
}
