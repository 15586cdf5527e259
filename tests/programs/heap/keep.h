/* Each "site: FUNCTION ALLOCATIONS BYTES LEAKED" line in a program here gives one caller's totals, and each
 * "stack: FUNCTION CALLER..." line how its call stack begins. */
#pragma once

#define APART __attribute__((noipa))

/* Keeps the compiler from dropping an allocation, or from making it a tail call. */
#define KEEP(block)                                     \
    ({                                                  \
        __typeof__(block) kept = (block);               \
        __asm__ volatile("" : "+r"(kept) : : "memory"); \
        kept;                                           \
    })
