// Mappings are the caller's, may end in parts, and are not counted when malloc makes them.
// site: trimmed 1 16384 8192
// site: moved 2 69632 0
// site: large 1 8388608 0
#include "keep.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MAP(size) KEEP((char *)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

APART static void trimmed(void) {
    munmap(MAP(16384) + 4096, 8000);
}

APART static void moved(void) {
    munmap(mremap(MAP(4096), 4096, 65536, MREMAP_MAYMOVE), 65536);
}

APART static void large(void) {
    free(KEEP(malloc(8 << 20)));
}

int main(void) {
    trimmed();
    moved();
    large();
    return 0;
}
