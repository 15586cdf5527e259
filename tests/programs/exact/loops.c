// Compiled loops, calls and switches, long enough to fill several chunks of log.
// builds: O0 O3 no-pie static static-pie
// heavy: yes
#include "arena.h"

static unsigned state = 1;

static unsigned next(void) {
    return (state = state * 1664525 + 1013904223) >> 16;
}

__attribute__((noinline)) static void recurse(long offset, int depth, bool listing) {
    listing ? writes(2, offset) : (void)(CELL(short, offset) = 1);
    if (depth)
        recurse(offset + 2 * depth, depth - 1, listing);
    listing ? reads(2, offset) : (void)CELL(short, offset);
}

static inline __attribute__((always_inline)) void walk(bool listing) {
    state = 1;
    for (int round = 0; round < 6000; round++) {
        long offset = next();
        switch (next() % 5) {
        case 0:
            for (long i = 0; i < offset % 20; i++)
                listing ? reads(8, offset + i * 24) : (void)CELL(long, offset + i * 24);
            break;
        case 1:
            for (int i = 9; i >= 0; i -= 3)
                listing ? writes(4, offset * i) : (void)(CELL(int, offset *i) = i);
            break;
        case 2:
            recurse(offset, round % 6, listing);
            break;
        case 3:
            listing ? writes(1, offset ^ round) : (void)(CELL(char, offset ^ round) = 1);
            break;
        default:
            break;
        }
        if (round == 3000 && !listing)
            churn();
    }
}

int main(void) {
    walk(false);
    walk(true);
}
