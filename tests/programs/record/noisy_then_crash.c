// Writes byte 0 of the arena, makes tens of megabytes of trace that do not compress, writes byte 1 and
// aborts.
#include "arena.h"

#include <sys/resource.h>

int main(void) {
    static volatile unsigned char noise[1 << 16];
    CELL(char, 0) = 1;
    uint64_t state = 1;
    for (int i = 0; i < 8000000; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        noise[state >> 48] = 1;
    }
    CELL(char, 1) = 1;
    dprintf(1, "finished\n");
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    abort();
}
