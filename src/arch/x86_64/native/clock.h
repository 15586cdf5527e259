/* The counter that stamps are taken from: the time-stamp counter. */
#pragma once

#include <stdint.h>

/* It may be read before earlier instructions are done. */
static inline uint64_t read_clock_unordered(void) {
    return __builtin_ia32_rdtsc();
}

static inline uint64_t read_clock(void) {
    __asm__ volatile("lfence" : : : "memory");
    return __builtin_ia32_rdtsc();
}

/* Later instructions wait for it too. */
static inline uint64_t read_clock_in_order(void) {
    uint64_t tsc = read_clock();
    __asm__ volatile("lfence" : : : "memory");
    return tsc;
}

static inline uint64_t read_clock_and_cpu(uint32_t *cpu) {
    unsigned node_and_cpu;
    uint64_t tsc = __builtin_ia32_rdtscp(&node_and_cpu);
    *cpu = node_and_cpu & 0xfff;
    return tsc;
}
