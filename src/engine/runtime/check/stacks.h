/* Keeps each distinct call stack once, under a 32-bit number. Any thread may add one at any time. */
#pragma once

#include "abi/check.h"
#include "engine/runtime/check/layout.h"

struct stack {
    uint32_t next, hash;
    uint64_t tag;  /* stacks with different tags stay apart */
    uint64_t tsc;  /* when it was first seen */
    uint64_t note; /* for its user: an error's count, or the number of a group of leaks */
    uint32_t next_error;
    uint16_t routine, depth;
    uint64_t pcs[];
};

uint32_t stack_intern(const uint64_t *pcs, size_t depth, enum check_routine routine, uint64_t tag);

/* Number 0 is an empty stack. */
static inline struct stack *stack_at(uint32_t number) {
    return (struct stack *)((uint64_t *)area_start(AREA_STACKS) + number);
}

void stack_export(uint32_t number, struct check_stack *out);
