// Writes the arena's bytes 0 to 9 in order, each from another place, for the ways to record only a part.
// libraries: part
#include "check.h"

void in_library(volatile char *cell, void (*callback)(void));

#ifdef LIBRARY
void in_library(volatile char *cell, void (*callback)(void)) {
    cell[0] = 1;
    callback();
    cell[2] = 1;
}
#else
#include "arena.h"

#include <memtick/annotate.h>

__attribute__((noinline)) void helper(long offset) {
    CELL(char, offset) = 1;
}

__attribute__((noinline)) void chosen(long offset, int depth) {
    if (depth > 0)
        chosen(offset - 1, depth - 1);
    helper(offset);
    __asm__ volatile("");
}

static void callback(void) {
    helper(5);
}

int main(void) {
    helper(0);
    chosen(2, 1);
    helper(3);
    in_library(ARENA + 4, callback);
    chosen(7, 0);
    MEMTICK_START();
    helper(8);
    MEMTICK_STOP();
    helper(9);
}
#endif
