/* What the translator makes of AVX-512 instructions, which can be checked on a CPU that cannot run them. */
#include "unit.h"

#include "arch/x86_64/translate/generator.h"

#include <Zydis/Zydis.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>

/* The bytes that the assembler gives one instruction. */
#define ASSEMBLED(text)                                                                       \
    ({                                                                                        \
        const uint8_t *bytes;                                                                 \
        __asm__(".pushsection .rodata; 1: " text "; .fill 15; .popsection; lea 1b(%%rip), %0" \
                : "=r"(bytes));                                                               \
        bytes;                                                                                \
    })
#define K1 "%{%%k1%}"
#define DESCRIBED(text, wanted) assert_string_equal(describe(ASSEMBLED(text)), wanted)

/* "r 64" for a plain access; "w 4 x 16 packed" for 16 elements of 4 bytes. */
static const char *describe(const uint8_t *bytes) {
    static const char *const layouts[] = {"contiguous", "packed", "broadcast", "index32", "index64"};
    static const char *const kinds[] = {"", "r", "w", "rw"};
    static char text[64];
    struct instruction instruction;
    struct operation *steps = NULL;
    decode_with_accesses(bytes, INSTRUCTION_LENGTH_LIMIT, 0x1000, &instruction, &steps);
    assert_int_equal(instruction.special, SPECIAL_NONE);
    assert_int_equal(instruction.step_count, 1);
    struct operation step = steps[0];
    arrfree(steps);
    assert_int_equal(step.sum.a, RDI);
    assert_int_equal(step.sum.constant, 128); /* however the encoding scales it */
    int length = snprintf(text, sizeof text, "%s %u", kinds[step.flags & 3], step.size);
    if (step.code == OP_VECTOR) {
        assert_int_equal(step.vector.mask, MASK_BITS);
        assert_int_equal(step.vector.mask_register, FIRST_MASK_REGISTER + 1);
        snprintf(text + length, sizeof text - length, " x %u %s", step.vector.elements,
                 layouts[step.vector.layout]);
    }
    return text;
}

#define AT "128(%%rdi)"

static void unmasked_operands_are_one_access(void **state) {
    DESCRIBED("vmovdqu64 " AT ", %%zmm31", "r 64");
    DESCRIBED("vmovdqu8 %%ymm17, " AT, "w 32");
    DESCRIBED("vpaddd " AT "%{1to16%}, %%zmm0, %%zmm0", "r 4");
    DESCRIBED("vpmovqb %%zmm0, " AT, "w 8");
    DESCRIBED("kmovw %%k1, " AT, "w 2");
}

static void masks_select_elements(void **state) {
    DESCRIBED("vmovdqu8 " AT ", %%zmm0" K1 "%{z%}", "r 1 x 64 contiguous");
    DESCRIBED("vmovdqu16 %%ymm16, " AT K1, "w 2 x 16 contiguous");
    DESCRIBED("vmovupd %%xmm0, " AT K1, "w 8 x 2 contiguous");
    DESCRIBED("vmovss %%xmm0, " AT K1, "w 4 x 1 contiguous");
    DESCRIBED("vaddsd " AT ", %%xmm0, %%xmm0" K1, "r 8 x 1 contiguous");
    DESCRIBED("vpcmpeqb " AT ", %%ymm16, %%k2" K1, "r 1 x 32 contiguous");
    DESCRIBED("vptestmd " AT ", %%zmm0, %%k2" K1, "r 4 x 16 contiguous");
    DESCRIBED("vpternlogq $1, " AT ", %%zmm0, %%zmm0" K1, "r 8 x 8 contiguous");
    DESCRIBED("vpblendmw " AT ", %%zmm0, %%zmm0" K1, "r 2 x 32 contiguous");
}

static void conversions_have_the_memory_elements_size(void **state) {
    DESCRIBED("vpmovzxbd " AT ", %%zmm0" K1, "r 1 x 16 contiguous");
    DESCRIBED("vpmovqw %%zmm0, " AT K1, "w 2 x 8 contiguous");
    DESCRIBED("vcvtps2pd " AT ", %%xmm0" K1, "r 4 x 2 contiguous");
    DESCRIBED("vcvtpd2ps " AT ", %%ymm0" K1, "r 8 x 8 contiguous");
    DESCRIBED("vcvtps2ph $0, %%zmm0, " AT K1, "w 2 x 16 contiguous");
    DESCRIBED("vpdpbusd " AT ", %%zmm0, %%zmm0" K1, "r 4 x 16 contiguous");
    DESCRIBED("vextracti32x4 $1, %%zmm0, " AT K1, "w 4 x 4 contiguous");
}

static void shuffles_read_everything_despite_a_mask(void **state) {
    DESCRIBED("vpermd " AT ", %%zmm0, %%zmm0" K1, "r 64");
    DESCRIBED("vpshufb " AT ", %%zmm0, %%zmm0" K1, "r 64");
    DESCRIBED("vpslld " AT ", %%zmm0, %%zmm0" K1, "r 16");
}

static void broadcasts_and_packed_moves(void **state) {
    DESCRIBED("vpbroadcastb " AT ", %%zmm0" K1, "r 1 x 64 broadcast");
    DESCRIBED("vpbroadcastw " AT ", %%ymm0" K1, "r 2 x 16 broadcast");
    DESCRIBED("vaddpd " AT "%{1to4%}, %%ymm0, %%ymm0" K1, "r 8 x 4 broadcast");
    DESCRIBED("vpcompressd %%zmm0, " AT K1, "w 4 x 16 packed");
    DESCRIBED("vpcompressb %%zmm0, " AT K1, "w 1 x 64 packed");
    DESCRIBED("vexpandpd " AT ", %%ymm0" K1, "r 8 x 4 packed");
}

static void gathers_and_scatters(void **state) {
    DESCRIBED("vpgatherdd 128(%%rdi, %%zmm17, 4), %%zmm0" K1, "r 4 x 16 index32");
    DESCRIBED("vgatherdpd 128(%%rdi, %%ymm1, 8), %%zmm0" K1, "r 8 x 8 index32");
    DESCRIBED("vpgatherqd 128(%%rdi, %%xmm1, 1), %%xmm0" K1, "r 4 x 2 index64");
    DESCRIBED("vpscatterqq %%zmm0, 128(%%rdi, %%zmm31, 2)" K1, "w 8 x 8 index64");
    DESCRIBED("vscatterdps %%xmm0, 128(%%rdi, %%xmm4, 2)" K1, "w 4 x 4 index32");
}

static void check_logging(unsigned first, unsigned number, unsigned size, int32_t offset) {
    struct buffer code = {0};
    ZydisDisassembledInstruction store;
    emit_store_vector(&code, at(R11, offset), first + number, size, false);
    assert_true(
        ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, code.bytes, code.size, &store)));
    const ZydisDecodedOperand *to = &store.operands[0],
                              *from = &store.operands[store.info.operand_count_visible - 1];
    assert_int_equal(store.info.length, code.size);
    assert_int_equal(to->size, 8 * size);
    assert_int_equal(to->mem.base, ZYDIS_REGISTER_R11);
    assert_int_equal(to->mem.disp.value, offset);
    assert_int_equal(ZydisRegisterGetId(from->reg.value), number);
    free(code.bytes);
}

static void masks_and_indices_are_logged_whole(void **state) {
    for (int32_t offset = -130; offset < 300; offset += 13) {
        for (unsigned number = 0; number < 32; number++) {
            check_logging(FIRST_MASK_REGISTER, number % 8, number < 8 ? 2 : 8, offset);
            check_logging(FIRST_VECTOR_REGISTER, number, 8, offset);
            check_logging(FIRST_VECTOR_REGISTER, number, 16, offset);
            check_logging(FIRST_VECTOR_REGISTER, number, 32, offset);
            check_logging(FIRST_VECTOR_REGISTER, number, 64, offset);
        }
    }
}

static struct shadow_rule rule_of(const uint8_t *bytes, const uint8_t *wanted_replay) {
    struct graph graph = {0};
    struct instruction instruction;
    struct buffer replay = {0};
    decode_with_accesses(bytes, INSTRUCTION_LENGTH_LIMIT, 0x1000, &instruction, &graph.steps);
    struct shadow_rule rule = derive_rule(&graph, &instruction, &replay);
    assert_int_equal(replay.size != 0, wanted_replay != NULL);
    if (wanted_replay)
        assert_memory_equal(replay.bytes, wanted_replay, replay.size);
    arrfree(graph.steps);
    free(replay.bytes);
    return rule;
}

static void a_mask_merges_undefined_elements(void **state) {
    struct shadow_rule rule = rule_of(ASSEMBLED("vpaddw %%zmm17, %%zmm3, %%zmm20" K1), NULL);
    assert_true(rule.kind == RULE_LANEWISE && rule.may_keep && rule.count == 32 && rule.input_count == 2);
    assert_int_equal(rule.mask.reg, FIRST_MASK_REGISTER + 1);
    assert_int_equal(rule.inputs[1].reg, FIRST_VECTOR_REGISTER + 17);
    assert_false(rule_of(ASSEMBLED("vpaddw %%zmm17, %%zmm3, %%zmm20" K1 "%{z%}"), NULL).may_keep);
    assert_int_equal(rule_of(ASSEMBLED("vfmadd231pd %%zmm1, %%zmm2, %%zmm3" K1), NULL).input_count, 3);
}

static void masks_have_the_width_that_the_mnemonic_gives(void **state) {
    assert_int_equal(rule_of(ASSEMBLED("kortestw %%k1, %%k2"), NULL).inputs->size, 2);
    assert_int_equal(rule_of(ASSEMBLED("kmovb %%k1, %%eax"), NULL).inputs->size, 1);
    assert_int_equal(rule_of(ASSEMBLED("vpcmpeqb %%ymm1, %%ymm2, %%k3"), NULL).count, 32);
}

static void shuffles_are_replayed_on_fixed_registers(void **state) {
    struct shadow_rule rule = rule_of(ASSEMBLED("vpermt2d 128(%%rsi), %%zmm20, %%zmm9%{%%k5%}"),
                                      ASSEMBLED("vpermt2d (%%rdi), %%zmm2, %%zmm1" K1 "; ret"));
    assert_int_equal(rule.inputs[1].flags & CONTROLS_LANES, CONTROLS_LANES);
    rule_of(ASSEMBLED("vpbroadcastb %%esi, %%zmm16"), ASSEMBLED("vpbroadcastb %%edx, %%zmm1; ret"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unmasked_operands_are_one_access),
        cmocka_unit_test(masks_select_elements),
        cmocka_unit_test(conversions_have_the_memory_elements_size),
        cmocka_unit_test(shuffles_read_everything_despite_a_mask),
        cmocka_unit_test(broadcasts_and_packed_moves),
        cmocka_unit_test(gathers_and_scatters),
        cmocka_unit_test(masks_and_indices_are_logged_whole),
        cmocka_unit_test(a_mask_merges_undefined_elements),
        cmocka_unit_test(masks_have_the_width_that_the_mnemonic_gives),
        cmocka_unit_test(shuffles_are_replayed_on_fixed_registers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
