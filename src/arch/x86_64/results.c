/* Says how a decoder can work out the register that an instruction writes, and how wide the result can be. */
#include "arch/x86_64/decoded.h"

static bool is_whole_register(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32 &&
           general_register(operand->reg.value) != REGISTER_ZERO;
}

static bool is_low_register(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           general_register(operand->reg.value) != REGISTER_ZERO &&
           (operand->reg.value < ZYDIS_REGISTER_AH || operand->reg.value > ZYDIS_REGISTER_BH);
}

static void derive(struct decoded *decoded, enum log_operation operation, unsigned destination,
                   struct sum sum) {
    decoded->instruction->has_derivation = true;
    decoded->instruction->derivation =
        (struct step){.operation = (uint8_t)operation, .destination = (uint8_t)destination, .sum = sum};
}

static bool derive_stack_pointer(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    const ZydisDecodedOperand *first = &decoded->operands[0];
    int64_t word = zydis->operand_width / 8;
    if (zydis->meta.category == ZYDIS_CATEGORY_PUSH || zydis->mnemonic == ZYDIS_MNEMONIC_CALL) {
        derive(decoded, OP_ADD, RSP, plus(RSP, -word));
    } else if (zydis->meta.category == ZYDIS_CATEGORY_POP) {
        if (!zydis->operand_count_visible || first->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            general_register(first->reg.value) != RSP)
            derive(decoded, OP_ADD, RSP, plus(RSP, word));
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_RET) {
        derive(decoded, OP_ADD, RSP, plus(RSP, word + (int64_t)decoded->instruction->target));
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
        derive(decoded, OP_ADD, RSP, plus(RBP, word));
    } else {
        return false;
    }
    return true;
}

static void derive_with_constant(struct decoded *decoded, unsigned destination, uint8_t self, int64_t value) {
    bool narrow = destination & RESULT_32_BITS;
    uint8_t count = (uint8_t)(value & (narrow ? 31 : 63));
    uint8_t unused_bits = narrow ? 32 : 0;
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        derive(decoded, OP_ADD, destination, plus(REGISTER_ZERO, value));
        break;
    case ZYDIS_MNEMONIC_ADD:
        derive(decoded, OP_ADD, destination, plus(self, value));
        break;
    case ZYDIS_MNEMONIC_SUB:
        derive(decoded, OP_ADD, destination, plus(self, -value));
        break;
    case ZYDIS_MNEMONIC_AND:
        derive(decoded, OP_AND, destination, plus(self, value));
        break;
    case ZYDIS_MNEMONIC_SHL:
        if (count)
            derive(decoded, OP_ADD, destination, (struct sum){REGISTER_ZERO, self, count, 0});
        break;
    case ZYDIS_MNEMONIC_SHR:
        if (count && !narrow)
            derive(decoded, OP_SHIFT_RIGHT, destination, plus(self, count));
        break;
    case ZYDIS_MNEMONIC_SAR:
        if (count)
            derive(decoded, OP_SHIFT_SIGNED, destination,
                   (struct sum){REGISTER_ZERO, self, unused_bits, unused_bits + count});
        break;
    default:
        break;
    }
}

static void derive_with_register(struct decoded *decoded, unsigned destination, uint8_t self,
                                 const ZydisDecodedOperand *source) {
    uint8_t other = general_register(source->reg.value);
    uint8_t unused_bits = (uint8_t)(64 - source->size);
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        derive(decoded, OP_ADD, destination, plus(other, 0));
        break;
    case ZYDIS_MNEMONIC_MOVZX:
        derive(decoded, OP_AND, destination, plus(other, (int64_t)(UINT64_MAX >> unused_bits)));
        break;
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        derive(decoded, OP_SHIFT_SIGNED, destination,
               (struct sum){REGISTER_ZERO, other, unused_bits, unused_bits});
        break;
    case ZYDIS_MNEMONIC_ADD:
        derive(decoded, OP_ADD, destination, (struct sum){self, other, 0, 0});
        break;
    case ZYDIS_MNEMONIC_AND:
        derive(decoded, OP_AND, destination, (struct sum){self, other, 0, 0});
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_XOR:
        if (other == self)
            derive(decoded, OP_ADD, destination, plus(REGISTER_ZERO, 0));
        else if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_SUB)
            derive(decoded, OP_SUBTRACT, destination, (struct sum){self, other, 0, 0});
        break;
    default:
        break;
    }
}

static void derive_first_operand(struct decoded *decoded) {
    const ZydisDecodedOperand *source = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->zydis.mnemonic;
    uint8_t self = general_register(decoded->operands[0].reg.value);
    unsigned destination = self | (decoded->operands[0].size == 32 ? RESULT_32_BITS : 0U);
    if (mnemonic == ZYDIS_MNEMONIC_LEA) {
        destination |= decoded->zydis.address_width == 32 ? RESULT_32_BITS : 0U;
        derive(decoded, OP_ADD, destination, operand_address(decoded, source));
    } else if (mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC) {
        derive(decoded, OP_ADD, destination, plus(self, mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1));
    } else if (mnemonic == ZYDIS_MNEMONIC_NEG || mnemonic == ZYDIS_MNEMONIC_NOT) {
        derive(decoded, OP_SUBTRACT, destination,
               (struct sum){REGISTER_ZERO, self, 0, mnemonic == ZYDIS_MNEMONIC_NOT ? -1 : 0});
    } else if (decoded->zydis.operand_count < 2) {
        return;
    } else if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        derive_with_constant(decoded, destination, self, source->imm.value.s);
    } else if (is_low_register(source)) {
        derive_with_register(decoded, destination, self, source);
    }
}

/* Listed, not inferred: bsf, cmpxchg and shifts by zero may leave a 32-bit destination's upper half alone. */
static bool always_writes(const struct decoded *decoded) {
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
        return decoded->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               (decoded->operands[1].imm.value.u & 31);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_NOT:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_XOR:
        return true;
    default:
        return decoded->zydis.meta.category == ZYDIS_CATEGORY_CMOV;
    }
}

/* log2 of the bytes that the result can fill. */
static uint8_t result_width(const struct decoded *decoded) {
    const ZydisDecodedOperand *source = &decoded->operands[1];
    uint64_t most = UINT64_MAX >> (64 - decoded->operands[0].size);
    if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_MOVZX)
        most >>= decoded->operands[0].size - source->size;
    else if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_AND && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        most &= source->imm.value.u;
    else if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_SHR)
        most >>= source->imm.value.u & (decoded->operands[0].size - 1U);
    return (uint8_t)((most > UINT8_MAX) + (most > UINT16_MAX) + (most > UINT32_MAX));
}

void describe_result(struct decoded *decoded) {
    const ZydisDecodedOperand *first = &decoded->operands[0];
    if (derive_stack_pointer(decoded) || !decoded->zydis.operand_count || !is_whole_register(first) ||
        !(first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return;
    derive_first_operand(decoded);
    if (always_writes(decoded)) {
        decoded->instruction->zero_extended = only(general_register(first->reg.value));
        decoded->instruction->result_width = result_width(decoded);
    }
}
