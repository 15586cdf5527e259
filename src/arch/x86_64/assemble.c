#include "arch/x86_64/assemble.h"

#include "base/memory.h"

#include <Zydis/Zydis.h>
#include <stdlib.h>
#include <string.h>

static uint8_t *extend(struct code *code, size_t size) {
    if (code->size + size > code->capacity) {
        code->capacity = (uint32_t)(code->size + size) * 2 + 4096;
        code->bytes = reallocate(code->bytes, code->capacity, 1);
    }
    code->size += (uint32_t)size;
    return code->bytes + code->size - size;
}

void emit_bytes(struct code *code, const void *bytes, size_t size) {
    if (size)
        memcpy(extend(code, size), bytes, size);
}

void emit_u8(struct code *code, unsigned value) {
    *extend(code, 1) = (uint8_t)value;
}

void emit_u32(struct code *code, uint32_t value) {
    emit_bytes(code, &value, sizeof value);
}

void emit_uleb(struct code *code, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        emit_u8(code, (value & 0x7f) | 0x80);
    emit_u8(code, (unsigned)value);
}

void emit_sleb(struct code *code, int64_t value) {
    for (; value >= 0x40 || value < -0x40; value >>= 7)
        emit_u8(code, (value & 0x7f) | 0x80);
    emit_u8(code, value & 0x7f);
}

void emit_padding(struct code *code, uint32_t alignment) {
    while (code->size % alignment)
        emit_u8(code, 0xcc);
}

static bool is_high(unsigned reg) {
    return reg >= 8 && reg < GENERAL_REGISTERS;
}

static void emit_modrm(struct code *code, unsigned reg, struct operand operand) {
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
    bool has_base = operand.base < GENERAL_REGISTERS;
    unsigned mod = 2;
    if (!has_base || (operand.displacement == 0 && (operand.base & 7) != RBP))
        mod = 0;
    else if (operand.displacement == (int8_t)operand.displacement)
        mod = 1;
    unsigned base = has_base ? operand.base & 7U : NO_BASE;
    if (operand.base != RIP && (!has_base || base == RSP || operand.index != NO_REGISTER)) {
        unsigned index = operand.index == NO_REGISTER ? NO_INDEX : operand.index & 7U;
        emit_u8(code, mod << 6 | (reg & 7) << 3 | HAS_SIB);
        emit_u8(code, (unsigned)operand.shift << 6 | index << 3 | base);
    } else {
        emit_u8(code, mod << 6 | (reg & 7) << 3 | base);
    }
    if (mod == 1)
        emit_u8(code, (uint8_t)operand.displacement);
    else if (mod == 2 || !has_base)
        emit_u32(code, (uint32_t)operand.displacement);
}

static void emit_operation(struct code *code, unsigned size, unsigned opcode, unsigned reg,
                           struct operand operand) {
    if (operand.in_context)
        emit_u8(code, 0x65);
    if (operand.address_32)
        emit_u8(code, 0x67);
    if (size == 2)
        emit_u8(code, 0x66);
    unsigned rex = (size == 8 ? 8U : 0) | (is_high(reg) ? 4U : 0) | (is_high(operand.index) ? 2U : 0) |
                   (is_high(operand.base) ? 1U : 0);
    if (rex || (size == 1 && reg >= RSP))
        emit_u8(code, 0x40 | rex);
    emit_u8(code, opcode);
    emit_modrm(code, reg, operand);
}

void emit_load(struct code *code, unsigned size, unsigned reg, struct operand from) {
    emit_operation(code, size, 0x8b, reg, from);
}

void emit_store(struct code *code, unsigned size, struct operand to, unsigned reg) {
    emit_operation(code, size, size == 1 ? 0x88 : 0x89, reg, to);
}

void emit_lea(struct code *code, unsigned size, unsigned reg, struct operand address) {
    emit_operation(code, size, 0x8d, reg, address);
}

void emit_store_byte(struct code *code, struct operand to, unsigned value) {
    emit_operation(code, 1, 0xc6, 0, to);
    emit_u8(code, value);
}

void emit_store_zero(struct code *code, struct operand to) {
    emit_operation(code, 8, 0xc7, 0, to);
    emit_u32(code, 0);
}

void emit_constant(struct code *code, unsigned reg, uint64_t value) {
    bool wide = value > UINT32_MAX;
    if (wide || is_high(reg))
        emit_u8(code, 0x40 | (wide ? 8U : 0) | (is_high(reg) ? 1U : 0));
    emit_u8(code, 0xb8 | (reg & 7));
    emit_bytes(code, &value, wide ? 8 : 4);
}

void emit_compare(struct code *code, unsigned reg, struct operand with) {
    emit_operation(code, 8, 0x3b, reg, with);
}

void emit_compare_bytes(struct code *code, struct operand left, const uint8_t *bytes, unsigned size) {
    emit_operation(code, 4, size == 1 ? 0x80 : 0x81, 7, left);
    emit_bytes(code, bytes, size);
}

void emit_compare_zero(struct code *code, unsigned size, struct operand left) {
    emit_operation(code, size == 1 ? 4 : size, size == 1 ? 0x80 : 0x83, 7, left);
    emit_u8(code, 0);
}

void emit_jump_through(struct code *code, struct operand slot) {
    emit_operation(code, 4, 0xff, 4, slot);
}

void emit_flags_to_rax(struct code *code) {
    EMIT(code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto al */
}

void emit_flags_from_rax(struct code *code) {
    EMIT(code, 0x04, 0x7f, 0x9e); /* add al, 127; sahf */
}

static ZydisMnemonic vector_store(ZydisRegister reg, unsigned size, bool legacy) {
    if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_MASK)
        return size == 2 ? ZYDIS_MNEMONIC_KMOVW : ZYDIS_MNEMONIC_KMOVQ;
    if (size == 8)
        return legacy ? ZYDIS_MNEMONIC_MOVQ : ZYDIS_MNEMONIC_VMOVQ;
    return legacy ? ZYDIS_MNEMONIC_MOVUPS : ZYDIS_MNEMONIC_VMOVUPS;
}

void emit_store_vector(struct code *code, struct operand to, unsigned reg, unsigned size, bool legacy) {
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                                   .mnemonic = vector_store((ZydisRegister)reg, size, legacy)};
    ZydisEncoderOperand *operand = request.operands;
    *operand++ = (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_MEMORY,
                                       .mem = {.base = ZYDIS_REGISTER_RAX + to.base,
                                               .displacement = to.displacement,
                                               .size = (ZyanU16)size}};
    if (request.mnemonic == ZYDIS_MNEMONIC_VMOVUPS &&
        (size == 64 || ZydisRegisterGetId((ZydisRegister)reg) >= 16))
        *operand++ =
            (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
    *operand++ = (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = (ZydisRegister)reg};
    request.operand_count = (ZyanU8)(operand - request.operands);
    uint8_t bytes[INSTRUCTION_LENGTH_LIMIT];
    ZyanUSize length = sizeof bytes;
    if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &length)))
        abort(); /* every register and size that the decoder gives has such a store */
    emit_bytes(code, bytes, length);
}

uint32_t emit_jump(struct code *code) {
    EMIT(code, 0xe9, 0, 0, 0, 0);
    return code->size;
}

uint32_t emit_jump_if(struct code *code, unsigned condition) {
    EMIT(code, 0x0f, (uint8_t)(0x80 | condition), 0, 0, 0, 0);
    return code->size;
}

uint32_t emit_short(struct code *code, unsigned opcode) {
    EMIT(code, (uint8_t)opcode, 0);
    return code->size;
}

void set_target(struct code *code, uint32_t branch_end, uint32_t target) {
    uint32_t distance = target - branch_end;
    memcpy(code->bytes + branch_end - sizeof distance, &distance, sizeof distance);
}

void land_short(struct code *code, uint32_t branch_end, uint32_t target) {
    int32_t distance = (int32_t)(target - branch_end);
    if (distance != (int8_t)distance)
        abort(); /* short branches span only sequences of a fixed, small size */
    code->bytes[branch_end - 1] = (uint8_t)distance;
}
