// Code runs from a file that is not ELF, from System V shared memory, and from an executable stack.
// flags: -Wl,-z,execstack
#include "check.h"

#include <sys/shm.h>

int main(void) {
    char code[8] = {0};
    for (int value = 1; value <= 3; value++) {
        write_constant_function(code, value);
        CHECK(call_code(code) == value);

        int file = open("code.bin", O_RDWR | O_CREAT, 0600);
        CHECK(write(file, code, sizeof code) == sizeof code);
        void *mapped = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
        CHECK(call_code(mapped) == value && munmap(mapped, PAGE) == 0);

        int segment = shmget(IPC_PRIVATE, PAGE, 0700);
        char *shared = shmat(segment, NULL, SHM_EXEC);
        CHECK(shmctl(segment, IPC_RMID, NULL) == 0);
        write_constant_function(shared, value);
        CHECK(call_code(shared) == value && shmdt(shared) == 0);
    }
}
