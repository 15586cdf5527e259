/* What the translator's assembler emits, as an independent decoder reads it. */
#include "unit.h"

#include "arch/x86_64/assembler.h"
#include "base/memory.h"

#include <Zydis/Zydis.h>
#include <stdlib.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The code must be one instruction. It is emptied. */
static struct decoded take_instruction(struct buffer *code) {
    ZydisDecoder decoder;
    struct decoded decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    assert_true(ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, code->bytes, code->size, &decoded.instruction, decoded.operands)));
    assert_int_equal(decoded.instruction.length, code->size);
    code->size = 0;
    return decoded;
}

static ZydisRegister wide(unsigned number) {
    return number == NO_REGISTER ? ZYDIS_REGISTER_NONE : ZYDIS_REGISTER_RAX + number;
}

static ZydisRegister enclosing(const ZydisDecodedOperand *operand) {
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
}

static void check_address(struct buffer *code, struct location place) {
    emit_lea(code, 8, R11, place);
    struct decoded decoded = take_instruction(code);
    const ZydisDecodedOperandMem *seen = &decoded.operands[1].mem;
    assert_int_equal(decoded.instruction.mnemonic, ZYDIS_MNEMONIC_LEA);
    assert_int_equal(seen->base, wide(place.base));
    assert_int_equal(seen->index, wide(place.index));
    assert_int_equal(seen->scale, place.index == NO_REGISTER ? 0 : 1 << place.shift);
    assert_int_equal(seen->disp.value, place.displacement);
}

static void every_form_of_address(void **state) {
    static const int32_t displacements[] = {0, 1, -128, 127, 128, -129, INT32_MAX, INT32_MIN};
    struct buffer code = {0};
    for (unsigned base = 0; base < 16; base++) {
        for (size_t i = 0; i < COUNT_OF(displacements); i++) {
            check_address(&code, at(base, displacements[i]));
            for (unsigned index = 0; index < 16; index++) {
                struct location place = indexed(base, index, (index + i) % 4, 0);
                place.displacement = displacements[i];
                if (index != RSP)
                    check_address(&code, place);
            }
        }
    }
    free(code.bytes);
}

/* Without a REX prefix, the byte registers from 4 to 7 would be AH to BH. */
static void stores_of_every_size_and_register(void **state) {
    struct buffer code = {0};
    for (unsigned size = 1; size <= 8; size *= 2) {
        for (unsigned reg = 0; reg < 16; reg++) {
            emit_store(&code, size, in_context(40), reg);
            struct decoded decoded = take_instruction(&code);
            assert_int_equal(decoded.operands[0].size, 8 * size);
            assert_int_equal(decoded.operands[0].mem.segment, ZYDIS_REGISTER_GS);
            assert_int_equal(decoded.operands[0].mem.base, ZYDIS_REGISTER_NONE);
            assert_int_equal(decoded.operands[0].mem.disp.value, 40);
            assert_int_equal(enclosing(&decoded.operands[1]), wide(reg));
        }
    }
    free(code.bytes);
}

static void constants_keep_their_value_and_the_flags(void **state) {
    static const uint64_t values[] = {0,        1, INT32_MAX, UINT32_MAX, UINT64_C(1) << 32, -UINT64_C(1),
                                      INT64_MIN};
    struct buffer code = {0};
    for (unsigned reg = 0; reg < 16; reg++) {
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            emit_constant(&code, reg, values[i]);
            struct decoded decoded = take_instruction(&code);
            uint64_t value = decoded.operands[1].imm.value.u;
            assert_int_equal(decoded.instruction.mnemonic, ZYDIS_MNEMONIC_MOV);
            assert_int_equal(enclosing(&decoded.operands[0]), wide(reg));
            assert_int_equal(decoded.operands[0].size == 32 ? (uint32_t)value : value, values[i]);
        }
    }
    free(code.bytes);
}

static void branches_reach_their_targets(void **state) {
    struct buffer code = {0};
    set_target(&code, emit_jump_if(&code, IF_NOT_EQUAL), 1000);
    struct decoded far = take_instruction(&code);
    assert_int_equal(far.instruction.mnemonic, ZYDIS_MNEMONIC_JNZ);
    assert_int_equal(far.instruction.length + far.operands[0].imm.value.s, 1000);
    land_short(&code, emit_short(&code, SHORT_JUMP), 0);
    assert_int_equal(take_instruction(&code).operands[0].imm.value.s, -2);
    free(code.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_address),
        cmocka_unit_test(stores_of_every_size_and_register),
        cmocka_unit_test(constants_keep_their_value_and_the_flags),
        cmocka_unit_test(branches_reach_their_targets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
