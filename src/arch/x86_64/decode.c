/* Decodes an instruction and classifies its control flow, registers and flags. */
#include "arch/x86_64/decoded.h"

#include "abi/unit.h"

#include <stb_ds.h>
#include <string.h>

uint64_t x86_decoder_version(void) {
    return ZydisGetVersion();
}

struct sum operand_address(const struct decoded *decoded, const ZydisDecodedOperand *operand) {
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP) {
        uint64_t next = decoded->instruction->pc + decoded->zydis.length;
        return plus(REGISTER_BIAS, (int64_t)(next + (uint64_t)memory->disp.value));
    }
    struct sum sum = plus(general_register(memory->base), memory->disp.value);
    sum.b = general_register(memory->index);
    if (sum.b != REGISTER_ZERO)
        sum.shift = (uint8_t)__builtin_ctz(memory->scale);
    return sum;
}

static bool encodes_high_base(const ZydisDecodedInstruction *zydis) {
    switch (zydis->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return zydis->raw.vex.size == 3 && !zydis->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !zydis->raw.xop.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return !zydis->raw.evex.B;
    default:
        return (zydis->attributes & ZYDIS_ATTRIB_HAS_REX) && zydis->raw.rex.B;
    }
}

static void note_memory_operand(struct decoded *decoded, const ZydisDecodedOperand *operand) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    bool through_gs = operand->mem.segment == ZYDIS_REGISTER_GS && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    bool in_modrm = operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM;
    instruction->read |=
        only(general_register(operand->mem.base)) | only(general_register(operand->mem.index));
    instruction->used |= instruction->read;
    instruction->can_fault |= operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    if (through_gs && (!in_modrm || zydis->address_width != 64 || operand->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
                       operand->mem.base == ZYDIS_REGISTER_RIP))
        instruction->special = SPECIAL_UNSUPPORTED;
    if (!in_modrm)
        return;
    unsigned sib = (zydis->attributes & ZYDIS_ATTRIB_HAS_SIB) != 0;
    instruction->memory = (struct memory_operand){
        .address = operand_address(decoded, operand),
        .through_gs = through_gs,
        .address_32 = zydis->address_width == 32,
        .high_base = encodes_high_base(zydis),
        .prefix_count = zydis->raw.prefix_count,
        .modrm_offset = zydis->raw.modrm.offset,
        .end_offset = (uint8_t)(zydis->raw.modrm.offset + 1U + sib + zydis->raw.disp.size / 8U),
    };
}

static void note_register_operand(struct instruction *instruction, const ZydisDecodedOperand *operand) {
    ZydisRegister reg = operand->reg.value;
    bool written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    instruction->used |= only(general_register(reg));
    if (operand->actions != ZYDIS_OPERAND_ACTION_WRITE) /* a conditional write may keep the old value */
        instruction->read |= only(general_register(reg));
    if (written)
        instruction->written |= only(general_register(reg));
    /* Loading these selectors would replace the bases that the runtime and the decoder rely on. */
    if (written && (reg == ZYDIS_REGISTER_FS || reg == ZYDIS_REGISTER_GS))
        instruction->special = SPECIAL_UNSUPPORTED;
    instruction->can_fault |= ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_SEGMENT;
}

static void note_operands(struct decoded *decoded) {
    for (unsigned i = 0; i < decoded->zydis.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            note_memory_operand(decoded, operand);
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            note_register_operand(decoded->instruction, operand);
    }
}

static bool is_harmless_on_registers(const ZydisDecodedInstruction *zydis) {
    if (zydis->mnemonic == ZYDIS_MNEMONIC_DIV || zydis->mnemonic == ZYDIS_MNEMONIC_IDIV ||
        (zydis->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) || zydis->meta.isa_ext != ZYDIS_ISA_EXT_BASE)
        return zydis->mnemonic == ZYDIS_MNEMONIC_MOVSXD || zydis->mnemonic == ZYDIS_MNEMONIC_CDQE;
    switch (zydis->meta.category) {
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_CONVERT:
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_UNCOND_BR:
        return true;
    default:
        return zydis->mnemonic == ZYDIS_MNEMONIC_LEA;
    }
}

/* Only plain arithmetic counts as overwriting flags: a shift or a repeat by zero leaves them as they were. */
static void note_flags(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    const ZydisAccessedFlags *flags = zydis->cpu_flags;
    struct instruction *instruction = decoded->instruction;
    if (!flags)
        return;
    instruction->flags_read = flags->tested & STATUS_FLAGS;
    if (zydis->meta.category == ZYDIS_CATEGORY_BINARY || zydis->meta.category == ZYDIS_CATEGORY_LOGICAL)
        instruction->flags_killed = (flags->modified | flags->set_0 | flags->set_1) & STATUS_FLAGS;
    /* These leave only AF undefined, which processors clear. */
    if (zydis->meta.category == ZYDIS_CATEGORY_LOGICAL && instruction->flags_killed == (STATUS_FLAGS & ~0x10))
        instruction->flags_killed = STATUS_FLAGS;
    if (zydis->meta.category == ZYDIS_CATEGORY_INTERRUPT || zydis->mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
        zydis->mnemonic == ZYDIS_MNEMONIC_PUSHF)
        instruction->flags_read = STATUS_FLAGS;
}

static void classify_branch(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    bool direct = zydis->raw.imm[0].is_relative;
    if (direct)
        instruction->target = instruction->pc + zydis->length + (uint64_t)zydis->raw.imm[0].value.s;
    if (zydis->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) {
        instruction->special = SPECIAL_UNSUPPORTED;
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_CALL) {
        instruction->branch = direct ? BRANCH_CALL : BRANCH_INDIRECT_CALL;
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_JMP) {
        instruction->branch = direct ? BRANCH_JUMP : BRANCH_INDIRECT_JUMP;
        instruction->stops = true;
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_RET) {
        instruction->branch = BRANCH_RETURN;
        instruction->target = zydis->raw.imm[0].value.u;
        instruction->stops = true;
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_XBEGIN) {
        instruction->branch = BRANCH_JUMP;
        instruction->special = SPECIAL_TRANSACTION;
        instruction->stops = true;
    } else if (direct) {
        instruction->branch = BRANCH_CONDITIONAL;
        if (zydis->opcode >= 0xe0)
            instruction->special = SPECIAL_SHORT_BRANCH;
    }
}

static void classify_system(struct decoded *decoded) {
    struct instruction *instruction = decoded->instruction;
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        instruction->branch = BRANCH_SYSCALL;
        break;
    case ZYDIS_MNEMONIC_CPUID:
        instruction->special = SPECIAL_CPUID;
        break;
    case ZYDIS_MNEMONIC_RDGSBASE:
        instruction->special = SPECIAL_READ_GS_BASE;
        break;
    case ZYDIS_MNEMONIC_WRGSBASE:
        instruction->special = SPECIAL_WRITE_GS_BASE;
        break;
    case ZYDIS_MNEMONIC_WRFSBASE:
        instruction->special = SPECIAL_WRITE_FS_BASE;
        break;
    case ZYDIS_MNEMONIC_INT:
        instruction->written |= only(RAX); /* int 0x80 */
        instruction->special = SPECIAL_TRAP;
        break;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        instruction->special = SPECIAL_TRAP;
        break;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        instruction->stops = true;
        break;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_UIRET:
        instruction->special = SPECIAL_UNSUPPORTED;
        break;
    default:
        break;
    }
}

static bool is_annotation(const uint8_t *bytes, size_t length) {
    static const uint8_t long_nop[] = {0x0f, 0x1f, 0x80};
    return length == ANNOTATION_LENGTH && memcmp(bytes, long_nop, sizeof long_nop) == 0 &&
           (bytes[5] | bytes[6] << 8) == ANNOTATION_MAGIC;
}

static void classify(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    instruction->length = zydis->length;
    instruction->opcode = zydis->opcode;
    instruction->is_legacy_encoded = zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    instruction->is_padding = zydis->mnemonic == ZYDIS_MNEMONIC_NOP || zydis->mnemonic == ZYDIS_MNEMONIC_INT3;
    if (zydis->mnemonic == ZYDIS_MNEMONIC_NOP || zydis->mnemonic == ZYDIS_MNEMONIC_ENDBR64) {
        if (is_annotation(instruction->bytes, zydis->length))
            instruction->special = SPECIAL_ANNOTATION;
        return;
    }
    instruction->can_fault = !is_harmless_on_registers(zydis);
    classify_branch(decoded);
    classify_system(decoded);
    note_operands(decoded);
    note_flags(decoded);
    if (!never_runs(instruction)) {
        describe_result(decoded);
        describe_accesses(decoded);
    }
}

void x86_decode(const uint8_t *bytes, size_t available, uint64_t pc, struct instruction *instruction,
                struct step **steps) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE); /* Linux leaves these as nops */
    *instruction = (struct instruction){
        .pc = pc,
        .bytes = bytes,
        .memory.address = plus(REGISTER_ZERO, 0),
        .first_step = (uint32_t)arrlenu(*steps),
    };
    struct decoded decoded;
    decoded.instruction = instruction;
    decoded.steps = steps;
    ZyanStatus status =
        available ? ZydisDecoderDecodeFull(&decoder, bytes, available, &decoded.zydis, decoded.operands)
                  : ZYDIS_STATUS_NO_MORE_DATA;
    if (!ZYAN_SUCCESS(status))
        instruction->special = status == ZYDIS_STATUS_NO_MORE_DATA ? SPECIAL_TRUNCATED : SPECIAL_UNKNOWN;
    else if (decoded.zydis.meta.isa_ext == ZYDIS_ISA_EXT_KNC ||
             decoded.zydis.meta.isa_ext == ZYDIS_ISA_EXT_KNCE ||
             decoded.zydis.meta.isa_ext == ZYDIS_ISA_EXT_KNCV)
        instruction->special = SPECIAL_UNKNOWN; /* newer extensions reuse Xeon Phi's encodings */
    else
        classify(&decoded);
    instruction->step_count = (uint32_t)arrlenu(*steps) - instruction->first_step;
    instruction->stops |= never_runs(instruction);
}
