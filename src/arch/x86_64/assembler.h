/* Emits the few instructions that instrumentation and the reader's generated code are made of. */
#pragma once

#include "arch/x86_64/native/registers.h"
#include "base/buffer.h"
#include "ir/instruction.h"

enum { NO_REGISTER = REGISTER_ZERO, RIP = REGISTER_BIAS };

/* A register, or memory at base + (index << shift) + displacement. */
struct location {
    uint8_t base, index, shift;
    bool is_register;
    bool is_vector;  /* the low word of vector register `base`. It can stand in for memory in a LOAD or STORE,
                        with AVX */
    bool in_context; /* through GS */
    int32_t displacement;
};

static inline struct location in_register(unsigned reg) {
    return (struct location){(uint8_t)reg, NO_REGISTER, .is_register = true};
}

static inline struct location in_vector(unsigned number) {
    return (struct location){(uint8_t)number, NO_REGISTER, .is_vector = true};
}

static inline struct location indexed(unsigned base, unsigned index, unsigned shift, int32_t displacement) {
    return (struct location){(uint8_t)base, (uint8_t)index, (uint8_t)shift, .displacement = displacement};
}

static inline struct location at(unsigned base, int32_t displacement) {
    return indexed(base, NO_REGISTER, 0, displacement);
}

static inline struct location in_context(int32_t offset) {
    return (struct location){NO_REGISTER, NO_REGISTER, .in_context = true, .displacement = offset};
}

/* Named for how they treat their register and their location. They work on 32 bits, unless a size is added.
 */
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
    HALF = 0x20000,
};

void emit(struct buffer *code, unsigned opcode, unsigned reg, struct location location);

/* These leave the flags alone. Sizes are in bytes. */
void emit_load(struct buffer *code, unsigned size, unsigned reg, struct location from);
void emit_store(struct buffer *code, unsigned size, struct location to, unsigned reg);
void emit_lea(struct buffer *code, unsigned size, unsigned reg, struct location address);
void emit_store_constant(struct buffer *code, unsigned size, struct location to, int32_t value);
void emit_constant(struct buffer *code, unsigned reg, uint64_t value);
void emit_prefetch(struct buffer *code, struct location address);
void emit_push(struct buffer *code, unsigned reg);
void emit_pop(struct buffer *code, unsigned reg);
/* Stores the low `size` bytes of a vector, MMX or opmask register, by its number in the IR. */
void emit_store_vector(struct buffer *code, struct location to, unsigned reg, unsigned size, bool legacy);

enum arithmetic { ADD = 0, OR = 1, AND = 4, CMP = 7 };
enum shift { SHIFT_LEFT = 4, SHIFT_RIGHT = 5, SHIFT_SIGNED = 7 };

void emit_with_constant(struct buffer *code, enum arithmetic operation, unsigned size, struct location target,
                        int32_t value);
void emit_add(struct buffer *code, struct location target, int32_t amount); /* of 8 bytes; nothing for 0 */
void emit_increment_32(struct buffer *code, struct location target);
void emit_shift(struct buffer *code, enum shift direction, unsigned reg, uint8_t count);
void emit_test(struct buffer *code, unsigned size, struct location location,
               uint32_t bits); /* up to 4 bytes */
/* bextr, of the first eight registers' low halves. `control` holds the first bit, and the count above it. */
void emit_extract_bits(struct buffer *code, unsigned result, unsigned source, unsigned control);
void emit_flags_to_rax(struct buffer *code);
void emit_flags_from_rax(struct buffer *code);

void emit_jump_through(struct buffer *code, struct location target);
void emit_call_through(struct buffer *code, struct location target);
void emit_return(struct buffer *code);

enum condition { IF_BELOW = 2, IF_NOT_BELOW = 3, IF_EQUAL = 4, IF_NOT_EQUAL = 5, IF_ABOVE = 7, ALWAYS = 16 };
enum { SHORT_JUMP = 0xeb, SHORT_IF_RCX_ZERO = 0xe3, SHORT_IF = 0x70 };

/* These return where the branch ends, for set_target() or, if it is short, land_short(). */
uint32_t emit_jump(struct buffer *code);
uint32_t emit_jump_if(struct buffer *code, unsigned condition);
uint32_t emit_short(struct buffer *code, unsigned opcode);
void set_target(struct buffer *code, uint32_t branch_end, uint32_t target);
void land_short(struct buffer *code, uint32_t branch_end, uint32_t target);

/* For code that is emitted where it will run. The first returns the jump's end, for the last. */
uint8_t *emit_jump_to(struct buffer *code, enum condition condition, const uint8_t *target);
void emit_call_to(struct buffer *code, const uint8_t *target);
void emit_address_near(struct buffer *code, unsigned reg, const void *nearby);
void aim_jump(uint8_t *jump_end, const void *target);

void emit_padding(struct buffer *code, uint32_t alignment);
