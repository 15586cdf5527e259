/*
 * The heap checker's shadow memory, and how translated code asks about it.
 *
 * Each byte of the program has a byte of shadow, at a fixed skew and with one bit flipped. So an access of
 * any size and alignment is checked exactly by comparing as many bytes of shadow with zero, and memory that
 * nobody has marked costs nothing. One bit of each byte is in use; the rest are free for definedness.
 */
#pragma once

#include "native/cpu.h"

#include <stdint.h>

/* Without the skew, a byte and its shadow would look alike to the first-level cache, which sees only low
 * bits. */
enum { SHADOW_BIT = 46, SHADOW_SKEW = 2048, SHADOW_FORBIDDEN = 1 };

static inline uint8_t *shadow_of(uint64_t address) {
    return (uint8_t *)((address + SHADOW_SKEW) ^ UINT64_C(1) << SHADOW_BIT);
}

/* What the runtime does for a site. */
enum site_task {
    TASK_ACCESS,   /* `size` bytes at the sum; flags are enum access_flags */
    TASK_STRING,   /* a repeated string instruction; flags are enum string_flags */
    TASK_VECTOR,   /* a struct vector_access follows; mask and indices are left past the cursor */
    TASK_REQUEST,  /* a client request of valgrind.h */
    TASK_COMPUTED, /* like TASK_ACCESS, at the address that the site's steps give */
};

#define NEGATED_WIDEST_STACK_REACH (-(UINT64_C(8) << 20))

enum { VECTOR_MASK_AT = 128, VECTOR_INDICES_AT = 192 };

/* It lies in the unit's code. A failed check jumps through CONTEXT_SHADOW_ROUTINE with its address in the
 * cursor's register, and goes on with the shadow address of the base there. */
struct __attribute__((packed)) shadow_site {
    uint64_t offset : 24, resume : 24; /* of this struct, and of the code to go on at, in the unit */
    uint64_t size : 16;
    int32_t pc, displacement;
    uint8_t base, index; /* REGISTER_ZERO for none */
    uint8_t shift : 2, task : 3;
    uint8_t has_saved_flags : 1; /* in a register, whose own value is in CONTEXT_SPILL_SCRATCH */
    uint8_t flags;
};

/* These follow the site of a TASK_COMPUTED, up to an OP_ACCESS. See format/log.h. */
struct __attribute__((packed)) shadow_step {
    uint8_t operation, is_32_bits, a, b, shift;
    int64_t constant;
};
