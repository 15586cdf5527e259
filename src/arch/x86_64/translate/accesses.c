/* Lists the memory accesses of an instruction, correcting the decoder where its operands mislead. */

#include "abi/unit.h"
#include "arch/x86_64/decoded.h"
#include "engine/translate/backend.h"

#include <stb_ds.h>

/* Describes gathers, scatters and masked accesses element by element. */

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

/* Turns `step` into an OP_VECTOR if a mask or indices govern the access. */
static void describe_vector_access(const struct decoded *decoded, const ZydisDecodedOperand *operand,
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

static void add_arithmetic(struct decoded *decoded, enum log_operation operation, bool cut_to_32,
                           struct sum sum) {
    arrput(*decoded->steps,
           ((struct operation){
               .code = (uint8_t)operation, .target = REGISTER_TEMPORARY, cut_to_32, .sum = sum}));
}

static void add_step(struct decoded *decoded, struct operation step) {
    struct instruction *instruction = decoded->instruction;
    instruction->access_flags |= step.flags;
    instruction->stores_off_stack |= (step.flags & ACCESS_WRITE) && step.sum.a != RSP;
    arrput(*decoded->steps, step);
}

static void add_access(struct decoded *decoded, unsigned flags, unsigned size, struct sum address) {
    add_step(decoded,
             (struct operation){.code = OP_ACCESS, .flags = (uint8_t)flags, .size = size, .sum = address});
}

/* Applies the address size and the segment base. */
static struct sum linear_address(struct decoded *decoded, struct sum sum, ZydisRegister segment) {
    if (decoded->zydis.address_width == 32) {
        add_arithmetic(decoded, OP_ADD, true, sum);
        sum = plus(REGISTER_TEMPORARY, 0);
    }
    if (segment != ZYDIS_REGISTER_FS && segment != ZYDIS_REGISTER_GS)
        return sum;
    uint8_t base = segment == ZYDIS_REGISTER_FS ? REGISTER_THREAD_POINTER : REGISTER_SECOND_BASE;
    if (sum.b != REGISTER_ZERO) {
        add_arithmetic(decoded, OP_ADD, false, sum);
        sum = plus(REGISTER_TEMPORARY, 0);
    }
    sum.b = base;
    return sum;
}

/* bt and its kin reach the operand-sized word that holds a register's signed bit offset. */
static struct sum bit_word_address(struct decoded *decoded, struct sum sum) {
    unsigned bits = decoded->zydis.operand_width;
    uint8_t offset = ir_register(decoded->operands[1].reg.value);
    add_arithmetic(
        decoded, OP_SHIFT_SIGNED, false,
        (struct sum){REGISTER_ZERO, offset, (uint8_t)(64 - bits), 64 - bits + (unsigned)__builtin_ctz(bits)});
    add_arithmetic(decoded, OP_ADD, false,
                   (struct sum){sum.a, REGISTER_TEMPORARY, (uint8_t)__builtin_ctz(bits / 8), 0});
    sum.a = REGISTER_TEMPORARY;
    return sum;
}

static struct sum effective_address(struct decoded *decoded, const ZydisDecodedOperand *operand) {
    struct sum sum = operand_address(decoded, operand);
    if (is_vector(sum.b)) /* the log gives those indices */
        sum = plus(sum.a, sum.constant);
    switch (decoded->zydis.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        return decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER ? bit_word_address(decoded, sum)
                                                                        : sum;
    case ZYDIS_MNEMONIC_XLAT:
        add_arithmetic(decoded, OP_AND, false, plus(RAX, 0xff));
        return (struct sum){RBX, REGISTER_TEMPORARY, 0, 0};
    case ZYDIS_MNEMONIC_POP: /* the stack pointer has moved by the time the target is worked out */
        sum.constant += sum.a == RSP ? operand->size / 8 : 0;
        return sum;
    default:
        return sum;
    }
}

/* The bytes up to the last of this machine's x87, SSE, AVX and AVX-512 components. */
static unsigned saved_state_size(bool compact) {
    enum { AVX = 4, AVX_512 = 0xe0 };
    uint32_t components = saved_state_components();
    if (components & AVX_512)
        return compact ? 2432 : 2688;
    return components & AVX ? 832 : 576;
}

static void correct_state_access(struct decoded *decoded, struct operation *step) {
    ZydisMnemonic mnemonic = decoded->zydis.mnemonic;
    bool restores = mnemonic == ZYDIS_MNEMONIC_XRSTOR || mnemonic == ZYDIS_MNEMONIC_XRSTOR64;
    bool compact = mnemonic == ZYDIS_MNEMONIC_XSAVEC || mnemonic == ZYDIS_MNEMONIC_XSAVEC64;
    step->flags = restores ? ACCESS_READ : ACCESS_WRITE;
    step->size = saved_state_size(compact || restores);
    encoding_of(decoded->instruction)->saves_state = true;
}

static void add_operand(struct decoded *decoded, const ZydisDecodedOperand *operand) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    struct operation step = {.code = OP_ACCESS, .size = operand->size / 8};
    step.sum = linear_address(decoded, effective_address(decoded, operand), operand->mem.segment);
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        step.flags |= ACCESS_READ;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        step.flags |= ACCESS_WRITE;
    if (decoded->instruction->is_atomic)
        step.flags |= ACCESS_ATOMIC;
    if (zydis->meta.category == ZYDIS_CATEGORY_XSAVE || zydis->meta.category == ZYDIS_CATEGORY_XSAVEOPT)
        correct_state_access(decoded, &step);
    describe_vector_access(decoded, operand, &step);
    bool wraps = operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB && zydis->address_width == 32;
    if (!step.size || !step.flags || wraps)
        decoded->instruction->special = SPECIAL_UNKNOWN;
    add_step(decoded, step);
}

static bool is_accessed(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM || operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB);
}

/* Plain reads come first. The stack operand of push, pop and call is left to the caller. */
static void add_operands(struct decoded *decoded, unsigned count) {
    for (unsigned writes = 0; writes < 2; writes++) {
        for (unsigned i = 0; i < count; i++) {
            const ZydisDecodedOperand *operand = &decoded->operands[i];
            if (is_accessed(operand) && ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) == writes)
                add_operand(decoded, operand);
        }
    }
}

static void add_string(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    static const uint8_t by_opcode[] = {[0xa4 / 2] = STRING_READS_SOURCE | STRING_WRITES_TARGET,
                                        [0xa6 / 2] = STRING_READS_SOURCE | STRING_READS_TARGET,
                                        [0xaa / 2] = STRING_WRITES_TARGET,
                                        [0xac / 2] = STRING_READS_SOURCE,
                                        [0xae / 2] = STRING_READS_TARGET};
    uint8_t flags = by_opcode[zydis->opcode / 2];
    uint16_t size = zydis->opcode & 1 ? zydis->operand_width / 8 : 1;
    bool through_fs = zydis->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS;
    unsigned target_access =
        (flags & STRING_READS_TARGET ? ACCESS_READ : 0U) | (flags & STRING_WRITES_TARGET ? ACCESS_WRITE : 0U);
    struct instruction *instruction = decoded->instruction;
    register_set moved = ((flags & STRING_READS_SOURCE ? only(RSI) : 0) | (target_access ? only(RDI) : 0));
    instruction->written |= moved;
    if (instruction->repeats) {
        instruction->written |= only(RCX);
        instruction->access_flags =
            (uint8_t)(target_access | (flags & STRING_READS_SOURCE ? ACCESS_READ : 0U));
        instruction->stores_off_stack = flags & STRING_WRITES_TARGET;
        flags |= through_fs ? STRING_SOURCE_IN_THREAD : 0;
        arrput(*decoded->steps,
               ((struct operation){
                   .code = OP_STRING, .flags = flags, .size = size, .sum = plus(REGISTER_ZERO, 0)}));
        return;
    }
    if (flags & STRING_READS_SOURCE)
        add_access(decoded, ACCESS_READ, size,
                   linear_address(decoded, plus(RSI, 0), through_fs ? ZYDIS_REGISTER_FS : ZYDIS_REGISTER_DS));
    if (target_access)
        add_access(decoded, target_access, size, linear_address(decoded, plus(RDI, 0), ZYDIS_REGISTER_ES));
}

/* A nested frame also copies the frame pointers of the levels above it. */
static void add_enter(struct decoded *decoded, unsigned word) {
    int64_t level = (int64_t)(decoded->zydis.raw.imm[1].value.u % 32);
    add_access(decoded, ACCESS_WRITE, word, plus(RSP, -(int64_t)word));
    for (int64_t i = 1; i <= level; i++) {
        if (i < level)
            add_access(decoded, ACCESS_READ, word, plus(RBP, -i * word));
        add_access(decoded, ACCESS_WRITE, word, plus(RSP, -(i + 1) * word));
    }
}

static bool only_names_an_address(const ZydisDecodedInstruction *zydis) {
    switch (zydis->meta.category) {
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_WIDENOP:
        return true;
    default:
        return zydis->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
               zydis->meta.isa_set == ZYDIS_ISA_SET_AVX512PF_512 || zydis->mnemonic == ZYDIS_MNEMONIC_UD0 ||
               zydis->mnemonic == ZYDIS_MNEMONIC_UD1;
    }
}

static void describe_accesses(struct decoded *decoded) {
    const ZydisDecodedInstruction *zydis = &decoded->zydis;
    unsigned word = zydis->operand_width / 8U;
    if (only_names_an_address(zydis))
        return;
    if (zydis->meta.category == ZYDIS_CATEGORY_STRINGOP) {
        add_string(decoded);
    } else if (zydis->meta.category == ZYDIS_CATEGORY_PUSH || zydis->mnemonic == ZYDIS_MNEMONIC_CALL) {
        add_operands(decoded, zydis->operand_count_visible);
        add_access(decoded, ACCESS_WRITE, word, plus(RSP, -(int64_t)word));
    } else if (zydis->meta.category == ZYDIS_CATEGORY_POP || zydis->mnemonic == ZYDIS_MNEMONIC_RET) {
        add_access(decoded, ACCESS_READ, word, plus(RSP, 0));
        add_operands(decoded, zydis->operand_count_visible);
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
        add_access(decoded, ACCESS_READ, word, plus(RBP, 0));
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_ENTER) {
        add_enter(decoded, word);
    } else if (zydis->mnemonic == ZYDIS_MNEMONIC_CLZERO) {
        add_arithmetic(decoded, OP_AND, false, plus(RAX, -64));
        add_access(decoded, ACCESS_WRITE, 64,
                   linear_address(decoded, plus(REGISTER_TEMPORARY, 0), ZYDIS_REGISTER_DS));
    } else {
        add_operands(decoded, zydis->operand_count);
    }
}

void decode_with_accesses(const uint8_t *bytes, size_t available, uint64_t pc,
                          struct instruction *instruction, struct operation **steps) {
    struct decoded decoded;
    decoded.instruction = instruction;
    decoded.steps = steps;
    decode_instruction(bytes, available, pc, &decoded);
    instruction->first_step = (uint32_t)arrlenu(*steps);
    if (!never_runs(instruction) && instruction->effect != EFFECT_NONE)
        describe_accesses(&decoded);
    instruction->step_count = (uint32_t)arrlenu(*steps) - instruction->first_step;
    instruction->stops |= never_runs(instruction);
}

uint64_t decoder_version(void) {
    return ZydisGetVersion();
}
