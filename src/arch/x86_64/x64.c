#include "arch/x86_64/x64.h"

#include <string.h>

enum { REX = 0x40, REX_WIDE = 8, USES_SIB = 4, RIP_RELATIVE = 5 };

static void put(struct emitter *out, unsigned byte) {
    *out->at++ = (uint8_t)byte;
}

static void put_bytes(struct emitter *out, const void *bytes, size_t size) {
    out->at = mempcpy(out->at, bytes, size);
}

static bool fits_byte(int32_t value) {
    return value == (int8_t)value;
}

static void put_operand(struct emitter *out, unsigned field, struct operand operand) {
    unsigned base = operand.base & 7;
    if (!operand.is_memory) {
        put(out, 0xc0 | field << 3 | base);
        return;
    }
    unsigned mode = !operand.offset && base != RBP ? 0 : fits_byte(operand.offset) ? 1 : 2;
    bool has_sib = operand.index != NO_X64_REGISTER || base == RSP;
    put(out, mode << 6 | field << 3 | (has_sib ? USES_SIB : base));
    if (has_sib)
        put(out, (unsigned)operand.shift << 6 |
                     (operand.index == NO_X64_REGISTER ? RSP : operand.index & 7) << 3 | base);
    put_bytes(out, &operand.offset, mode == 2 ? 4 : mode);
}

/* vmovd or vmovq. */
static void put_vector_move(struct emitter *out, unsigned opcode, enum x64_register name, unsigned number) {
    put(out, 0xc4);
    put(out, (~number & 8) << 4 | (~name & 8) << 2 | 0x41);
    put(out, opcode & WIDE ? 0xf9 : 0x79);
    put(out, (opcode & ~(unsigned)WIDE) == LOAD ? 0x7e : 0x6e);
    put_operand(out, number & 7, in_register(name));
}

void x64_do(struct emitter *out, unsigned opcode, enum x64_register name, struct operand operand) {
    if (operand.is_vector)
        return put_vector_move(out, opcode, name, operand.base);
    /* A move takes no time. */
    if ((opcode & ~(unsigned)WIDE) == LOAD_ADDRESS && operand.index == NO_X64_REGISTER && !operand.offset) {
        opcode ^= LOAD_ADDRESS ^ LOAD;
        operand = in_register(operand.base);
    }
    unsigned rex =
        (opcode & WIDE ? REX_WIDE : 0) | (name & 8) >> 1 | (operand.index & 8) >> 2 | (operand.base & 8) >> 3;
    if (rex)
        put(out, REX | rex);
    if (opcode & 0xff00)
        put(out, opcode >> 8);
    put(out, opcode);
    put_operand(out, name & 7, operand);
}

void x64_constant(struct emitter *out, enum x64_register name, uint64_t value) {
    bool is_wide = value > UINT32_MAX;
    if (is_wide || name >= R8)
        put(out, REX | (is_wide ? REX_WIDE : 0) | name >> 3);
    put(out, 0xb8 | (name & 7));
    put_bytes(out, &value, is_wide ? 8 : 4);
}

static void put_with_immediate(struct emitter *out, unsigned operation, struct operand target,
                               int32_t value) {
    x64_do(out, WIDE | (fits_byte(value) ? 0x83 : 0x81), (enum x64_register)operation, target);
    put_bytes(out, &value, fits_byte(value) ? 1 : 4);
}

void x64_add(struct emitter *out, struct operand target, int32_t amount) {
    if (amount)
        put_with_immediate(out, 0, target, amount);
}

void x64_and(struct emitter *out, enum x64_register name, int32_t bits) {
    put_with_immediate(out, 4, in_register(name), bits);
}

void x64_compare(struct emitter *out, enum x64_register name, int32_t value) {
    put_with_immediate(out, 7, in_register(name), value);
}

void x64_increment_32(struct emitter *out, struct operand target) {
    x64_do(out, 0xff, 0, target);
}

void x64_store_half(struct emitter *out, struct operand target, uint16_t value) {
    put(out, 0x66);
    x64_do(out, 0xc7, 0, target);
    put_bytes(out, &value, sizeof value);
}

static void put_distance(struct emitter *out, const uint8_t *target) {
    out->at += 4;
    x64_aim_jump(out->at, target);
}

void x64_code_address(struct emitter *out, enum x64_register name, const void *nearby) {
    put_bytes(out, (uint8_t[]){(uint8_t)(REX | REX_WIDE | (name & 8) >> 1), LOAD_ADDRESS}, 2);
    put(out, (name & 7) << 3 | RIP_RELATIVE);
    put_distance(out, nearby);
}

void x64_extract_bits(struct emitter *out, enum x64_register result, enum x64_register source,
                      enum x64_register control) {
    put_bytes(out, (uint8_t[]){0xc4, 0xe2, (uint8_t)((~control & 15) << 3), 0xf7}, 4);
    put_operand(out, result, in_register(source));
}

void x64_shift(struct emitter *out, enum shift direction, enum x64_register name, uint8_t count) {
    x64_do(out, WIDE | 0xc1, (enum x64_register)direction, in_register(name));
    put(out, count);
}

void x64_compare_byte(struct emitter *out, struct operand operand, uint8_t value) {
    x64_do(out, 0x80, 7, operand);
    put(out, value);
}

void x64_test_byte(struct emitter *out, struct operand operand, uint8_t bits) {
    x64_do(out, 0xf6, 0, operand);
    put(out, bits);
}

void x64_prefetch(struct emitter *out, struct operand place) {
    x64_do(out, 0x0f18, 1, place);
}

static void put_with_register(struct emitter *out, unsigned opcode, enum x64_register name) {
    if (name >= R8)
        put(out, REX | 1);
    put(out, opcode | (name & 7));
}

void x64_push(struct emitter *out, enum x64_register name) {
    put_with_register(out, 0x50, name);
}

void x64_pop(struct emitter *out, enum x64_register name) {
    put_with_register(out, 0x58, name);
}

void x64_call(struct emitter *out, const uint8_t *target) {
    put(out, 0xe8);
    put_distance(out, target);
}

void x64_call_through(struct emitter *out, struct operand target) {
    x64_do(out, 0xff, 2, target);
}

void x64_return(struct emitter *out) {
    put(out, 0xc3);
}

void x64_jump_through(struct emitter *out, struct operand target) {
    x64_do(out, 0xff, 4, target);
}

uint8_t *x64_jump(struct emitter *out, enum condition condition, const uint8_t *target) {
    if (condition == ALWAYS)
        put(out, 0xe9);
    else
        put_bytes(out, (uint8_t[]){0x0f, (uint8_t)(0x80 | condition)}, 2);
    put_distance(out, target);
    return out->at;
}

void x64_aim_jump(uint8_t *jump_end, const uint8_t *target) {
    memcpy(jump_end - 4, &(int32_t){(int32_t)(target - jump_end)}, 4);
}

uint8_t *x64_hop(struct emitter *out, enum condition condition) {
    put_bytes(out, (uint8_t[]){(uint8_t)(0x70 | condition), 0}, 2);
    return out->at;
}

void x64_land(struct emitter *out, uint8_t *hop_end) {
    hop_end[-1] = (uint8_t)(out->at - hop_end);
}
