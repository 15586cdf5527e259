/* One decoded instruction, reduced to what discovery, planning and emission need. */
#pragma once

#include "format/log.h"

#include <stdbool.h>
#include <stddef.h>

enum x86_register { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, GENERAL_REGISTERS = 16 };

typedef uint16_t register_set;

static inline register_set only(unsigned reg) {
    return reg < GENERAL_REGISTERS ? (register_set)(1U << reg) : 0;
}

enum { STATUS_FLAGS = 0x8d5, INSTRUCTION_LENGTH_LIMIT = 15 };

/* As in format/log.h. */
struct sum {
    uint8_t a, b, shift;
    int64_t constant;
};

struct vector_access {
    uint8_t elements, layout, mask, index_shift, mask_number;
    uint16_t mask_register, index_register; /* ZydisRegister */
};

/* One operation of format/log.h. */
struct step {
    uint8_t operation;
    uint8_t destination; /* arithmetic: a register, perhaps with RESULT_32_BITS */
    uint8_t flags;       /* enum access_flags, or enum string_flags */
    uint16_t size;       /* of the access, or of an element */
    struct sum sum;
    struct vector_access vector;
};

static inline register_set step_inputs(const struct step *step) {
    return only(step->sum.a) | only(step->sum.b);
}

/* Instructions that are not simply copied. */
enum special {
    SPECIAL_NONE,
    SPECIAL_SHORT_BRANCH, /* jrcxz and loop, which have no long form */
    SPECIAL_TRAP,         /* int3 and the like: the signal comes after them */
    SPECIAL_TRANSACTION,  /* xbegin, which is made to abort */
    SPECIAL_READ_GS_BASE,
    SPECIAL_WRITE_GS_BASE,
    SPECIAL_WRITE_FS_BASE,
    SPECIAL_CPUID,
    SPECIAL_ANNOTATION,
    SPECIAL_SEQUENCE, /* a store that may enter a restartable sequence; set by discovery */
    /* The rest never run in translated code. */
    SPECIAL_UNKNOWN,     /* cannot be decoded or described, but can be stepped over */
    SPECIAL_UNSUPPORTED, /* nothing can be followed past it */
    SPECIAL_TRUNCATED,   /* more bytes are needed */
};

/* The explicit memory operand, for when it has to be rewritten. */
struct memory_operand {
    struct sum address;                     /* rip-relative: REGISTER_BIAS and the link-time address */
    bool through_gs, address_32, high_base; /* high_base: the encoding adds 8 to ModRM's base register */
    uint8_t prefix_count, modrm_offset, end_offset;
};

struct instruction {
    uint64_t pc, target; /* a direct branch's target; for ret, the bytes that it releases */
    const uint8_t *bytes;
    uint8_t length;
    uint8_t branch;  /* enum branch_kind */
    uint8_t special; /* enum special */
    uint8_t opcode;
    bool stops; /* never reaches the next instruction */
    bool can_fault, is_padding, saves_state, is_legacy_encoded;
    uint16_t flags_read, flags_killed;
    register_set used, read, written;
    register_set zero_extended; /* the written register, if it now fits in 1 << result_width bytes */
    uint8_t result_width;
    uint8_t access_flags; /* of all its steps */
    bool stores_off_stack;
    struct memory_operand memory;
    uint32_t first_step, step_count; /* the accesses, and the arithmetic that they need */
    bool has_derivation;
    struct step derivation; /* how to work out the register that it writes; replayed after the steps */
};

static inline bool never_runs(const struct instruction *instruction) {
    return instruction->special >= SPECIAL_UNKNOWN;
}

/* Appends the instruction's steps to the stb_ds array `steps`. */
void x86_decode(const uint8_t *bytes, size_t available, uint64_t pc, struct instruction *instruction,
                struct step **steps);

/* Identifies the decoder, whose quirks end up in images. */
uint64_t x86_decoder_version(void);
