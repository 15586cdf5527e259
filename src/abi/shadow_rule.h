/* How one instruction carries undefined bits from its inputs to its outputs. The translator works the rule
 * out from the IR, and the runtime applies it just before the instruction runs. */
#pragma once

#include "ir/instruction.h"
#include "native/cpu.h"

enum { WIDEST_OPERAND = 64, REAL_REGISTERS = 8 };

/* Beyond the IR's own. */
enum {
    REGISTER_REAL_STATUS = REGISTER_OTHER + 1,
    REGISTER_UPPER_PARTS, /* of all vectors, past their first 16 bytes */
};

/* The context has a word with a bit for each register that holds an undefined bit. */
static inline uint64_t undefined_bit(unsigned reg) {
    enum { FLAGS = REGISTERS, REALS, UPPER_PARTS, FIRST_MASK, FIRST_VECTOR = 32 };
    _Static_assert(FIRST_MASK + 8 <= FIRST_VECTOR, "each needs a bit");
    if (reg < FIRST_VECTOR_REGISTER)
        return reg < REGISTERS && reg != STACK_POINTER ? UINT64_C(1) << reg : 0;
    if (reg < FIRST_MASK_REGISTER)
        return UINT64_C(1) << (FIRST_VECTOR + reg - FIRST_VECTOR_REGISTER);
    if (reg < FIRST_REAL_REGISTER)
        return UINT64_C(1) << (FIRST_MASK + reg - FIRST_MASK_REGISTER);
    return reg == REGISTER_OTHER ? 0
                                 : UINT64_C(1) << (reg == REGISTER_FLAGS         ? FLAGS
                                                   : reg == REGISTER_UPPER_PARTS ? UPPER_PARTS
                                                                                 : REALS);
}

#define ALL_VECTOR_BITS (~UINT64_C(0) << 32)

enum shadow_rule_kind {
    /* On operands of up to 8 bytes. */
    RULE_SIGN_EXTEND,
    RULE_ADD, /* the second input is shifted left by `detail`, and `constant` is added; likewise any carry */
    RULE_SUBTRACT,   /* with any borrow */
    RULE_MULTIPLY,   /* a second output is the high half */
    RULE_SHIFT,      /* `detail` is an enum shift_kind */
    RULE_SCAN,       /* `detail` is an enum scan_kind */
    RULE_TEST_BIT,   /* `detail` is an enum bit_change */
    RULE_SELECT,     /* the second input if the architecture's condition `detail` holds, else the first */
    RULE_FROM_FLAGS, /* the bits in `constant` */
    RULE_FETCH_ADD,
    RULE_COMPARE_EXCHANGE,
    RULE_BRANCH, /* on the flags, and on whether any input is `constant` */
    RULE_JUMP,   /* to the input, if there is one */

    /* On operands of any size. */
    RULE_OPAQUE, /* any undefined input makes all outputs undefined */
    RULE_MOVE,
    RULE_EXCHANGE,
    RULE_BITWISE,   /* `detail` is a truth table, in which the first input is the highest bit of the index */
    RULE_TEST_BITS, /* of the bits in `constant`; a truth table for the zero flag, and above it the carry's */
    RULE_LANEWISE,  /* `count` elements; `detail` is an enum lane_kind */
    RULE_PAIRWISE,  /* in each 16 bytes, the first input's pairs of elements and then the second's */
    RULE_COMPARE_TEXT, /* of elements of `detail` bytes, up to a zero or else to the lengths in further inputs
                        */
    RULE_REPLAY,       /* it only moves bits, so a copy of it is run on the shadows */

    /* On whole ranges of memory, or sets of registers. */
    RULE_STRING,
    RULE_SAVE_STATE,
    RULE_RESTORE_STATE,
    RULE_DEFINE_REGISTERS, /* those whose undefined_bit is in `constant` */
};

enum shift_kind { SHIFTS_LEFT, SHIFTS_RIGHT, SHIFTS_SIGNED, ROTATES_LEFT, ROTATES_RIGHT };
enum scan_kind { FINDS_LOWEST, FINDS_HIGHEST, COUNTS_ONES, CLEARS_LOWEST, MASKS_LOWEST };
enum bit_change { KEEPS_BIT, DEFINES_BIT };
enum lane_kind { LANE_OPAQUE, LANE_CARRIES_UP, LANE_EQUAL, LANE_UNSIGNED_MINIMUM };

enum rule_operand_flag {
    CLEARS_REST = 1,     /* of the register */
    IS_BROADCAST = 2,    /* its one element serves for all */
    IS_ON_STACK = 4,     /* a floating-point register that counts from the top of their stack */
    CONTROLS_ALL = 8,    /* RULE_REPLAY takes its value, and not its shadow */
    CONTROLS_LANES = 16, /* likewise, but each element decides only the same one of the result */
};

struct rule_operand {
    uint8_t kind;                  /* enum operand_kind */
    uint8_t reg;                   /* for memory, which of the instruction's reads it is */
    uint8_t offset, size, element; /* in bytes */
    uint8_t flags;
    uint8_t slot; /* RULE_REPLAY: the register that the copy uses in its place */
};

enum { RULE_INPUT_LIMIT = 4, RULE_OUTPUT_LIMIT = 3 };

struct shadow_rule {
    int64_t constant;
    register_set address_registers;
    uint16_t detail;
    uint8_t kind, input_count, output_count, count;
    uint8_t flags_read, flags_written; /* enum condition_flag */
    uint8_t flags_unspecified;         /* of the latter, those that a processor may set in any way, or keep */
    uint8_t pops;                      /* from the floating-point stack */
    bool may_keep;  /* the old output, where a mask leaves an element out or a scan finds nothing */
    bool has_base;  /* the last input only supplies the elements past `count` */
    bool is_narrow; /* RULE_REPLAY: the copy leaves the upper parts of vectors alone */
    struct rule_operand inputs[RULE_INPUT_LIMIT], outputs[RULE_OUTPUT_LIMIT];
    struct rule_operand mask; /* if it has a size: a bit for each element, or else each one's top bit */
};

/* What the copy of a RULE_REPLAY runs on. Assembly knows this layout. */
enum { REPLAY_SLOTS = 5 };

struct replay_frame {
    _Alignas(WIDEST_OPERAND) uint64_t memory[WIDEST_OPERAND / 8];
    uint64_t vectors[REPLAY_SLOTS][WIDEST_OPERAND / 8];
    uint64_t general[REPLAY_SLOTS], masks[REPLAY_SLOTS];
};
