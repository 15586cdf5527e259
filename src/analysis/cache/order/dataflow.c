#include "analysis/cache/order/dataflow.h"

enum { REGISTER_LIMIT = FIRST_MASK_REGISTER, SLOT_LIMIT = 32, WORD = 8 };
enum { SOON = 24 }; /* instructions */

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

struct flow {
    const struct architecture *architecture;
    struct value registers[REGISTER_LIMIT];
    struct slot slots[SLOT_LIMIT];
    size_t slot_count;
    uint64_t flags, zero_test; /* the flags' sources, and those that were compared with zero as they are */
    uint64_t decided, equated, zero_tested, escaped, expected, stored_back; /* sources */
    uint64_t exchanged; /* the subject, if an atomic instruction put it in a register */
    uint64_t loaded;    /* sources that were read here, and not from the stack */
    unsigned load_count;
    bool is_at_subject, is_at_store_back, has_place;
    struct sum place; /* the subject's operand, while its registers are unchanged */
};

static bool decode(const struct flow *flow, const struct memtick_instruction *recorded,
                   struct instruction *instruction) {
    if (recorded->code)
        flow->architecture->decode(recorded->code, recorded->length, recorded->address, instruction);
    return recorded->code && instruction->length;
}

static bool is_followed(unsigned reg) {
    return is_general(reg) || is_vector(reg);
}

static struct value in_register(const struct flow *flow, unsigned reg) {
    return is_followed(reg) ? flow->registers[reg] : (struct value){0};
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

static struct value address_of(const struct flow *flow, const struct sum *place) {
    struct value base = in_register(flow, place->a), address = sum_of(base, constant(place->constant), 1);
    if (place->a == flow->architecture->frame_pointer && base.form == FORM_COPY &&
        base.sources == only(place->a) && place->constant < 0)
        address = (struct value){0, FORM_STACK, FRAME_ORIGIN + place->constant};
    return place->b != REGISTER_ZERO ? sum_of(address, in_register(flow, place->b), 1) : address;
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
    unsigned taken = flow->architecture->general_registers, bit = taken + flow->load_count++ % (63 - taken);
    struct value value = {UINT64_C(1) << bit, FORM_COPY};
    flow->loaded |= address.form == FORM_STACK ? 0 : value.sources;
    if (address.form == FORM_STACK && flow->slot_count < SLOT_LIMIT / 2)
        flow->slots[flow->slot_count++] = (struct slot){address.constant, value, value.sources};
    return value;
}

static struct value read_operand(struct flow *flow, const struct operand *operand) {
    if (operand->kind == OPERAND_REGISTER)
        return in_register(flow, operand->value.a);
    if (operand->kind == OPERAND_CONSTANT)
        return constant(operand->value.constant);
    if (operand->kind == OPERAND_ADDRESS)
        return address_of(flow, &operand->value);
    if (!flow->is_at_subject)
        return load(flow, address_of(flow, &operand->value));
    flow->place = operand->value;
    flow->has_place = true;
    return (struct value){SUBJECT, FORM_COPY};
}

static bool is_subjects_place(const struct flow *flow, const struct sum *place) {
    const struct sum *own = &flow->place;
    return flow->has_place && place->a == own->a && place->b == own->b && place->shift == own->shift &&
           place->constant == own->constant;
}

static void write_operand(struct flow *flow, const struct operand *operand, struct value value) {
    unsigned reg = operand->value.a;
    if (operand->kind == OPERAND_MEMORY) {
        struct value address = address_of(flow, &operand->value);
        flow->escaped |= address.sources;
        if (flow->is_at_store_back || is_subjects_place(flow, &operand->value))
            flow->stored_back |= value.sources;
        else if (address.form == FORM_STACK)
            store_on_stack(flow, address.constant, value);
        else
            flow->escaped |= value.sources;
    } else if (is_followed(reg)) {
        flow->registers[reg] = value;
        flow->has_place &= reg != flow->place.a && reg != flow->place.b;
    } else if (!(operand->use & USE_IMPLICIT)) { /* a mask register or the like */
        flow->escaped |= value.sources;
    }
}

static void set_flags(struct flow *flow, uint64_t sources, uint64_t zero_test) {
    flow->flags = sources;
    flow->zero_test = zero_test;
}

/* Returns the sources of the flags that the instruction tests. */
static uint64_t test_flags(struct flow *flow, const struct instruction *instruction) {
    if (instruction->flags_read & FLAG_ZERO)
        flow->zero_tested |= flow->zero_test;
    if (instruction->flags_read == FLAG_ZERO)
        flow->equated |= flow->flags;
    return instruction->flags_read ? flow->flags : 0;
}

static void write_result(struct flow *flow, const struct instruction *instruction, struct value result) {
    write_operand(flow, instruction->operands, result);
    if (instruction->flags_written)
        set_flags(flow, result.sources, 0);
}

/* All that it writes comes from all that it reads. */
static void follow_any(struct flow *flow, const struct instruction *instruction) {
    const struct operand *end = instruction->operands + instruction->operand_count;
    struct value result = {test_flags(flow, instruction)};
    for (const struct operand *each = instruction->operands; each < end; each++)
        if (each->use & (USE_READ | USE_MAY_KEEP))
            result.sources |= read_operand(flow, each).sources;
    if (instruction->effect == EFFECT_XOR && has_equal_inputs(instruction))
        result = constant(0);
    for (const struct operand *each = instruction->operands; each < end; each++)
        if (each->use & USE_WRITE)
            write_operand(flow, each, result);
    if (instruction->flags_written)
        set_flags(flow, result.sources, 0);
}

/* A sum with some flags changed is still a sum. */
static void follow_masking(struct flow *flow, const struct instruction *instruction, enum form form) {
    struct value one = read_operand(flow, left_of(instruction)),
                 other = read_operand(flow, right_of(instruction));
    struct value result = {one.sources | other.sources};
    const struct value *varying = one.form == FORM_CONSTANT ? &other : &one;
    if (other.form == FORM_CONSTANT && other.constant == (form == FORM_SET ? -1 : 0))
        result = other;
    else if (varying->form == FORM_SUM)
        result = (struct value){result.sources, FORM_SUM, varying->constant};
    else if (varying->form == FORM_COPY && (one.form == FORM_CONSTANT || other.form == FORM_CONSTANT))
        result.form = form;
    write_result(flow, instruction, result);
}

static void follow_choice(struct flow *flow, const struct instruction *instruction) {
    struct value one = read_operand(flow, left_of(instruction)),
                 other = read_operand(flow, right_of(instruction));
    struct value result = {one.sources | other.sources | test_flags(flow, instruction)};
    if (one.form == FORM_SUM && other.form == FORM_SUM && one.constant == other.constant)
        result = (struct value){result.sources, FORM_SUM, one.constant};
    write_result(flow, instruction, result);
}

static void follow_comparison(struct flow *flow, const struct instruction *instruction) {
    struct value one = read_operand(flow, left_of(instruction)),
                 other = read_operand(flow, right_of(instruction));
    bool is_with_zero = instruction->effect == EFFECT_TEST ? has_equal_inputs(instruction)
                                                           : other.form == FORM_CONSTANT && !other.constant;
    set_flags(flow, one.sources | other.sources, is_with_zero && one.form == FORM_COPY ? one.sources : 0);
}

static enum atomic_operation addition_of(struct value sum) {
    return sum.constant < 0 ? ATOMIC_SUBTRACT : ATOMIC_ADD;
}

static enum atomic_operation follow_sum(struct flow *flow, const struct instruction *instruction, int sign) {
    struct value old = read_operand(flow, left_of(instruction));
    struct value sum = sum_of(old, read_operand(flow, right_of(instruction)), sign);
    if (instruction->effect == EFFECT_REAL_ADD)
        sum.form = FORM_REAL_SUM;
    write_result(flow, instruction, sum);
    if (instruction->effect == EFFECT_FETCH_ADD)
        write_operand(flow, right_of(instruction), old);
    return addition_of(sum);
}

static enum atomic_operation follow_exchange(struct flow *flow, const struct instruction *instruction) {
    const struct operand *place = left_of(instruction), *other = right_of(instruction);
    struct value old = read_operand(flow, place), new = read_operand(flow, other);
    write_operand(flow, place, new);
    write_operand(flow, other, old);
    return new.form != FORM_CONSTANT ? ATOMIC_EXCHANGE : new.constant ? ATOMIC_SET : ATOMIC_CLEAR;
}

/* Whether it succeeded is no use of the value: a loop only tries again. */
static enum atomic_operation follow_swap(struct flow *flow, const struct instruction *instruction,
                                         uint64_t *watched) {
    const struct operand *compared = &instruction->operands[2];
    struct value expected = read_operand(flow, compared), new = read_operand(flow, right_of(instruction));
    struct value old = read_operand(flow, left_of(instruction));
    flow->expected |= expected.sources;
    flow->stored_back |= new.sources &expected.sources;
    flow->escaped |= new.sources & ~expected.sources &SUBJECT;
    if (expected.form == FORM_CONSTANT) {
        flow->registers[compared->value.a] = old;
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

static struct value *stack_top(struct flow *flow) {
    return &flow->registers[flow->architecture->stack_pointer];
}

static void move_stack(struct flow *flow, int bytes) {
    *stack_top(flow) = sum_of(*stack_top(flow), constant(bytes), 1);
}

static void push(struct flow *flow, struct value value) {
    move_stack(flow, -WORD);
    if (stack_top(flow)->form == FORM_STACK)
        store_on_stack(flow, stack_top(flow)->constant, value);
    else
        flow->escaped |= value.sources;
}

static struct value pop(struct flow *flow) {
    struct value value = load(flow, *stack_top(flow));
    struct slot *slot = slot_at(flow, stack_top(flow)->constant);
    if (slot)
        *slot = flow->slots[--flow->slot_count];
    move_stack(flow, WORD);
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

static void follow_branch(struct flow *flow, const struct instruction *instruction) {
    const struct architecture *architecture = flow->architecture;
    if (instruction->written & only(architecture->stack_pointer))
        move_stack(flow, is_call(instruction) ? -WORD : WORD);
    if (instruction->branch == BRANCH_CONDITIONAL) {
        flow->decided |= test_flags(flow, instruction);
    } else if (instruction->branch == BRANCH_RETURN) {
        for (size_t i = 0; i < sizeof architecture->results; i++)
            pass_on(flow, in_register(flow, architecture->results[i]).sources);
    } else if (instruction->operands->kind != OPERAND_CONSTANT) {
        flow->escaped |= read_operand(flow, instruction->operands).sources;
        pass_on(flow, live_sources(flow));
    }
}

static void pop_frame(struct flow *flow) {
    struct value *frame = &flow->registers[flow->architecture->frame_pointer];
    *stack_top(flow) = frame->form == FORM_STACK ? *frame : (struct value){0, FORM_STACK, FRAME_ORIGIN};
    *frame = pop(flow);
}

/* For the effects that are never an atomic update of interest. */
static void follow_plain(struct flow *flow, const struct instruction *instruction) {
    switch (instruction->effect) {
    case EFFECT_MOVE:
    case EFFECT_SIGN_EXTEND:
        return write_result(flow, instruction, read_operand(flow, right_of(instruction)));
    case EFFECT_NEGATE:
        return write_result(flow, instruction,
                            sum_of(constant(0), read_operand(flow, right_of(instruction)), -1));
    case EFFECT_OR:
        return follow_masking(flow, instruction, FORM_SET);
    case EFFECT_SELECT:
        return follow_choice(flow, instruction);
    case EFFECT_COMPARE:
    case EFFECT_TEST:
        return follow_comparison(flow, instruction);
    case EFFECT_PUSH:
        return push(flow, read_operand(flow, instruction->operands));
    case EFFECT_POP:
        return write_operand(flow, instruction->operands, pop(flow));
    case EFFECT_POP_FRAME:
        return pop_frame(flow);
    case EFFECT_BRANCH:
        return follow_branch(flow, instruction);
    default:
        return follow_any(flow, instruction);
    }
}

static enum atomic_operation follow(struct flow *flow, const struct instruction *instruction,
                                    uint64_t *watched) {
    switch (instruction->effect) {
    case EFFECT_ADD:
    case EFFECT_FETCH_ADD:
    case EFFECT_REAL_ADD:
        return follow_sum(flow, instruction, 1);
    case EFFECT_SUBTRACT:
        return follow_sum(flow, instruction, -1);
    case EFFECT_EXCHANGE:
        return follow_exchange(flow, instruction);
    case EFFECT_COMPARE_EXCHANGE:
        return follow_swap(flow, instruction, watched);
    case EFFECT_SET_BIT:
    case EFFECT_CLEAR_BIT:
        follow_any(flow, instruction);
        return instruction->effect == EFFECT_SET_BIT ? ATOMIC_SET : ATOMIC_CLEAR;
    case EFFECT_AND:
        follow_masking(flow, instruction, FORM_CLEARED);
        return ATOMIC_CLEAR;
    default:
        follow_plain(flow, instruction);
        return ATOMIC_OTHER;
    }
}

static void start_flow(struct flow *flow, const struct architecture *architecture) {
    *flow = (struct flow){architecture};
    for (unsigned i = 0; i < architecture->general_registers; i++)
        flow->registers[i] = (struct value){only(i), FORM_COPY};
    *stack_top(flow) = (struct value){0, FORM_STACK};
}

struct value_use follow_value(const struct instruction_window *window) {
    struct flow flow;
    struct value_use use = {0};
    uint64_t watched = SUBJECT;
    bool has_branched = false;
    start_flow(&flow, window->architecture);
    for (size_t i = 0; i < window->count; i++) {
        struct instruction instruction;
        if (!decode(&flow, window->instructions[i], &instruction))
            return (struct value_use){.decides = true, .escapes = true};
        flow.is_at_subject = i == window->subject;
        flow.is_at_store_back = i >= window->subject && window->instructions[i] == window->store_back;
        if (instruction.is_atomic && i > window->subject) {
            use.precedes_update |= instruction.effect != EFFECT_EXCHANGE;
            use.precedes_swap |= i <= window->subject + SOON &&
                                 instruction.effect == EFFECT_COMPARE_EXCHANGE &&
                                 is_subjects_place(&flow, &left_of(&instruction)->value);
        }
        flow.exchanged |= flow.is_at_subject && instruction.is_atomic ? SUBJECT : 0;
        enum atomic_operation operation = follow(&flow, &instruction, &watched);
        use.operation = flow.is_at_subject ? operation : use.operation;
        use.is_always_stored_back |= !has_branched && flow.stored_back & watched;
        has_branched |= i >= window->subject && instruction.effect == EFFECT_BRANCH;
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

bool loop_has_state(const struct instruction_window *round) {
    struct flow flow;
    uint64_t unused;
    start_flow(&flow, round->architecture);
    for (unsigned i = FIRST_VECTOR_REGISTER; i < REGISTER_LIMIT; i++)
        flow.registers[i] = (struct value){SUBJECT, FORM_COPY};
    for (size_t i = 0; i < round->count; i++) {
        struct instruction instruction;
        if (!decode(&flow, round->instructions[i], &instruction) || instruction.effect == EFFECT_READ_CLOCK)
            return true;
        follow(&flow, &instruction, &unused);
    }
    /* A register has state if it changed, and comes from one that did. */
    uint64_t changed = 0;
    for (unsigned i = 0; i < REGISTER_LIMIT; i++) {
        uint64_t own = is_vector(i) ? SUBJECT : i < round->architecture->general_registers ? only(i) : 0;
        if (i != round->architecture->stack_pointer &&
            (flow.registers[i].form != FORM_COPY || flow.registers[i].sources != own))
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
