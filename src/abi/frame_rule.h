/* How to get from an instruction's frame to its caller's. */
#pragma once

#include <stdint.h>

/* As DWARF numbers them. */
enum { DWARF_RBX = 3, DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16 };

enum rule_kind {
    RULE_NONE,      /* nothing covers the instruction, or what does cannot be followed */
    RULE_PLAIN,     /* the CFA is rsp or rbp plus the offset, and the return address lies just below it */
    RULE_GENERAL,   /* any register, and any of the flags */
    RULE_SIGNAL,    /* a handler returns here, and the stack pointer is at its ucontext */
    RULE_OUTERMOST, /* there is no caller */
};

enum rule_flags {
    RULE_LOADS_CFA = 1,     /* register plus offset is where the CFA is kept */
    RULE_CFA_PLUS_WORD = 2, /* add 8 to what was loaded */
    RULE_SAVES_AT_RBP = 4,  /* the slots count from rbp, as in a function that realigns its stack */
};

enum { SLOT_UNSAVED = INT8_MAX, SLOT_LOST = INT8_MIN };

/* The CFA is the caller's stack pointer. Of the other registers, only two are ever the base of a frame that
 * makes calls. */
struct frame_rule {
    int32_t offset;
    uint8_t kind : 3, flags : 5;
    uint8_t base : 4, link : 4; /* registers; the return address is in `link`, unless that is rsp */
    int8_t rbp_slot, rbx_slot;  /* in words from the CFA */
};
