// Blocks that are read, only written, or passed to the kernel; and a peak that comes before the end.
#include "keep.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

APART static void fields(void) {
    volatile uint32_t *words = malloc(12);
    words[0] = 1;
    words[2] = words[0] + words[0];
    free((void *)words);
}

APART static void *wasted(void) {
    volatile char *bytes = KEEP(calloc(1000, 1000));
    bytes[5] = 1;
    return (void *)bytes;
}

APART static void sent(void) {
    void *bytes = KEEP(calloc(1, 100));
    if (write(open("/dev/null", O_WRONLY), bytes, 60) != 60)
        abort();
    free(bytes);
}

APART static void *late(void) {
    return KEEP(malloc(50));
}

APART static void enlarged(void *block) {
    KEEP(realloc(block, 5000));
}

int main(int argc, char **argv) {
    void *big = wasted();
    for (int i = 0; i < (argc > 1 ? 30 : 10); i++)
        fields();
    free(big);
    sent();
    enlarged(late());
    return 0;
}
