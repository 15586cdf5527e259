// The program has a GS base of its own, set by system call or instruction, and inherited by threads and
// children.
// needs: fsgsbase
// flags: -mfsgsbase
#include "check.h"

#include <asm/prctl.h>
#include <immintrin.h>

static long cells[] = {10, 20, 30};

static void *check_base(void *wanted) {
    long *base, value;
    CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 && base == wanted);
    CHECK(_readgsbase_u64() == (uintptr_t)wanted);
    if (wanted) {
        __asm__ volatile("mov %%gs:8, %0" : "=r"(value));
        CHECK(value == base[1]);
    }
    return NULL;
}

int main(void) {
    check_base(NULL);
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, cells) == 0);
    check_base(cells);
    _writegsbase_u64((uintptr_t)(cells + 1));
    check_base(cells + 1);
    join(start_thread(check_base, cells + 1));
    pid_t child = fork();
    check_base(cells + 1);
    return child ? reap(child) : 0;
}
