/* How to get from an instruction's frame to its caller's. sp, fp and bp are the stack, frame and base
 * pointers. */
#pragma once

#include "native/cpu.h"

#include <stdint.h>

enum rule_kind {
    RULE_NONE,      /* nothing covers the instruction, or what does cannot be followed */
    RULE_PLAIN,     /* the CFA is sp or fp plus the offset, and the return address lies just below it */
    RULE_GENERAL,   /* any register, and any of the flags */
    RULE_SIGNAL,    /* a handler returns here, and the stack pointer is at its ucontext */
    RULE_OUTERMOST, /* there is no caller */
};

enum rule_flags {
    RULE_LOADS_CFA = 1,     /* register plus offset is where the CFA is kept */
    RULE_CFA_PLUS_WORD = 2, /* add 8 to what was loaded */
    RULE_SAVES_AT_FP = 4,   /* the slots count from fp, as in a function that realigns its stack */
};

enum { SLOT_UNSAVED = INT8_MAX, SLOT_LOST = INT8_MIN };

/* The CFA is the caller's stack pointer. Of the other registers, only two are ever the base of a frame that
 * makes calls. */
struct frame_rule {
    int32_t offset;
    uint8_t kind : 3, flags : 5;
    uint8_t base : 4, link : 4; /* registers; the return address is in `link`, unless that is sp */
    int8_t fp_slot, bp_slot;    /* in words from the CFA */
};
