/*
 * The heap checker's shadow memory, and how translated code asks about it.
 *
 * Each byte of the program has a byte of shadow, at a fixed skew and with one bit flipped. It is zero if the
 * byte is addressable and defined. So an access of any size and alignment is checked by comparing as many
 * bytes of shadow with zero, and memory that nobody has marked costs nothing.
 *
 * An ordinary unit only makes sure that all it touches is addressable and defined. Where that fails, it
 * leaves for a stepwise unit, which calls the runtime at each instruction that meets anything else.
 */
#pragma once

#include "abi/shadow_rule.h"

/* Without the skew, a byte and its shadow would look alike to the first-level cache, which sees only low
 * bits. */
enum { SHADOW_BIT = 46, SHADOW_SKEW = 2048 };

enum shadow_code {
    SHADOW_DEFINED = 0,
    SHADOW_FORBIDDEN = 1, /* no other code has this bit */
    SHADOW_PARTIAL = 2,   /* the runtime keeps a table of which bits are undefined */
    SHADOW_UNDEFINED = 0xfc,
    SHADOW_FRESH = 0xfe, /* undefined too, and not written since its block or frame was made */
};

#define EVERY_BYTE UINT64_C(0x0101010101010101)

static inline uint8_t *shadow_of(uint64_t address) {
    return (uint8_t *)((address + SHADOW_SKEW) ^ UINT64_C(1) << SHADOW_BIT);
}

#define NEGATED_WIDEST_STACK_REACH (-(UINT64_C(8) << 20))

/* What an ordinary unit knows of its function, and passes on to a stepwise one. */
enum stepwise_flag {
    STEPWISE = 1,
    STEPWISE_IS_ORDINARY = 2,
    STEPWISE_SPARES_RED_ZONE = 4,
    STEPWISE_RED_ZONE_IS_UNUSED = 8,
};

/* It lies in the unit's code, which jumps through CONTEXT_SHADOW_ROUTINE with its address in the cursor's
 * register. In its steps, REGISTER_BIAS stands for its pc. */
struct shadow_site {
    uint32_t offset, resume; /* of this struct, and of the instruction, in the unit */
    int32_t pc;
    uint8_t step_count;
    bool is_request;        /* a client request of valgrind.h */
    bool checks_depth;      /* an access below the stack pointer is an error */
    bool has_dead_red_zone; /* what a pointer finds there is undefined */
    struct shadow_rule rule;
    struct operation steps[]; /* then any code for RULE_REPLAY */
};
