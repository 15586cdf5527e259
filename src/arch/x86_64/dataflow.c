#include "arch/x86_64/dataflow.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum {
    GENERAL_COUNT = 16,
    VECTOR_COUNT = 32,
    REGISTER_LIMIT = GENERAL_COUNT + VECTOR_COUNT,
    SLOT_LIMIT = 32
};
enum { SOON = 24 }; /* instructions */
enum { RAX, RDX = 2, RSP = 4, RBP, XMM0 = GENERAL_COUNT, NO_REGISTER = -1 };

/* Each value that comes into the window is a bit: a general register's number, a later one for each load, or
 * this one. */
#define SUBJECT (UINT64_C(1) << 63)

/* The frame pointer's distance from the stack pointer is unknown, so their slots are kept apart. */
enum { FRAME_ORIGIN = 1 << 24 };

enum form {
    FORM_OPAQUE,
    FORM_CONSTANT,
    FORM_COPY, /* of its one source */
    FORM_SUM,  /* of a source and something with the constant's sign */
    FORM_SET,  /* a source with some bits set */
    FORM_CLEARED,
    FORM_REAL_SUM,
    FORM_STACK, /* an address, at the constant's distance from the first stack pointer */
};

struct value {
    uint64_t sources;
    enum form form;
    int64_t constant;
};

struct slot {
    int64_t offset;
    struct value value;
    uint64_t first_source; /* what it held when it was first read; or 0 if it was written first */
};

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct flow {
    struct value registers[REGISTER_LIMIT];
    struct slot slots[SLOT_LIMIT];
    size_t slot_count;
    uint64_t flags, zero_test; /* the flags' sources, and those that were compared with zero as they are */
    uint64_t decided, equated, zero_tested, escaped, expected, stored_back; /* sources */
    uint64_t exchanged; /* the subject, if an atomic instruction put it in a register */
    uint64_t loaded;    /* sources that were read here, and not from the stack */
    unsigned load_count;
    uint64_t next_pc;
    bool is_at_subject, is_at_store_back, has_place;
    ZydisDecodedOperandMem place; /* the subject's operand, while its registers are unchanged */
};

static bool decode(const struct memtick_instruction *instruction, struct decoded *decoded) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return instruction->code &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, instruction->code, instruction->length,
                                               &decoded->instruction, decoded->operands));
}

static int register_number(ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return (int)(whole - ZYDIS_REGISTER_RAX);
    if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
        return XMM0 + (int)(whole - ZYDIS_REGISTER_ZMM0);
    return NO_REGISTER;
}

static struct value in_register(const struct flow *flow, ZydisRegister name) {
    int number = register_number(name);
    return number == NO_REGISTER ? (struct value){0} : flow->registers[number];
}

static struct value sum_of(struct value one, struct value other, int sign) {
    if (other.form == FORM_CONSTANT && (one.form == FORM_CONSTANT || one.form == FORM_STACK))
        return (struct value){0, one.form, one.constant + sign * other.constant};
    const struct value *addend = one.form == FORM_CONSTANT ? &one : &other;
    bool is_negative = (addend->form == FORM_CONSTANT || addend->form == FORM_SUM) && addend->constant < 0;
    return (struct value){one.sources | other.sources, FORM_SUM, is_negative ? -sign : sign};
}

static struct value constant(int64_t number) {
    return (struct value){0, FORM_CONSTANT, (int32_t)number};
}

static struct value address_of(const struct flow *flow, const ZydisDecodedOperandMem *place) {
    struct value base = in_register(flow, place->base),
                 address = sum_of(base, constant(place->disp.value), 1);
    if (place->base == ZYDIS_REGISTER_RBP && base.form == FORM_COPY && base.sources == 1U << RBP &&
        place->disp.value < 0)
        address = (struct value){0, FORM_STACK, FRAME_ORIGIN + place->disp.value};
    return place->index ? sum_of(address, in_register(flow, place->index), 1) : address;
}

static struct slot *slot_at(struct flow *flow, int64_t offset) {
    for (size_t i = 0; i < flow->slot_count; i++)
        if (flow->slots[i].offset == offset)
            return &flow->slots[i];
    return NULL;
}

static void store_on_stack(struct flow *flow, int64_t offset, struct value value) {
    struct slot *slot = slot_at(flow, offset);
    if (!slot && flow->slot_count < SLOT_LIMIT)
        *(slot = &flow->slots[flow->slot_count++]) = (struct slot){offset};
    if (slot)
        slot->value = value;
    else
        flow->escaped |= value.sources;
}

static struct value load(struct flow *flow, struct value address) {
    flow->escaped |= address.sources;
    const struct slot *slot = address.form == FORM_STACK ? slot_at(flow, address.constant) : NULL;
    if (slot)
        return slot->value;
    unsigned bit = GENERAL_COUNT + flow->load_count++ % (63 - GENERAL_COUNT);
    struct value value = {UINT64_C(1) << bit, FORM_COPY};
    flow->loaded |= address.form == FORM_STACK ? 0 : value.sources;
    if (address.form == FORM_STACK && flow->slot_count < SLOT_LIMIT / 2)
        flow->slots[flow->slot_count++] = (struct slot){address.constant, value, value.sources};
    return value;
}

static int64_t displacement(const struct flow *flow, const ZydisDecodedOperandMem *place) {
    return place->disp.value + (place->base == ZYDIS_REGISTER_RIP ? (int64_t)flow->next_pc : 0);
}

static struct value read_operand(struct flow *flow, const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return in_register(flow, operand->reg.value);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return constant(operand->imm.value.s);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return address_of(flow, &operand->mem);
    if (!flow->is_at_subject)
        return load(flow, address_of(flow, &operand->mem));
    flow->place = operand->mem;
    flow->place.disp.value = displacement(flow, &operand->mem);
    flow->has_place = true;
    return (struct value){SUBJECT, FORM_COPY};
}

static bool is_subjects_place(const struct flow *flow, const ZydisDecodedOperandMem *place) {
    const ZydisDecodedOperandMem *own = &flow->place;
    return flow->has_place && place->base == own->base && place->index == own->index &&
           place->scale == own->scale && displacement(flow, place) == own->disp.value;
}

static void write_operand(struct flow *flow, const ZydisDecodedOperand *operand, struct value value) {
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        int number = register_number(operand->reg.value);
        if (number == NO_REGISTER) { /* a mask register or the like */
            flow->escaped |= operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT ? value.sources : 0;
            return;
        }
        flow->registers[number] = value;
        flow->has_place &=
            number != register_number(flow->place.base) && number != register_number(flow->place.index);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        struct value address = address_of(flow, &operand->mem);
        flow->escaped |= address.sources;
        if (flow->is_at_store_back || is_subjects_place(flow, &operand->mem))
            flow->stored_back |= value.sources;
        else if (address.form == FORM_STACK)
            store_on_stack(flow, address.constant, value);
        else
            flow->escaped |= value.sources;
    }
}

static void set_flags(struct flow *flow, uint64_t sources, uint64_t zero_test) {
    flow->flags = sources;
    flow->zero_test = zero_test;
}

static bool has_equal_registers(const struct decoded *decoded) {
    size_t count = decoded->instruction.operand_count_visible;
    const ZydisDecodedOperand *last = &decoded->operands[count ? count - 1 : 0];
    return count >= 2 && last[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER && last[0].reg.value == last[-1].reg.value;
}

static bool clears_register(const struct decoded *decoded) {
    return has_equal_registers(decoded) &&
           strstr(ZydisMnemonicGetString(decoded->instruction.mnemonic), "xor");
}

/* Returns the sources of the flags that the instruction tests. */
static uint64_t test_flags(struct flow *flow, const struct decoded *decoded) {
    ZydisAccessedFlagsMask tested =
        decoded->instruction.cpu_flags ? decoded->instruction.cpu_flags->tested : 0;
    if (tested & ZYDIS_CPUFLAG_ZF)
        flow->zero_tested |= flow->zero_test;
    if (tested == ZYDIS_CPUFLAG_ZF)
        flow->equated |= flow->flags;
    return tested & ~(ZydisAccessedFlagsMask)ZYDIS_CPUFLAG_DF ? flow->flags : 0;
}

/* All that it writes comes from all that it reads. */
static void follow_any(struct flow *flow, const struct decoded *decoded) {
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    struct value result = {test_flags(flow, decoded)};
    for (const ZydisDecodedOperand *each = decoded->operands;
         each < decoded->operands + instruction->operand_count; each++)
        if (each->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE))
            result.sources |= read_operand(flow, each).sources;
    if (clears_register(decoded))
        result = constant(0);
    for (const ZydisDecodedOperand *each = decoded->operands;
         each < decoded->operands + instruction->operand_count; each++)
        if (each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(flow, each, result);
    if (instruction->cpu_flags && instruction->cpu_flags->modified)
        set_flags(flow, result.sources, 0);
}

/* A sum with some flags changed is still a sum. */
static void follow_masking(struct flow *flow, const struct decoded *decoded, enum form form) {
    const ZydisDecodedOperand *operands = decoded->operands;
    struct value one = read_operand(flow, &operands[0]), other = read_operand(flow, &operands[1]);
    struct value result = {one.sources | other.sources};
    const struct value *varying = one.form == FORM_CONSTANT ? &other : &one;
    if (other.form == FORM_CONSTANT && other.constant == (form == FORM_SET ? -1 : 0))
        result = other;
    else if (varying->form == FORM_SUM)
        result = (struct value){result.sources, FORM_SUM, varying->constant};
    else if (varying->form == FORM_COPY && (one.form == FORM_CONSTANT || other.form == FORM_CONSTANT))
        result.form = form;
    write_operand(flow, &operands[0], result);
    set_flags(flow, result.sources, 0);
}

static void follow_choice(struct flow *flow, const struct decoded *decoded) {
    struct value one = read_operand(flow, &decoded->operands[0]),
                 other = read_operand(flow, &decoded->operands[1]);
    struct value result = {one.sources | other.sources | test_flags(flow, decoded)};
    if (one.form == FORM_SUM && other.form == FORM_SUM && one.constant == other.constant)
        result = (struct value){result.sources, FORM_SUM, one.constant};
    write_operand(flow, &decoded->operands[0], result);
}

static void follow_comparison(struct flow *flow, const struct decoded *decoded) {
    struct value one = read_operand(flow, &decoded->operands[0]),
                 other = read_operand(flow, &decoded->operands[1]);
    bool is_with_zero = decoded->instruction.mnemonic == ZYDIS_MNEMONIC_TEST
                            ? has_equal_registers(decoded)
                            : other.form == FORM_CONSTANT && !other.constant;
    set_flags(flow, one.sources | other.sources, is_with_zero && one.form == FORM_COPY ? one.sources : 0);
}

static enum atomic_operation addition_of(struct value sum) {
    return sum.constant < 0 ? ATOMIC_SUBTRACT : ATOMIC_ADD;
}

/* The last two of its visible operands are added, or its only one and 1. */
static enum atomic_operation follow_sum(struct flow *flow, const struct decoded *decoded, int sign) {
    const ZydisDecodedOperand *operands = decoded->operands;
    size_t count = decoded->instruction.operand_count_visible;
    struct value old = read_operand(flow, &operands[count < 2 ? 0 : count - 2]);
    struct value sum = sum_of(old, count < 2 ? constant(1) : read_operand(flow, &operands[count - 1]), sign);
    if (register_number(operands[0].reg.value) >= XMM0 && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
        sum.form = FORM_REAL_SUM;
    write_operand(flow, &operands[0], sum);
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_XADD)
        write_operand(flow, &operands[1], old);
    if (decoded->instruction.cpu_flags && decoded->instruction.cpu_flags->modified)
        set_flags(flow, sum.sources, 0);
    return addition_of(sum);
}

static enum atomic_operation follow_exchange(struct flow *flow, const struct decoded *decoded) {
    const ZydisDecodedOperand *place = &decoded->operands[0], *other = &decoded->operands[1];
    struct value old = read_operand(flow, place), new = read_operand(flow, other);
    write_operand(flow, place, new);
    write_operand(flow, other, old);
    return new.form != FORM_CONSTANT ? ATOMIC_EXCHANGE : new.constant ? ATOMIC_SET : ATOMIC_CLEAR;
}

/* Whether it succeeded is no use of the value: a loop only tries again. */
static enum atomic_operation follow_swap(struct flow *flow, const struct decoded *decoded,
                                         uint64_t *watched) {
    struct value expected = flow->registers[RAX], new = read_operand(flow, &decoded->operands[1]);
    struct value old = read_operand(flow, &decoded->operands[0]);
    flow->expected |= expected.sources;
    flow->stored_back |= new.sources &expected.sources;
    flow->escaped |= new.sources & ~expected.sources &SUBJECT;
    if (expected.form == FORM_CONSTANT) {
        flow->registers[RAX] = old;
        set_flags(flow, old.sources, 0);
        return new.form == FORM_CONSTANT && !new.constant ? ATOMIC_CLEAR : ATOMIC_SET;
    }
    set_flags(flow, 0, 0);
    if (!flow->is_at_subject)
        return ATOMIC_OTHER;
    *watched = expected.sources;
    if (new.form == FORM_REAL_SUM)
        return ATOMIC_ADD_REAL;
    /* What came from before the window may have been tested there. */
    flow->decided |= expected.sources & ~flow->loaded;
    if (new.form == FORM_CONSTANT)
        return new.constant && flow->zero_tested &expected.sources ? ATOMIC_SET : ATOMIC_OTHER;
    if (expected.form != FORM_COPY || !(new.sources &expected.sources))
        return ATOMIC_OTHER;
    return new.form == FORM_SUM       ? addition_of(new)
           : new.form == FORM_SET     ? ATOMIC_SET
           : new.form == FORM_CLEARED ? ATOMIC_CLEAR
                                      : ATOMIC_OTHER;
}

static void move_stack(struct flow *flow, int bytes) {
    flow->registers[RSP] = sum_of(flow->registers[RSP], constant(bytes), 1);
}

static void push(struct flow *flow, struct value value) {
    move_stack(flow, -8);
    if (flow->registers[RSP].form == FORM_STACK)
        store_on_stack(flow, flow->registers[RSP].constant, value);
    else
        flow->escaped |= value.sources;
}

static struct value pop(struct flow *flow) {
    struct value value = load(flow, flow->registers[RSP]);
    struct slot *slot = slot_at(flow, flow->registers[RSP].constant);
    if (slot)
        *slot = flow->slots[--flow->slot_count];
    move_stack(flow, 8);
    return value;
}

static uint64_t live_sources(const struct flow *flow) {
    uint64_t sources = 0;
    for (size_t i = 0; i < REGISTER_LIMIT; i++)
        sources |= flow->registers[i].sources;
    for (size_t i = 0; i < flow->slot_count; i++)
        sources |= flow->slots[i].value.sources;
    return sources;
}

/* Other code may come next another time, as in an interpreter. But an update's result is often just left in a
 * register. */
static void pass_on(struct flow *flow, uint64_t sources) {
    flow->escaped |= sources & (~flow->stored_back | flow->exchanged);
}

/* False if the instruction is of another kind. */
static bool follow_control(struct flow *flow, const struct decoded *decoded) {
    const ZydisDecodedOperand *first = decoded->operands;
    switch (decoded->instruction.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        flow->decided |= test_flags(flow, decoded);
        return true;
    case ZYDIS_CATEGORY_CALL:
        move_stack(flow, -8);
        /* fall through */
    case ZYDIS_CATEGORY_UNCOND_BR:
        flow->escaped |= read_operand(flow, first).sources;
        pass_on(flow, first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? 0 : live_sources(flow));
        return true;
    case ZYDIS_CATEGORY_RET:
        move_stack(flow, 8);
        pass_on(flow,
                flow->registers[RAX].sources | flow->registers[RDX].sources | flow->registers[XMM0].sources);
        return true;
    case ZYDIS_CATEGORY_PUSH:
        push(flow, read_operand(flow, first));
        return true;
    case ZYDIS_CATEGORY_POP:
        write_operand(flow, first, pop(flow));
        return true;
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
        return true;
    default:
        return false;
    }
}

static bool is_move(const struct decoded *decoded) {
    const char *name = ZydisMnemonicGetString(decoded->instruction.mnemonic);
    return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_LEA ||
           (decoded->instruction.operand_count_visible == 2 && !strncmp(name + (name[0] == 'v'), "mov", 3));
}

static enum atomic_operation follow(struct flow *flow, const struct decoded *decoded, uint64_t *watched) {
    const ZydisDecodedOperand *operands = decoded->operands;
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_XADD:
    case ZYDIS_MNEMONIC_ADDSS:
    case ZYDIS_MNEMONIC_ADDSD:
    case ZYDIS_MNEMONIC_VADDSS:
    case ZYDIS_MNEMONIC_VADDSD:
        return follow_sum(flow, decoded, 1);
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
        return follow_sum(flow, decoded, -1);
    case ZYDIS_MNEMONIC_NEG:
        write_operand(flow, operands, sum_of(constant(0), read_operand(flow, operands), -1));
        set_flags(flow, read_operand(flow, operands).sources, 0);
        return ATOMIC_OTHER;
    case ZYDIS_MNEMONIC_XCHG:
        return follow_exchange(flow, decoded);
    case ZYDIS_MNEMONIC_CMPXCHG:
        return follow_swap(flow, decoded, watched);
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        follow_comparison(flow, decoded);
        return ATOMIC_OTHER;
    case ZYDIS_MNEMONIC_BTS:
        follow_any(flow, decoded);
        return ATOMIC_SET;
    case ZYDIS_MNEMONIC_BTR:
        follow_any(flow, decoded);
        return ATOMIC_CLEAR;
    case ZYDIS_MNEMONIC_AND:
        follow_masking(flow, decoded, FORM_CLEARED);
        return ATOMIC_CLEAR;
    case ZYDIS_MNEMONIC_OR:
        follow_masking(flow, decoded, FORM_SET);
        return ATOMIC_OTHER;
    case ZYDIS_MNEMONIC_LEAVE:
        flow->registers[RSP] = flow->registers[RBP].form == FORM_STACK
                                   ? flow->registers[RBP]
                                   : (struct value){0, FORM_STACK, FRAME_ORIGIN};
        flow->registers[RBP] = pop(flow);
        return ATOMIC_OTHER;
    default:
        if (is_move(decoded))
            write_operand(flow, &operands[0], read_operand(flow, &operands[1]));
        else if (decoded->instruction.meta.category == ZYDIS_CATEGORY_CMOV)
            follow_choice(flow, decoded);
        else if (!follow_control(flow, decoded))
            follow_any(flow, decoded);
        return ATOMIC_OTHER;
    }
}

static void start_flow(struct flow *flow) {
    *flow = (struct flow){0};
    for (unsigned i = 0; i < GENERAL_COUNT; i++)
        flow->registers[i] = (struct value){UINT64_C(1) << i, FORM_COPY};
    flow->registers[RSP] = (struct value){0, FORM_STACK};
}

struct value_use x86_follow_value(const struct instruction_window *window) {
    struct flow flow;
    struct value_use use = {0};
    uint64_t watched = SUBJECT;
    bool has_branched = false;
    start_flow(&flow);
    for (size_t i = 0; i < window->count; i++) {
        struct decoded decoded;
        if (!decode(window->instructions[i], &decoded))
            return (struct value_use){.decides = true, .escapes = true};
        flow.next_pc = window->instructions[i]->address + window->instructions[i]->length;
        flow.is_at_subject = i == window->subject;
        flow.is_at_store_back = i >= window->subject && window->instructions[i] == window->store_back;
        bool is_locked = decoded.instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK;
        use.precedes_update |= i > window->subject && is_locked;
        use.precedes_swap |= i > window->subject && i <= window->subject + SOON && is_locked &&
                             decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CMPXCHG &&
                             is_subjects_place(&flow, &decoded.operands[0].mem);
        flow.exchanged |=
            flow.is_at_subject && (is_locked || decoded.instruction.mnemonic == ZYDIS_MNEMONIC_XCHG) ? SUBJECT
                                                                                                     : 0;
        enum atomic_operation operation = follow(&flow, &decoded, &watched);
        use.operation = flow.is_at_subject ? operation : use.operation;
        use.is_always_stored_back |= !has_branched && flow.stored_back & watched;
        has_branched |=
            i >= window->subject && decoded.instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    }
    use.decides = flow.decided & watched;
    use.tests_equality = flow.equated & watched;
    use.tests_zero = flow.zero_tested & watched;
    use.feeds_swap = flow.expected & watched;
    use.is_stored_back = flow.stored_back & watched;
    use.survives = (live_sources(&flow) | flow.flags) & watched;
    use.escapes = flow.escaped & watched;
    return use;
}

bool x86_loop_has_state(const struct instruction_window *round) {
    struct flow flow;
    uint64_t unused;
    start_flow(&flow);
    for (unsigned i = 0; i < VECTOR_COUNT; i++)
        flow.registers[XMM0 + i] = (struct value){SUBJECT, FORM_COPY};
    for (size_t i = 0; i < round->count; i++) {
        struct decoded decoded;
        if (!decode(round->instructions[i], &decoded) || decoded.instruction.mnemonic == ZYDIS_MNEMONIC_RDTSC)
            return true;
        follow(&flow, &decoded, &unused);
    }
    /* A register has state if it changed, and comes from one that did. */
    uint64_t changed = 0;
    for (unsigned i = 0; i < REGISTER_LIMIT; i++) {
        uint64_t own = i < GENERAL_COUNT ? UINT64_C(1) << i : SUBJECT;
        if (i != RSP && (flow.registers[i].form != FORM_COPY || flow.registers[i].sources != own))
            changed |= own;
    }
    for (unsigned i = 0; i < REGISTER_LIMIT; i++)
        if (flow.registers[i].sources & changed && flow.registers[i].form != FORM_COPY)
            return true;
    for (const struct slot *slot = flow.slots; slot < flow.slots + flow.slot_count; slot++)
        if (slot->value.sources & slot->first_source && slot->value.form != FORM_COPY)
            return true;
    return false;
}

bool x86_is_pause(const struct memtick_instruction *instruction) {
    return instruction->code && instruction->length == 2 && !memcmp(instruction->code, "\xf3\x90", 2);
}

bool x86_is_linkage(const struct memtick_instruction *instruction, const struct memtick_site *site) {
    enum { REX_B = 0x41, BND = 0xf2, FIRST_PUSH = 0x50, LAST_POP = 0x5f };
    if (!instruction->code || !instruction->length)
        return false;
    size_t start = instruction->length > 1 && (instruction->code[0] == REX_B || instruction->code[0] == BND);
    const uint8_t *code = instruction->code + start;
    if (instruction->branch == MEMTICK_BRANCH_INDIRECT_CALL)
        return site->flags & MEMTICK_SITE_WRITES;
    if (instruction->branch == MEMTICK_BRANCH_INDIRECT_JUMP)
        return instruction->length - start == 6 && !memcmp(code, "\xff\x25", 2);
    return instruction->branch == MEMTICK_BRANCH_CALL || instruction->branch == MEMTICK_BRANCH_RETURN ||
           (*code >= FIRST_PUSH && *code <= LAST_POP);
}
