// Constructors, exit handlers and destructors are traced, up to the last instruction before the exit.
// builds: no-pie static static-pie
#include "arena.h"

static void at_exit(void) {
    CELL(char, 2) = 1;
}

__attribute__((constructor)) static void first(void) {
    CELL(char, 0) = 1;
}

__attribute__((destructor)) static void last(void) {
    RUN("movb $1, 3(%rdi); xor %edi, %edi; mov $231, %eax; syscall");
}

int main(void) {
    atexit(at_exit);
    CELL(char, 1) = 1;
    for (int i = 0; i < 4; i++)
        writes(1, i);
    fflush(stdout);
}
