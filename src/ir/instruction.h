/*
 * The IR: what one instruction reads, writes and does, in terms that suit any instruction set. The original
 * instruction still runs as it is. The planner, the order of threads and the exports all read this, so an
 * instruction is decoded in one place.
 */
#pragma once

#include "format/operation.h"

#include <stddef.h>

enum { INSTRUCTION_LENGTH_LIMIT = 15, OPERAND_LIMIT = 10 };

/* Below these come the general registers and those of enum log_register. */
enum ir_register {
    FIRST_VECTOR_REGISTER = 64,
    FIRST_MASK_REGISTER = 96,
    FIRST_REAL_REGISTER = 112, /* floating-point registers that are not vectors */
    REGISTER_FLAGS = 120,
    REGISTER_OTHER, /* a segment or control register */
};

static inline bool is_general(unsigned reg) {
    return reg < REGISTER_THREAD_POINTER;
}

static inline bool is_vector(unsigned reg) {
    return reg >= FIRST_VECTOR_REGISTER && reg < FIRST_MASK_REGISTER;
}

/* Of general registers. */
typedef uint32_t register_set;

static inline register_set only(unsigned reg) {
    return is_general(reg) ? 1U << reg : 0;
}

enum condition_flag {
    FLAG_CARRY = 1,
    FLAG_ZERO = 2,
    FLAG_SIGN = 4,
    FLAG_OVERFLOW = 8,
    FLAG_PARITY = 16,
    FLAG_HALF_CARRY = 32,
    ALL_FLAGS = 63,
};

/* The result is the first operand, and `left` and `right` are the inputs. An effect with one input has
 * `right`. */
enum effect {
    EFFECT_OPAQUE, /* all that it writes may depend on all that it reads */
    EFFECT_NONE,
    EFFECT_MOVE, /* a narrower input is extended with zeros; of an OPERAND_ADDRESS, it gives the address */
    EFFECT_SIGN_EXTEND,
    EFFECT_SELECT, /* one input or the other, by the flags */
    EFFECT_ADD,
    EFFECT_SUBTRACT,
    EFFECT_ADD_WITH_CARRY, /* or subtract with borrow */
    EFFECT_NEGATE,
    EFFECT_MULTIPLY,
    EFFECT_DIVIDE,
    EFFECT_NOT,
    EFFECT_AND,
    EFFECT_AND_NOT,
    EFFECT_OR,
    EFFECT_XOR,
    EFFECT_SHIFT_LEFT,
    EFFECT_SHIFT_RIGHT,
    EFFECT_SHIFT_SIGNED,
    EFFECT_ROTATE,
    EFFECT_SET_BIT,
    EFFECT_CLEAR_BIT,
    EFFECT_SCAN_BITS,
    EFFECT_COMPARE, /* sets the flags as a subtraction would */
    EFFECT_TEST,    /* as an `and` would */
    EFFECT_REAL_ADD,
    EFFECT_LANEWISE, /* each element of the result comes from the same element of each input */
    EFFECT_SHUFFLE,  /* each is a copy of some element of an input */
    EFFECT_EXCHANGE,
    EFFECT_FETCH_ADD,        /* `right` gets the old value */
    EFFECT_COMPARE_EXCHANGE, /* the third operand is the value expected, and gets the one found */
    EFFECT_PUSH,
    EFFECT_POP,
    EFFECT_POP_FRAME, /* moves the frame pointer to the stack pointer, and pops it */
    EFFECT_BRANCH,
    EFFECT_READ_CLOCK,
};

enum operand_kind {
    OPERAND_REGISTER,
    OPERAND_CONSTANT,
    OPERAND_MEMORY,
    OPERAND_ADDRESS /* that is not accessed */
};

enum operand_use {
    USE_READ = 1,
    USE_WRITE = 2,
    USE_MAY_KEEP = 4,    /* the write may not happen */
    USE_CLEARS_REST = 8, /* of a general register that it writes in part */
    USE_IMPLICIT = 16,   /* the instruction's text does not name it */
    USE_MASK = 32,       /* it chooses the active elements */
};

struct operand {
    uint8_t kind, use;
    uint16_t size; /* in bytes */
    /* A register is `a`, from bit `shift` on. An address counts from its segment's base, and one that is
     * relative to the pc from REGISTER_BIAS. */
    struct sum value;
};

/* Instructions that translation does not simply copy. */
enum special {
    SPECIAL_NONE,
    SPECIAL_TRAP,           /* a signal comes after it */
    SPECIAL_EMULATED,       /* the runtime carries it out */
    SPECIAL_THREAD_POINTER, /* it writes that, or the second base */
    SPECIAL_ANNOTATION,     /* a marker of memtick/annotate.h */
    SPECIAL_SEQUENCE,       /* a store that may enter a restartable sequence; set by discovery */
    /* The rest never run in translated code. */
    SPECIAL_UNKNOWN,     /* cannot be decoded or described, but can be stepped over */
    SPECIAL_UNSUPPORTED, /* nothing can be followed past it */
    SPECIAL_TRUNCATED,   /* more bytes are needed */
};

struct instruction {
    uint64_t pc,
        target; /* a direct branch's target; for a return, the further bytes of stack that it releases */
    const uint8_t *bytes;
    uint8_t length;
    uint8_t effect;  /* enum effect */
    uint8_t branch;  /* enum branch_kind */
    uint8_t special; /* enum special */
    bool stops;      /* never reaches the next instruction */
    bool can_fault, is_padding, is_atomic, repeats;
    uint8_t flags_read, flags_written, flags_killed; /* enum condition_flag; the last are written for sure */
    register_set used, read, written;
    uint8_t operand_count, left, right; /* the last two are indices */
    struct operand operands[OPERAND_LIMIT];
    uint8_t encoding[8]; /* what the architecture's own generator needs to know besides */

    /* Only translation fills in the rest. */
    uint32_t first_step,
        step_count;       /* its accesses and the arithmetic for their addresses, in an array beside it */
    uint8_t access_flags; /* of all those */
    bool stores_off_stack;
    bool has_derivation;
    struct operation derivation; /* how to work out the register that it writes; replayed after the steps */
    register_set zero_extended;  /* that register, if it now fits in 1 << result_width bytes */
    uint8_t result_width;
};

static inline bool never_runs(const struct instruction *instruction) {
    return instruction->special >= SPECIAL_UNKNOWN;
}

static inline bool is_call(const struct instruction *instruction) {
    return instruction->branch == BRANCH_CALL || instruction->branch == BRANCH_INDIRECT_CALL;
}

static inline const struct operand *left_of(const struct instruction *instruction) {
    return &instruction->operands[instruction->left];
}

static inline const struct operand *right_of(const struct instruction *instruction) {
    return &instruction->operands[instruction->right];
}

static inline bool is_register(const struct operand *operand, unsigned reg) {
    return operand->kind == OPERAND_REGISTER && operand->value.a == reg;
}

static inline bool has_equal_inputs(const struct instruction *instruction) {
    const struct operand *left = left_of(instruction), *right = right_of(instruction);
    return left != right && left->kind == OPERAND_REGISTER && is_register(right, left->value.a) &&
           left->value.shift == right->value.shift;
}

static inline register_set step_inputs(const struct operation *step) {
    return only(step->sum.a) | only(step->sum.b);
}
