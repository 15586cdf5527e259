/* Shared by the parts of the decoder. */
#pragma once

#include "ir/instruction.h"

#include <Zydis/Zydis.h>

struct decoded {
    ZydisDecodedInstruction zydis;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction *instruction;
    struct step **steps;
};

/* The general register that holds `reg`, or REGISTER_ZERO. */
static inline uint8_t general_register(ZydisRegister reg) {
    if (reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15)
        return (uint8_t)(reg - ZYDIS_REGISTER_RAX);
    if (reg >= ZYDIS_REGISTER_EAX && reg <= ZYDIS_REGISTER_R15D)
        return (uint8_t)(reg - ZYDIS_REGISTER_EAX);
    if (reg >= ZYDIS_REGISTER_AL && reg <= ZYDIS_REGISTER_R15W)
        return (uint8_t)(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                         ZYDIS_REGISTER_RAX);
    return REGISTER_ZERO;
}

static inline struct sum plus(uint8_t reg, int64_t constant) {
    return (struct sum){.a = reg, .b = REGISTER_ZERO, .constant = constant};
}

/* Before any segment base or cut to 32 bits. */
struct sum operand_address(const struct decoded *decoded, const ZydisDecodedOperand *operand);

void describe_accesses(struct decoded *decoded);

/* Turns `step` into an OP_VECTOR if a mask or indices govern the access. */
void describe_vector_access(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                            struct step *step);

void describe_result(struct decoded *decoded);
