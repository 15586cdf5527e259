#include "arch/x86_64/translate/vector.h"

static void set_vector(struct operation *step, unsigned size, unsigned elements, enum vector_layout layout,
                       enum vector_mask mask, ZydisRegister mask_register) {
    step->code = OP_VECTOR;
    step->size = size;
    step->vector = (struct vector_access){.elements = (uint16_t)elements,
                                          .count = REGISTER_ZERO,
                                          .layout = (uint8_t)layout,
                                          .mask = (uint8_t)mask,
                                          .mask_register = ir_register(mask_register)};
    /* Zydis calls a conditional store a read as well. */
    if (step->flags & ACCESS_WRITE)
        step->flags = ACCESS_WRITE;
}

static void describe_indexed(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                             struct operation *step) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    bool is_evex = zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    unsigned size = (is_evex ? zydis->raw.evex.W : zydis->raw.vex.W) ? 8 : 4;
    unsigned index_size = zydis->opcode & 1 ? 8 : 4;
    set_vector(step, size, zydis->avx.vector_length / 8U / (size > index_size ? size : index_size),
               index_size == 8 ? VECTOR_INDEX_64 : VECTOR_INDEX_32, is_evex ? MASK_BITS : MASK_SIGNS,
               is_evex ? zydis->avx.mask.reg : decoded->operands[2].reg.value);
    step->vector.index_register = ir_register(operand->mem.index);
    step->vector.index_shift = (uint8_t)__builtin_ctz(operand->mem.scale);
}

/* In these classes the mask governs only the result: the whole operand is read. */
static bool reads_despite_mask(ZydisExceptionClass class) {
    switch (class) {
    case ZYDIS_EXCEPTION_CLASS_E1NF:
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E4NF:
    case ZYDIS_EXCEPTION_CLASS_E5NF:
    case ZYDIS_EXCEPTION_CLASS_E6NF:
    case ZYDIS_EXCEPTION_CLASS_E9NF:
    case ZYDIS_EXCEPTION_CLASS_E10NF:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return true;
    default:
        return false;
    }
}

static unsigned broadcast_elements(ZydisBroadcastMode mode) {
    switch (mode) {
    case ZYDIS_BROADCAST_MODE_1_TO_2:
        return 2;
    case ZYDIS_BROADCAST_MODE_1_TO_4:
    case ZYDIS_BROADCAST_MODE_2_TO_4:
        return 4;
    case ZYDIS_BROADCAST_MODE_1_TO_8:
    case ZYDIS_BROADCAST_MODE_2_TO_8:
    case ZYDIS_BROADCAST_MODE_4_TO_8:
        return 8;
    case ZYDIS_BROADCAST_MODE_1_TO_32:
        return 32;
    case ZYDIS_BROADCAST_MODE_1_TO_64:
        return 64;
    default:
        return 16;
    }
}

static void describe_opmasked(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                              struct operation *step) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    ZydisRegister mask = zydis->avx.mask.reg;
    if (!(step->flags & ACCESS_WRITE) && reads_despite_mask(zydis->meta.exception_class))
        return;
    if (zydis->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID) {
        set_vector(step, step->size, broadcast_elements(zydis->avx.broadcast.mode), VECTOR_BROADCAST,
                   MASK_BITS, mask);
        return;
    }
    /* A mask bit stands for one element of the result, which a dot product makes from several. */
    const ZydisDecodedOperand *result = &decoded->operands[0];
    unsigned elements = operand->element_count;
    if (result->type == ZYDIS_OPERAND_TYPE_REGISTER && result->size >= 128 &&
        result->element_count < elements)
        elements = result->element_count;
    bool packed =
        zydis->meta.category == ZYDIS_CATEGORY_COMPRESS || zydis->meta.category == ZYDIS_CATEGORY_EXPAND;
    set_vector(step, step->size / elements, elements, packed ? VECTOR_PACKED : VECTOR_CONTIGUOUS, MASK_BITS,
               mask);
}

static unsigned sign_masked_element_size(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
        return 1;
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
        return 4;
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return 8;
    default:
        return 0;
    }
}

void describe_vector_access(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                            struct operation *step) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    unsigned size = sign_masked_element_size(zydis->mnemonic);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        describe_indexed(decoded, operand, step);
    } else if (size) {
        if (size == 1)
            step->flags = ACCESS_WRITE;
        set_vector(step, size, step->size / size, VECTOR_CONTIGUOUS, MASK_SIGNS,
                   decoded->operands[1].reg.value);
    } else if (zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && zydis->raw.evex.aaa) {
        describe_opmasked(decoded, operand, step);
    }
}
