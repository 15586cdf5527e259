/* Prints the nanoseconds that one rdtsc takes, plain and after a fence. */
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

enum { READS = 10000000 };

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void) {
    double start = nanoseconds();
    for (int i = 0; i < READS; i++)
        __rdtsc();
    double middle = nanoseconds();
    for (int i = 0; i < READS; i++) {
        _mm_lfence();
        __rdtsc();
    }
    printf("%f %f\n", (middle - start) / READS, (nanoseconds() - middle) / READS);
}
