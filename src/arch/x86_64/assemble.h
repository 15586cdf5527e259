/* Emits the few instructions that instrumentation is made of. Only emit_compare* and the flag helpers touch
 * the flags. */
#pragma once

#include "ir/instruction.h"

struct code {
    uint8_t *bytes;
    uint32_t size, capacity;
};

enum { NO_REGISTER = REGISTER_ZERO, RIP = REGISTER_BIAS };

struct operand {
    uint8_t base, index, shift;
    bool in_context, address_32;
    int32_t displacement;
};

static inline struct operand at(unsigned base, int32_t displacement) {
    return (struct operand){.base = (uint8_t)base, .index = NO_REGISTER, .displacement = displacement};
}

static inline struct operand indexed(unsigned base, unsigned index, unsigned shift) {
    return (struct operand){.base = (uint8_t)base, .index = (uint8_t)index, .shift = (uint8_t)shift};
}

static inline struct operand in_context(int32_t offset) {
    return (struct operand){
        .base = NO_REGISTER, .index = NO_REGISTER, .in_context = true, .displacement = offset};
}

enum condition { IF_ABOVE_OR_EQUAL = 3, IF_NOT_EQUAL = 5 };

void emit_bytes(struct code *code, const void *bytes, size_t size);
void emit_u8(struct code *code, unsigned value);
void emit_u32(struct code *code, uint32_t value);
void emit_uleb(struct code *code, uint64_t value);
void emit_sleb(struct code *code, int64_t value);
void emit_padding(struct code *code, uint32_t alignment);
#define EMIT(code, ...) \
    emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* Sizes are in bytes. */
void emit_load(struct code *code, unsigned size, unsigned reg, struct operand from);
void emit_store(struct code *code, unsigned size, struct operand to, unsigned reg);
void emit_lea(struct code *code, unsigned size, unsigned reg, struct operand address);
void emit_store_byte(struct code *code, struct operand to, unsigned value);
void emit_store_zero(struct code *code, struct operand to);
void emit_constant(struct code *code, unsigned reg, uint64_t value);
void emit_compare(struct code *code, unsigned reg, struct operand with);
void emit_compare_bytes(struct code *code, struct operand left, const uint8_t *bytes,
                        unsigned size); /* 1 or 4 */
void emit_compare_zero(struct code *code, unsigned size, struct operand left);
void emit_jump_through(struct code *code, struct operand slot);
void emit_flags_to_rax(struct code *code);
void emit_flags_from_rax(struct code *code);

/* Stores the low `size` bytes of a vector, MMX or opmask register (a ZydisRegister). */
void emit_store_vector(struct code *code, struct operand to, unsigned reg, unsigned size, bool legacy);

/* These return where the branch ends, for set_target() or, if short, land_short(). */
uint32_t emit_jump(struct code *code);
uint32_t emit_jump_if(struct code *code, unsigned condition);
uint32_t emit_short(struct code *code, unsigned opcode);
enum { SHORT_JUMP = 0xeb, SHORT_IF_RCX_ZERO = 0xe3, SHORT_IF = 0x70 };

void set_target(struct code *code, uint32_t branch_end, uint32_t target);
void land_short(struct code *code, uint32_t branch_end, uint32_t target);
