// Function pointers that DT_RELR relocates.
// flags: -Wl,-z,pack-relative-relocs
// builds: static-pie
#include "check.h"

static int one(void) {
    return 1;
}

static int two(void) {
    return 2;
}

int (*volatile table[])(void) = {one, two, two, one};

int main(void) {
    for (size_t i = 0; i < COUNT_OF(table); i++)
        printf("%d\n", table[i]());
}
