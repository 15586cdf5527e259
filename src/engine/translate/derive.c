/* Says how a reader can work out the register that an instruction writes, and how wide the result can be. */
#include "engine/translate/graph.h"

static void derive(struct instruction *instruction, enum log_operation code, struct sum sum) {
    const struct operand *result = instruction->operands;
    instruction->has_derivation = true;
    instruction->derivation =
        (struct operation){(uint8_t)code, .target = result->value.a, result->size == 4, .sum = sum};
}

/* The distance is that of the operand through which it reaches the stack. */
static bool derive_stack_pointer(struct instruction *instruction) {
    int64_t word = 0;
    for (const struct operand *each = instruction->operands;
         each < instruction->operands + instruction->operand_count; each++)
        word = each->kind == OPERAND_MEMORY && (each->use & USE_IMPLICIT) ? each->size : word;
    struct sum sum;
    if (instruction->effect == EFFECT_PUSH || (word && is_call(instruction)))
        sum = plus(STACK_POINTER, -word);
    else if (instruction->effect == EFFECT_POP || (word && instruction->branch == BRANCH_RETURN))
        sum = plus(STACK_POINTER, word + (int64_t)instruction->target);
    else if (instruction->effect == EFFECT_POP_FRAME)
        sum = plus(FRAME_POINTER, word);
    else
        return false;
    const struct operand *first = instruction->operands;
    instruction->has_derivation = instruction->effect != EFFECT_POP || !is_register(first, STACK_POINTER) ||
                                  (first->use & USE_IMPLICIT);
    instruction->derivation = (struct operation){OP_ADD, .target = STACK_POINTER, .sum = sum};
    return true;
}

static bool is_low_part(const struct operand *operand) {
    return operand->kind == OPERAND_REGISTER && is_general(operand->value.a) && !operand->value.shift;
}

static void derive_with_constant(struct instruction *instruction, uint8_t left, int64_t value) {
    uint8_t unused_bits = (uint8_t)(64 - 8 * instruction->operands->size),
            count = (uint8_t)(value & (63 - unused_bits));
    switch (instruction->effect) {
    case EFFECT_ADD:
        return derive(instruction, OP_ADD, plus(left, value));
    case EFFECT_SUBTRACT:
        return derive(instruction, OP_ADD, plus(left, -value));
    case EFFECT_AND:
        return derive(instruction, OP_AND, plus(left, value));
    case EFFECT_SHIFT_LEFT:
        return count ? derive(instruction, OP_ADD, (struct sum){REGISTER_ZERO, left, count, 0}) : (void)0;
    case EFFECT_SHIFT_RIGHT:
        return count && !unused_bits ? derive(instruction, OP_SHIFT_RIGHT, plus(left, count)) : (void)0;
    case EFFECT_SHIFT_SIGNED:
        return count ? derive(instruction, OP_SHIFT_SIGNED,
                              (struct sum){REGISTER_ZERO, left, unused_bits, unused_bits + count})
                     : (void)0;
    default:
        return;
    }
}

static void derive_from_two(struct instruction *instruction, uint8_t left, uint8_t right) {
    enum effect effect = instruction->effect;
    if ((effect == EFFECT_SUBTRACT || effect == EFFECT_XOR) && left == right)
        derive(instruction, OP_ADD, plus(REGISTER_ZERO, 0));
    else if (effect == EFFECT_ADD || effect == EFFECT_SUBTRACT || effect == EFFECT_AND)
        derive(instruction,
               effect == EFFECT_ADD   ? OP_ADD
               : effect == EFFECT_AND ? OP_AND
                                      : OP_SUBTRACT,
               (struct sum){left, right});
}

static void derive_from_one(struct instruction *instruction, const struct operand *input) {
    uint8_t reg = input->value.a, unused_bits = (uint8_t)(64 - 8 * input->size);
    if (instruction->effect == EFFECT_SIGN_EXTEND)
        derive(instruction, OP_SHIFT_SIGNED, (struct sum){REGISTER_ZERO, reg, unused_bits, unused_bits});
    else if (instruction->effect != EFFECT_MOVE)
        derive(instruction, OP_SUBTRACT,
               (struct sum){REGISTER_ZERO, reg, 0, instruction->effect == EFFECT_NOT ? -1 : 0});
    else if (input->size < instruction->operands->size)
        derive(instruction, OP_AND, plus(reg, (int64_t)(UINT64_MAX >> unused_bits)));
    else
        derive(instruction, OP_ADD, plus(reg, 0));
}

static void derive_first_operand(struct instruction *instruction) {
    const struct operand *left = left_of(instruction), *right = right_of(instruction);
    enum effect effect = instruction->effect;
    if (effect == EFFECT_MOVE && (right->kind == OPERAND_ADDRESS || right->kind == OPERAND_CONSTANT)) {
        derive(instruction, OP_ADD, right->value);
        instruction->derivation.is_narrow |= right->kind == OPERAND_ADDRESS && right->size == 4;
    } else if (effect == EFFECT_MOVE || effect == EFFECT_SIGN_EXTEND || effect == EFFECT_NEGATE ||
               effect == EFFECT_NOT) {
        if (is_low_part(right))
            derive_from_one(instruction, right);
    } else if (is_low_part(left) && right->kind == OPERAND_CONSTANT) {
        derive_with_constant(instruction, left->value.a, right->value.constant);
    } else if (is_low_part(left) && is_low_part(right)) {
        derive_from_two(instruction, left->value.a, right->value.a);
    }
}

/* log2 of the bytes that the result can fill. */
static uint8_t result_width(const struct instruction *instruction) {
    const struct operand *right = right_of(instruction);
    unsigned bits = 8U * instruction->operands->size;
    uint64_t most = UINT64_MAX >> (64 - bits), constant = (uint64_t)right->value.constant;
    if (instruction->effect == EFFECT_MOVE && right->kind != OPERAND_CONSTANT && 8U * right->size < bits)
        most >>= bits - 8U * right->size;
    else if (instruction->effect == EFFECT_AND && right->kind == OPERAND_CONSTANT)
        most &= constant;
    else if (instruction->effect == EFFECT_SHIFT_RIGHT)
        most >>= constant & (bits - 1);
    return (uint8_t)((most > UINT8_MAX) + (most > UINT16_MAX) + (most > UINT32_MAX));
}

void derive_result(struct instruction *instruction) {
    const struct operand *result = instruction->operands;
    if (derive_stack_pointer(instruction) || !instruction->operand_count || !is_low_part(result) ||
        result->size < 4 || !(result->use & USE_WRITE))
        return;
    derive_first_operand(instruction);
    if (result->use & USE_CLEARS_REST) {
        instruction->zero_extended = only(result->value.a);
        instruction->result_width = result_width(instruction);
    }
}
