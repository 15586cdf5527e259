// The vDSO's functions, rdtsc, rdtscp and cpuid work and agree with the kernel.
// builds: static
#include "check.h"

#include <cpuid.h>
#include <time.h>
#include <x86intrin.h>

int main(void) {
    struct timespec before, between, after;
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &before) == 0);
    CHECK(clock_gettime(CLOCK_MONOTONIC, &between) == 0);
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &after) == 0);
    CHECK(before.tv_sec <= between.tv_sec && between.tv_sec <= after.tv_sec);

    struct timeval now;
    CHECK(gettimeofday(&now, NULL) == 0 && labs(time(NULL) - now.tv_sec) < 60 && sched_getcpu() >= 0);

    unsigned cpu, a, b, c, d;
    uint64_t first = __rdtscp(&cpu);
    churn();
    CHECK(__rdtsc() > first);
    __cpuid(0, a, b, c, d);
    printf("%x %x %x avx2 %d\n", b, c, d, __builtin_cpu_supports("avx2") != 0);
}
