#include "arch/x86_64/assembler.h"

#include <Zydis/Zydis.h>
#include <assert.h>

enum { REX = 0x40, REX_WIDE = 8, HAS_BYTE_REGISTER = 0x40000 };

static unsigned is_high(unsigned reg) {
    return reg >= R8 && reg < GENERAL_REGISTERS;
}

static unsigned sized(unsigned size) {
    return size == 8 ? WIDE : size == 2 ? HALF : 0;
}

static void put_modrm(struct buffer *code, unsigned reg, struct location location) {
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
    bool has_base = location.base < GENERAL_REGISTERS;
    unsigned base = has_base ? location.base & 7U : NO_BASE;
    unsigned mod = location.is_register                                     ? 3
                   : !has_base || (!location.displacement && base != RBP)   ? 0
                   : location.displacement == (int8_t)location.displacement ? 1
                                                                            : 2;
    bool has_sib =
        mod != 3 && location.base != RIP && (!has_base || base == RSP || location.index != NO_REGISTER);
    put_u8(code, mod << 6 | (reg & 7) << 3 | (has_sib ? HAS_SIB : base));
    if (has_sib)
        put_u8(code, (unsigned)location.shift << 6 |
                         (location.index == NO_REGISTER ? NO_INDEX : location.index & 7U) << 3 | base);
    if (mod == 1)
        put_u8(code, (uint8_t)location.displacement);
    else if (mod == 2 || !has_base)
        put_u32(code, (uint32_t)location.displacement);
}

static void encode(struct buffer *code, unsigned opcode, unsigned reg, struct location location) {
    if (location.in_context)
        put_u8(code, 0x65);
    if (opcode & HALF)
        put_u8(code, 0x66);
    unsigned rex = (opcode & WIDE ? REX_WIDE : 0U) | is_high(reg) << 2 | is_high(location.index) << 1 |
                   is_high(location.base);
    if (rex || ((opcode & HAS_BYTE_REGISTER) && reg >= RSP)) /* or those would be AH to BH */
        put_u8(code, REX | rex);
    if (opcode & 0xff00)
        put_u8(code, opcode >> 8);
    put_u8(code, opcode);
    put_modrm(code, reg, location);
}

/* vmovd or vmovq. */
static void move_with_vector(struct buffer *code, unsigned opcode, unsigned reg, unsigned number) {
    PUT(code, 0xc4, (uint8_t)((~number & 8) << 4 | (~reg & 8) << 2 | 0x41), opcode & WIDE ? 0xf9 : 0x79,
        (opcode & ~(unsigned)WIDE) == LOAD ? 0x7e : 0x6e);
    put_modrm(code, number, in_register(reg));
}

void emit(struct buffer *code, unsigned opcode, unsigned reg, struct location location) {
    bool is_copy =
        (opcode & ~(unsigned)WIDE) == LOAD_ADDRESS && location.index == NO_REGISTER && !location.displacement;
    if (location.is_vector)
        move_with_vector(code, opcode, reg, location.base);
    else if (is_copy) /* a move takes no time */
        encode(code, (opcode & WIDE) | LOAD, reg, in_register(location.base));
    else
        encode(code, opcode, reg, location);
}

void emit_load(struct buffer *code, unsigned size, unsigned reg, struct location from) {
    encode(code, sized(size) | LOAD, reg, from);
}

void emit_store(struct buffer *code, unsigned size, struct location to, unsigned reg) {
    encode(code, size == 1 ? HAS_BYTE_REGISTER | 0x88 : sized(size) | STORE, reg, to);
}

void emit_lea(struct buffer *code, unsigned size, unsigned reg, struct location address) {
    encode(code, sized(size) | LOAD_ADDRESS, reg, address);
}

void emit_store_constant(struct buffer *code, unsigned size, struct location to, int32_t value) {
    encode(code, size == 1 ? 0xc6 : sized(size) | 0xc7, 0, to);
    put_bytes(code, &value, size < sizeof value ? size : sizeof value);
}

static void put_with_register(struct buffer *code, unsigned rex, unsigned opcode, unsigned reg) {
    if (rex | is_high(reg))
        put_u8(code, REX | rex | is_high(reg));
    put_u8(code, opcode | (reg & 7));
}

void emit_constant(struct buffer *code, unsigned reg, uint64_t value) {
    put_with_register(code, value > UINT32_MAX ? REX_WIDE : 0, 0xb8, reg);
    put_bytes(code, &value, value > UINT32_MAX ? 8 : 4);
}

void emit_prefetch(struct buffer *code, struct location address) {
    encode(code, 0x0f18, 1, address);
}

void emit_push(struct buffer *code, unsigned reg) {
    put_with_register(code, 0, 0x50, reg);
}

void emit_pop(struct buffer *code, unsigned reg) {
    put_with_register(code, 0, 0x58, reg);
}

static ZydisRegister vector_register(unsigned reg, unsigned size) {
    if (reg >= FIRST_REAL_REGISTER)
        return ZYDIS_REGISTER_MM0 + reg - FIRST_REAL_REGISTER;
    if (reg >= FIRST_MASK_REGISTER)
        return ZYDIS_REGISTER_K0 + reg - FIRST_MASK_REGISTER;
    return (size == 64   ? ZYDIS_REGISTER_ZMM0
            : size == 32 ? ZYDIS_REGISTER_YMM0
                         : ZYDIS_REGISTER_XMM0) +
           reg - FIRST_VECTOR_REGISTER;
}

static ZydisMnemonic vector_store(unsigned reg, unsigned size, bool legacy) {
    if (reg >= FIRST_MASK_REGISTER && reg < FIRST_REAL_REGISTER)
        return size == 2 ? ZYDIS_MNEMONIC_KMOVW : ZYDIS_MNEMONIC_KMOVQ;
    if (size == 8)
        return legacy ? ZYDIS_MNEMONIC_MOVQ : ZYDIS_MNEMONIC_VMOVQ;
    return legacy ? ZYDIS_MNEMONIC_MOVUPS : ZYDIS_MNEMONIC_VMOVUPS;
}

void emit_store_vector(struct buffer *code, struct location to, unsigned reg, unsigned size, bool legacy) {
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                                   .mnemonic = vector_store(reg, size, legacy)};
    ZydisEncoderOperand *operand = request.operands;
    *operand++ = (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_MEMORY,
                                       .mem = {.base = ZYDIS_REGISTER_RAX + to.base,
                                               .displacement = to.displacement,
                                               .size = (ZyanU16)size}};
    if (request.mnemonic == ZYDIS_MNEMONIC_VMOVUPS && (size == 64 || reg >= FIRST_VECTOR_REGISTER + 16))
        *operand++ =
            (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
    *operand++ =
        (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = vector_register(reg, size)};
    request.operand_count = (ZyanU8)(operand - request.operands);
    uint8_t bytes[INSTRUCTION_LENGTH_LIMIT];
    ZyanUSize length = sizeof bytes;
    ZyanStatus status = ZydisEncoderEncodeInstruction(&request, bytes, &length);
    assert(ZYAN_SUCCESS(status)); /* every register and size that the decoder gives has such a store */
    put_bytes(code, bytes, length);
}

void emit_with_constant(struct buffer *code, enum arithmetic operation, unsigned size, struct location target,
                        int32_t value) {
    bool is_short = size == 1 || value == (int8_t)value;
    encode(code, size == 1 ? 0x80 : sized(size) | (is_short ? 0x83 : 0x81), operation, target);
    put_bytes(code, &value, is_short ? 1 : size == 2 ? 2 : 4);
}

void emit_add(struct buffer *code, struct location target, int32_t amount) {
    if (amount)
        emit_with_constant(code, ADD, 8, target, amount);
}

void emit_increment_32(struct buffer *code, struct location target) {
    encode(code, 0xff, 0, target);
}

void emit_shift(struct buffer *code, enum shift direction, unsigned reg, uint8_t count) {
    encode(code, WIDE | 0xc1, direction, in_register(reg));
    put_u8(code, count);
}

void emit_test(struct buffer *code, unsigned size, struct location location, uint32_t bits) {
    encode(code, size == 1 ? 0xf6 : sized(size) | 0xf7, 0, location);
    put_bytes(code, &bits, size);
}

void emit_extract_bits(struct buffer *code, unsigned result, unsigned source, unsigned control) {
    PUT(code, 0xc4, 0xe2, (uint8_t)((~control & 15) << 3), 0xf7);
    put_modrm(code, result, in_register(source));
}

void emit_flags_to_rax(struct buffer *code) {
    PUT(code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto al */
}

void emit_flags_from_rax(struct buffer *code) {
    PUT(code, 0x04, 0x7f, 0x9e); /* add al, 127; sahf */
}

void emit_jump_through(struct buffer *code, struct location target) {
    encode(code, 0xff, 4, target);
}

void emit_call_through(struct buffer *code, struct location target) {
    encode(code, 0xff, 2, target);
}

void emit_return(struct buffer *code) {
    put_u8(code, 0xc3);
}

uint32_t emit_jump(struct buffer *code) {
    return emit_jump_if(code, ALWAYS);
}

uint32_t emit_jump_if(struct buffer *code, unsigned condition) {
    if (condition == ALWAYS)
        PUT(code, 0xe9, 0, 0, 0, 0);
    else
        PUT(code, 0x0f, (uint8_t)(0x80 | condition), 0, 0, 0, 0);
    return code->size;
}

uint32_t emit_short(struct buffer *code, unsigned opcode) {
    PUT(code, (uint8_t)opcode, 0);
    return code->size;
}

static void set_distance(uint8_t *branch_end, uint32_t distance) {
    memcpy(branch_end - sizeof distance, &distance, sizeof distance);
}

void set_target(struct buffer *code, uint32_t branch_end, uint32_t target) {
    set_distance(code->bytes + branch_end, target - branch_end);
}

void land_short(struct buffer *code, uint32_t branch_end, uint32_t target) {
    int32_t distance = (int32_t)(target - branch_end);
    assert(distance == (int8_t)distance); /* short branches span only sequences of a fixed, small size */
    code->bytes[branch_end - 1] = (uint8_t)distance;
}

void aim_jump(uint8_t *jump_end, const void *target) {
    set_distance(jump_end, (uint32_t)((const uint8_t *)target - jump_end));
}

uint8_t *emit_jump_to(struct buffer *code, enum condition condition, const uint8_t *target) {
    emit_jump_if(code, condition);
    aim_jump(buffer_end(code), target);
    return buffer_end(code);
}

void emit_call_to(struct buffer *code, const uint8_t *target) {
    PUT(code, 0xe8, 0, 0, 0, 0);
    aim_jump(buffer_end(code), target);
}

void emit_address_near(struct buffer *code, unsigned reg, const void *nearby) {
    emit_lea(code, 8, reg, at(RIP, 0));
    aim_jump(buffer_end(code), nearby);
}

void emit_padding(struct buffer *code, uint32_t alignment) {
    while (code->size % alignment)
        put_u8(code, 0xcc);
}
