/* The few x86-64 instructions that generated decoders use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum x64_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    NO_X64_REGISTER
};

/* A register, or memory at base + (index << shift) + offset. The low word of a vector register can stand in
 * for memory, for LOAD and STORE alone, with AVX. */
struct operand {
    bool is_memory;
    enum x64_register base, index;
    uint8_t shift;
    int32_t offset;
    bool is_vector; /* with its number in `base` */
};

/* Named for how they treat their register and their operand; WIDE makes them work on 64 bits. */
enum opcode {
    ADD_TO_REGISTER = 0x03,
    AND_TO_REGISTER = 0x23,
    SUBTRACT_FROM_REGISTER = 0x2b,
    COMPARE = 0x3b,
    LOAD_SIGNED = 0x63, /* of 32 bits */
    STORE = 0x89,
    LOAD = 0x8b,
    LOAD_ADDRESS = 0x8d,
    LOWEST_BIT = 0x0fbc,
    LOAD_BYTE = 0x0fb6,
    LOAD_HALF = 0x0fb7,
    WIDE = 0x10000,
};

enum shift { SHIFT_LEFT = 4, SHIFT_RIGHT = 5, SHIFT_SIGNED = 7 };
enum condition { IF_BELOW = 2, IF_NOT_BELOW = 3, IF_EQUAL = 4, IF_UNEQUAL = 5, IF_ABOVE = 7, ALWAYS = 16 };

struct emitter {
    uint8_t *at;
};

static inline struct operand in_register(enum x64_register name) {
    return (struct operand){false, name, NO_X64_REGISTER, 0, 0};
}

static inline struct operand in_vector(unsigned number) {
    return (struct operand){true, (enum x64_register)number, NO_X64_REGISTER, .is_vector = true};
}

static inline struct operand in_memory(enum x64_register base, int32_t offset) {
    return (struct operand){true, base, NO_X64_REGISTER, 0, offset};
}

static inline struct operand indexed(enum x64_register base, enum x64_register index, uint8_t shift,
                                     int32_t offset) {
    return (struct operand){true, base, index, shift, offset};
}

void x64_do(struct emitter *out, unsigned opcode, enum x64_register name, struct operand operand);
void x64_constant(struct emitter *out, enum x64_register name, uint64_t value);
void x64_add(struct emitter *out, struct operand target, int32_t amount);
void x64_and(struct emitter *out, enum x64_register name, int32_t bits);
void x64_compare(struct emitter *out, enum x64_register name, int32_t value);
void x64_increment_32(struct emitter *out, struct operand target);
void x64_store_half(struct emitter *out, struct operand target, uint16_t value);
void x64_code_address(struct emitter *out, enum x64_register name, const void *nearby);

/* bextr, of the first eight registers' low halves. `control` holds the first bit, and the count above it. */
void x64_extract_bits(struct emitter *out, enum x64_register result, enum x64_register source,
                      enum x64_register control);
void x64_shift(struct emitter *out, enum shift direction, enum x64_register name, uint8_t count);
void x64_compare_byte(struct emitter *out, struct operand operand, uint8_t value);
void x64_test_byte(struct emitter *out, struct operand operand, uint8_t bits);
void x64_prefetch(struct emitter *out, struct operand place);
void x64_push(struct emitter *out, enum x64_register name);
void x64_pop(struct emitter *out, enum x64_register name);
void x64_call(struct emitter *out, const uint8_t *target);
void x64_call_through(struct emitter *out, struct operand target);
void x64_return(struct emitter *out);
void x64_jump_through(struct emitter *out, struct operand target);

/* Returns the jump's end, by which it can be aimed elsewhere. */
uint8_t *x64_jump(struct emitter *out, enum condition condition, const uint8_t *target);
void x64_aim_jump(uint8_t *jump_end, const uint8_t *target);

/* A short conditional jump forward, and where it goes. */
uint8_t *x64_hop(struct emitter *out, enum condition condition);
void x64_land(struct emitter *out, uint8_t *hop_end);
