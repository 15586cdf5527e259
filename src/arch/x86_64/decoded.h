/* An instruction as Zydis and as the IR have it, for the parts of the decoder and of the translator. */
#pragma once

#include "arch/x86_64/native/registers.h"
#include "ir/instruction.h"

#include <Zydis/Zydis.h>

struct decoded {
    ZydisDecodedInstruction zydis;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction *instruction;
    struct operation **steps; /* an stb_ds array, for the translator */
};

/* Instructions that cannot be copied as they are. */
enum rewriting {
    COPIED,
    SHORT_BRANCH /* jrcxz and loop */,
    TRANSACTION /* xbegin */,
    READ_GS_BASE,
    WRITE_GS_BASE
};

/* An instruction's `encoding`. */
struct __attribute__((may_alias)) encoding {
    uint8_t opcode;
    uint8_t rewriting; /* enum rewriting */
    bool is_legacy : 1, saves_state : 1, has_memory_operand : 1;
    /* The rest describes the memory operand in ModRM, for when it has to be rewritten. */
    bool through_gs : 1, address_32 : 1;
    bool high_base : 1; /* the encoding adds 8 to the base register */
    uint8_t memory_operand, prefix_count, modrm_offset, end_offset;
};

_Static_assert(sizeof(struct encoding) <= sizeof((struct instruction){0}.encoding), "it must fit");

static inline struct encoding *encoding_of(const struct instruction *instruction) {
    return (struct encoding *)instruction->encoding;
}

static inline struct sum modrm_address(const struct instruction *instruction) {
    const struct encoding *encoding = encoding_of(instruction);
    return encoding->has_memory_operand ? instruction->operands[encoding->memory_operand].value
                                        : plus(REGISTER_ZERO, 0);
}

/* Fills in `zydis`, `operands` and the instruction. */
void decode_instruction(const uint8_t *bytes, size_t available, uint64_t pc, struct decoded *decoded);

/* Those that a processor may set in any way, or keep; as an enum condition_flag. */
uint8_t unspecified_flags(const struct decoded *decoded);

/* The IR's number for the whole register that holds this one. */
uint8_t ir_register(ZydisRegister reg);

/* Before any segment base or cut to 32 bits. */
struct sum operand_address(const struct decoded *decoded, const ZydisDecodedOperand *operand);

/* effects.c. By the mnemonic alone. */
enum effect effect_of(ZydisMnemonic mnemonic);
bool mnemonic_matches(ZydisMnemonic mnemonic, const char *patterns); /* between bars, for fnmatch */
