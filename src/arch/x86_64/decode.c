/* Decodes an instruction into the IR. */
#include "arch/x86_64/decoded.h"

#include <string.h>

uint8_t ir_register(ZydisRegister reg) {
    if (reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15)
        return (uint8_t)(reg - ZYDIS_REGISTER_RAX);
    if (reg >= ZYDIS_REGISTER_EAX && reg <= ZYDIS_REGISTER_R15D)
        return (uint8_t)(reg - ZYDIS_REGISTER_EAX);
    if (reg == ZYDIS_REGISTER_NONE)
        return REGISTER_ZERO;
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
        return ir_register(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg));
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return (uint8_t)(FIRST_VECTOR_REGISTER + ZydisRegisterGetId(reg));
    case ZYDIS_REGCLASS_MASK:
        return (uint8_t)(FIRST_MASK_REGISTER + ZydisRegisterGetId(reg));
    case ZYDIS_REGCLASS_X87:
    case ZYDIS_REGCLASS_MMX:
        return (uint8_t)(FIRST_REAL_REGISTER + ZydisRegisterGetId(reg));
    case ZYDIS_REGCLASS_FLAGS:
        return REGISTER_FLAGS;
    default:
        return REGISTER_OTHER;
    }
}

struct sum operand_address(const struct decoded *decoded, const ZydisDecodedOperand *operand) {
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP) {
        uint64_t next = decoded->instruction->pc + decoded->zydis.length;
        return plus(REGISTER_BIAS, (int64_t)(next + (uint64_t)memory->disp.value));
    }
    struct sum sum = plus(ir_register(memory->base), memory->disp.value);
    sum.b = ir_register(memory->index);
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

static void describe_memory(struct decoded *decoded, const ZydisDecodedOperand *from,
                            struct operand *operand) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    struct encoding *encoding = encoding_of(instruction);
    bool is_accessed = from->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    bool through_gs = is_accessed && from->mem.segment == ZYDIS_REGISTER_GS;
    bool in_modrm = from->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM;
    operand->kind = is_accessed ? OPERAND_MEMORY : OPERAND_ADDRESS;
    operand->use |= is_accessed ? 0 : USE_READ;
    operand->size = is_accessed ? operand->size : zydis->address_width / 8;
    operand->value = operand_address(decoded, from);
    instruction->read |= only(operand->value.a) | only(operand->value.b);
    instruction->can_fault |= is_accessed;
    if (through_gs && (!in_modrm || zydis->address_width != 64 || from->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
                       from->mem.base == ZYDIS_REGISTER_RIP))
        instruction->special = SPECIAL_UNSUPPORTED;
    if (!in_modrm)
        return;
    unsigned sib = (zydis->attributes & ZYDIS_ATTRIB_HAS_SIB) != 0;
    encoding->has_memory_operand = true;
    encoding->memory_operand = (uint8_t)(operand - instruction->operands);
    encoding->through_gs = through_gs;
    encoding->high_base = encodes_high_base(zydis);
    encoding->prefix_count = zydis->raw.prefix_count;
    encoding->modrm_offset = zydis->raw.modrm.offset;
    encoding->end_offset = (uint8_t)(zydis->raw.modrm.offset + 1U + sib + zydis->raw.disp.size / 8U);
}

static void describe_register(struct instruction *instruction, ZydisRegister reg, struct operand *operand) {
    operand->value = plus(ir_register(reg), 0);
    operand->value.shift = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH ? 8 : 0;
    if (operand->use & (USE_READ | USE_MAY_KEEP))
        instruction->read |= only(operand->value.a);
    if (operand->use & USE_WRITE)
        instruction->written |= only(operand->value.a);
    /* Loading these selectors would replace the bases that the runtime and the decoder rely on. */
    if ((operand->use & USE_WRITE) && (reg == ZYDIS_REGISTER_FS || reg == ZYDIS_REGISTER_GS))
        instruction->special = SPECIAL_UNSUPPORTED;
    instruction->can_fault |= reg >= ZYDIS_REGISTER_ES && reg <= ZYDIS_REGISTER_GS;
}

static void add_operand(struct decoded *decoded, const ZydisDecodedOperand *from) {
    struct instruction *instruction = decoded->instruction;
    bool is_mask = from->encoding == ZYDIS_OPERAND_ENCODING_MASK;
    if (from->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (from->reg.value == ZYDIS_REGISTER_RIP || (is_mask && from->reg.value == ZYDIS_REGISTER_K0)))
        return;
    struct operand *operand = &instruction->operands[instruction->operand_count++];
    *operand = (struct operand){
        .use = (uint8_t)((from->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? USE_READ : 0) |
                         (from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? USE_WRITE : 0) |
                         (from->actions & ZYDIS_OPERAND_ACTION_CONDWRITE ? USE_MAY_KEEP : 0) |
                         (from->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ? USE_IMPLICIT : 0) |
                         (is_mask ? USE_MASK : 0)),
        .size = from->size / 8};
    if (from->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        describe_memory(decoded, from, operand);
    } else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        describe_register(instruction, from->reg.value, operand);
    } else {
        operand->kind = OPERAND_CONSTANT;
        operand->value =
            plus(REGISTER_ZERO, from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? from->imm.value.s : 0);
    }
    if (!(operand->use & (USE_IMPLICIT | USE_MASK))) {
        instruction->left = instruction->right;
        instruction->right = (uint8_t)(operand - instruction->operands);
    }
}

/* Not bsf, cmpxchg or a shift by zero, which may leave the upper half alone. */
static bool clears_upper_half(const struct instruction *instruction) {
    if (instruction->effect >= EFFECT_SHIFT_LEFT && instruction->effect <= EFFECT_SHIFT_SIGNED)
        return right_of(instruction)->kind == OPERAND_CONSTANT &&
               (right_of(instruction)->value.constant & 31);
    return instruction->effect >= EFFECT_MOVE && instruction->effect <= EFFECT_XOR;
}

/* Where the operands depart from the usual form of the mnemonic's effect. */
static void correct_effect(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    struct operand *result = instruction->operands;
    if (zydis->meta.category == ZYDIS_CATEGORY_STRINGOP) {
        instruction->effect = EFFECT_OPAQUE;
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_INC || zydis->mnemonic == ZYDIS_MNEMONIC_DEC) {
        instruction->right = instruction->operand_count++;
        instruction->operands[instruction->right] =
            (struct operand){OPERAND_CONSTANT, USE_READ, 1, plus(REGISTER_ZERO, 1)};
    } else if (instruction->effect == EFFECT_SIGN_EXTEND && !zydis->operand_count_visible) {
        instruction->right = 1;
    } else if (instruction->effect == EFFECT_MOVE && instruction->right != 1) {
        instruction->effect = EFFECT_LANEWISE; /* under a mask, or merging two inputs */
    }
    if (result->kind == OPERAND_REGISTER && (result->use & USE_WRITE) && result->size >= 4 &&
        clears_upper_half(instruction))
        result->use |= USE_CLEARS_REST;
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

static uint8_t condition_flags(ZydisAccessedFlagsMask flags) {
    return (uint8_t)((flags & ZYDIS_CPUFLAG_CF ? FLAG_CARRY : 0) |
                     (flags & ZYDIS_CPUFLAG_ZF ? FLAG_ZERO : 0) | (flags & ZYDIS_CPUFLAG_SF ? FLAG_SIGN : 0) |
                     (flags & ZYDIS_CPUFLAG_OF ? FLAG_OVERFLOW : 0) |
                     (flags & ZYDIS_CPUFLAG_PF ? FLAG_PARITY : 0) |
                     (flags & ZYDIS_CPUFLAG_AF ? FLAG_HALF_CARRY : 0));
}

uint8_t unspecified_flags(const struct decoded *decoded) {
    return decoded->zydis.cpu_flags ? condition_flags(decoded->zydis.cpu_flags->undefined) : 0;
}

/* Only plain arithmetic counts as overwriting flags: a shift or a repeat by zero leaves them as they were. */
static void note_flags(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    const ZydisAccessedFlags *flags = zydis->cpu_flags;
    struct instruction *instruction = decoded->instruction;
    if (!flags)
        return;
    instruction->flags_read = condition_flags(flags->tested);
    instruction->flags_written = condition_flags(flags->modified | flags->set_0 | flags->set_1);
    if (zydis->meta.category == ZYDIS_CATEGORY_BINARY || zydis->meta.category == ZYDIS_CATEGORY_LOGICAL)
        instruction->flags_killed = instruction->flags_written;
    /* These leave only AF undefined, which processors clear. */
    if (zydis->meta.category == ZYDIS_CATEGORY_LOGICAL &&
        instruction->flags_killed == (ALL_FLAGS & ~FLAG_HALF_CARRY))
        instruction->flags_killed = ALL_FLAGS;
    if (zydis->meta.category == ZYDIS_CATEGORY_INTERRUPT || zydis->mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
        zydis->mnemonic == ZYDIS_MNEMONIC_PUSHF)
        instruction->flags_read = ALL_FLAGS;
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
        encoding_of(instruction)->rewriting = TRANSACTION;
        instruction->stops = true;
    } else if (direct) {
        instruction->branch = BRANCH_CONDITIONAL;
        if (zydis->opcode >= 0xe0)
            encoding_of(instruction)->rewriting = SHORT_BRANCH;
    }
    if (instruction->branch != BRANCH_NONE)
        instruction->effect = EFFECT_BRANCH;
}

static void classify_system(struct decoded *decoded) {
    struct instruction *instruction = decoded->instruction;
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        instruction->branch = BRANCH_SYSCALL;
        break;
    case ZYDIS_MNEMONIC_CPUID:
        instruction->special = SPECIAL_EMULATED;
        break;
    case ZYDIS_MNEMONIC_RDGSBASE:
        encoding_of(instruction)->rewriting = READ_GS_BASE;
        break;
    case ZYDIS_MNEMONIC_WRGSBASE:
        encoding_of(instruction)->rewriting = WRITE_GS_BASE;
        /* fall through */
    case ZYDIS_MNEMONIC_WRFSBASE:
        instruction->special = SPECIAL_THREAD_POINTER;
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

/* A long nop, the upper half of whose displacement is "MT". */
static bool is_annotation(const uint8_t *bytes, size_t length) {
    return length == 7 && memcmp(bytes, "\x0f\x1f\x80", 3) == 0 && memcmp(bytes + 5, "TM", 2) == 0;
}

static void classify(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct instruction *instruction = decoded->instruction;
    instruction->length = zydis->length;
    instruction->effect = (uint8_t)effect_of(zydis->mnemonic);
    instruction->is_padding = zydis->mnemonic == ZYDIS_MNEMONIC_NOP || zydis->mnemonic == ZYDIS_MNEMONIC_INT3;
    *encoding_of(instruction) =
        (struct encoding){zydis->opcode, .is_legacy = zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY,
                          .address_32 = zydis->address_width == 32};
    if (instruction->effect == EFFECT_NONE) {
        instruction->special =
            is_annotation(instruction->bytes, zydis->length) ? SPECIAL_ANNOTATION : SPECIAL_NONE;
        return;
    }
    instruction->can_fault = !is_harmless_on_registers(zydis);
    classify_branch(decoded);
    classify_system(decoded);
    for (unsigned i = 0; i < zydis->operand_count; i++)
        add_operand(decoded, &decoded->operands[i]);
    instruction->used = instruction->read | instruction->written;
    instruction->is_atomic =
        (zydis->attributes & ZYDIS_ATTRIB_HAS_LOCK) ||
        (instruction->effect == EFFECT_EXCHANGE && encoding_of(instruction)->has_memory_operand);
    /* Processors repeat any string instruction under either prefix, documented or not. */
    instruction->repeats = zydis->meta.category == ZYDIS_CATEGORY_STRINGOP &&
                           (memchr(instruction->bytes, 0xf2, zydis->raw.prefix_count) ||
                            memchr(instruction->bytes, 0xf3, zydis->raw.prefix_count));
    correct_effect(decoded);
    note_flags(decoded);
}

void decode_instruction(const uint8_t *bytes, size_t available, uint64_t pc, struct decoded *decoded) {
    _Static_assert(OPERAND_LIMIT >= ZYDIS_MAX_OPERAND_COUNT, "all must fit");
    struct instruction *instruction = decoded->instruction;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE); /* Linux leaves these as nops */
    *instruction = (struct instruction){.pc = pc, .bytes = bytes};
    ZyanStatus status =
        available ? ZydisDecoderDecodeFull(&decoder, bytes, available, &decoded->zydis, decoded->operands)
                  : ZYDIS_STATUS_NO_MORE_DATA;
    ZydisISAExt extension = ZYAN_SUCCESS(status) ? decoded->zydis.meta.isa_ext : ZYDIS_ISA_EXT_INVALID;
    if (!ZYAN_SUCCESS(status))
        instruction->special = status == ZYDIS_STATUS_NO_MORE_DATA ? SPECIAL_TRUNCATED : SPECIAL_UNKNOWN;
    else if (extension == ZYDIS_ISA_EXT_KNC || extension == ZYDIS_ISA_EXT_KNCE ||
             extension == ZYDIS_ISA_EXT_KNCV)
        instruction->special = SPECIAL_UNKNOWN; /* newer extensions reuse Xeon Phi's encodings */
    else
        classify(decoded);
    instruction->stops |= never_runs(instruction);
}
