// Code changes through another mapping of the same memory, through its descriptor, and from another process.
#include "check.h"

int main(void) {
    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    char *writable = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0);
    char *runnable = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    for (int round = 0; round < 50; round++) {
        write_constant_function(writable, round);
        CHECK(call_code(runnable) == round);
    }
    CHECK(pwrite(file, "\x63", 1, 1) == 1 && call_code(runnable) == 99);
    pid_t child = fork();
    if (child == 0) {
        write_constant_function(writable, 1000);
        return 0;
    }
    CHECK(reap(child) == 0 && call_code(runnable) == 1000);
}
