/* Preloaded into memtick, makes it divide its work as it would for CORES cores. What it starts is spared. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>

enum { CORES = 16 };

__attribute__((constructor)) static void spare_children(void) {
    unsetenv("LD_PRELOAD");
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
    (void)pid;
    CPU_ZERO_S(size, set);
    for (int core = 0; core < CORES; core++)
        CPU_SET_S(core, size, set);
    return 0;
}
