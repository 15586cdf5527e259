/* Reads and writes the shadows of an instruction's operands, and reports what must not be undefined. */
#include "engine/runtime/check/propagation.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"

/* ld.so is let off: it has vector routines of its own, with no symbols by which to replace them. */
void report_use(struct thread *thread, enum check_message_kind kind, struct origin origin) {
    if (thread->pc < process.interpreter.start || thread->pc >= process.interpreter.end)
        report_mistake(thread,
                       (struct mistake){kind, .size = kind == CHECK_UNDEFINED_ADDRESS ? sizeof(void *) : 0,
                                        .origin = origin});
}

/* A register counts as defined from there on, so that one mistake gives one report. */
void check_address_registers(struct thread *thread, const struct shadow_rule *rule) {
    uint64_t undefined = thread->undefined & rule->address_registers & low_bytes(REGISTERS / 8);
    if (undefined)
        report_use(thread, CHECK_UNDEFINED_ADDRESS,
                   register_origin(thread, (unsigned)__builtin_ctzll(undefined)));
    thread->undefined &= ~undefined;
}

/* ---- Operands ---- */

/* One active element of an access, or the whole of a plain one. */
struct piece {
    uint64_t address;
    unsigned offset, size; /* in the operand */
    unsigned lane, earlier;
};

static bool next_element(const struct site_access *access, struct piece *piece) {
    const struct operation *step = access->step;
    const struct vector_access *vector = &step->vector;
    while (piece->lane < vector->elements && !is_active(vector, access->mask, step->size, piece->lane))
        piece->lane++;
    if (piece->lane == vector->elements)
        return false;
    uint64_t offset = element_offset(vector, access->indices, step->size, piece->lane, piece->earlier++);
    piece->address = access->address + offset;
    piece->offset = index_size(vector) ? piece->lane * step->size : (unsigned)offset;
    piece->size = step->size;
    piece->lane++;
    return true;
}

static inline bool next_piece(const struct site_access *access, struct piece *piece) {
    if (!access->step || access->step->code == OP_VECTOR)
        return access->step && next_element(access, piece);
    piece->address = access->address;
    piece->size = (unsigned)lesser(access->step->size, WIDEST_OPERAND);
    return !piece->lane++;
}

static void broadcast(struct rule_operand operand, union bits *bits) {
    for (unsigned i = operand.size; (operand.flags & IS_BROADCAST) && i < sizeof *bits; i++)
        bits->bytes[i] = bits->bytes[i - operand.size];
}

static void note_undefined(struct propagation *step, struct origin origin) {
    if (!step->has_undefined_input)
        step->origin = origin;
    step->has_undefined_input = true;
}

/* What a load that is let off reads past a block's end is undefined, but the replacements go over it again.
 */
static void load_input(struct propagation *step, struct rule_operand operand, union bits *bits) {
    const struct site_access *access = &step->accesses->reads[operand.reg % COUNT_OF(step->accesses->reads)];
    uint64_t pc = step->thread->pc;
    bool doubts_forbidden = pc < checker.replacement_code.start || pc >= checker.replacement_code.end;
    clear_bits(bits);
    if (operand.kind == OPERAND_REGISTER && load_register(step->thread, operand, bits))
        note_undefined(step, register_origin(step->thread, operand.reg));
    if (operand.kind != OPERAND_MEMORY || access->is_invalid)
        return;
    struct origin origin = {0};
    for (struct piece piece = {0}; next_piece(access, &piece);)
        if (load_bits(step->thread, piece.address, piece.size, doubts_forbidden, bits->bytes + piece.offset,
                      &origin))
            note_undefined(step, origin);
    broadcast(operand, bits);
}

uint64_t integer_value(const struct propagation *step, unsigned input) {
    struct rule_operand operand = step->rule->inputs[input];
    if (operand.kind == OPERAND_CONSTANT)
        return (uint64_t)step->rule->constant;
    if (operand.kind == OPERAND_REGISTER && operand.reg < FIRST_VECTOR_REGISTER)
        return operand.reg < REGISTERS
                   ? step->thread->registers[operand.reg] >> 8 * operand.offset & low_bytes(operand.size)
                   : 0;
    union bits value;
    input_value(step, input, &value);
    return *value.words & low_bytes(operand.size);
}

void input_value(const struct propagation *step, unsigned input, union bits *value) {
    struct rule_operand operand = step->rule->inputs[input];
    clear_bits(value);
    if (operand.kind == OPERAND_MEMORY) {
        for (struct piece piece = {0}; next_piece(&step->accesses->reads[operand.reg], &piece);)
            if (piece.size > 8 || piece.offset ||
                step->accesses->reads[operand.reg].step->code == OP_VECTOR ||
                !read_word(piece.address, value->words))
                read_program(value->bytes + piece.offset, piece.address, piece.size);
        broadcast(operand, value);
    } else if (operand.kind == OPERAND_REGISTER && operand.reg >= FIRST_VECTOR_REGISTER) {
        read_register_value(operand.reg, operand.size, value);
    } else {
        *value->words = integer_value(step, input);
    }
}

void set_output(const struct propagation *step, unsigned output, const union bits *bits) {
    struct rule_operand operand = step->rule->outputs[output];
    if (output >= step->rule->output_count)
        return;
    if (operand.kind == OPERAND_REGISTER)
        return store_register(step->thread, operand, bits, step->origin);
    for (struct piece piece = {0}; next_piece(&step->accesses->write, &piece);)
        store_bits(piece.address, piece.size, bits->bytes + piece.offset, step->origin);
}

void set_integer_output(const struct propagation *step, unsigned output, uint64_t bits) {
    union bits wide;
    clear_bits(&wide);
    *wide.words = bits;
    set_output(step, output, &wide);
}

/* ---- Flags ---- */

unsigned flags_of_result(uint64_t value, uint64_t undefined, unsigned size) {
    undefined &= low_bytes(size);
    bool is_nonzero = value & ~undefined & low_bytes(size);
    return (undefined && !is_nonzero ? FLAG_ZERO : 0U) | (undefined >> (8 * size - 1) ? FLAG_SIGN : 0U) |
           ((uint8_t)undefined ? FLAG_PARITY : 0U);
}

void set_flags(const struct propagation *step, unsigned undefined, unsigned defined) {
    unsigned written = step->rule->flags_written;
    if (!written || !(undefined || step->has_undefined_input ||
                      (step->thread->undefined & undefined_bit(REGISTER_FLAGS))))
        return;
    union bits flags;
    unsigned unspecified = step->rule->flags_unspecified;
    undefined =
        (undefined & written) | (step->has_undefined_input ? unspecified : 0) |
        ((unsigned)register_bits(step->thread, REGISTER_FLAGS) & ALL_FLAGS & (~written | unspecified));
    undefined |= (undefined & (FLAG_SIGN | FLAG_OVERFLOW) ? FLAG_LESS | FLAG_NOT_GREATER : 0U) |
                 (undefined & FLAG_ZERO ? FLAG_NOT_ABOVE | FLAG_NOT_GREATER : 0U) |
                 (undefined & FLAG_CARRY ? FLAG_NOT_ABOVE : 0U);
    *flags.words = undefined & ~defined;
    store_register(step->thread, (struct rule_operand){OPERAND_REGISTER, REGISTER_FLAGS, .size = 8}, &flags,
                   step->origin);
}

static bool is_condition_undefined(struct thread *thread, unsigned read) {
    unsigned condition = read == (FLAG_SIGN | FLAG_OVERFLOW)               ? FLAG_LESS
                         : read == (FLAG_CARRY | FLAG_ZERO)                ? FLAG_NOT_ABOVE
                         : read == (FLAG_SIGN | FLAG_OVERFLOW | FLAG_ZERO) ? FLAG_NOT_GREATER
                                                                           : read;
    return register_bits(thread, REGISTER_FLAGS) & condition;
}

/* ---- Branches ---- */

static void check_transfer(struct propagation *step) {
    const struct shadow_rule *rule = step->rule;
    uint64_t undefined = *step->inputs->words;
    if (rule->kind == RULE_BRANCH && undefined &&
        ((integer_value(step, 0) ^ (uint64_t)rule->constant) & ~undefined))
        undefined = 0;
    if (undefined || step->has_undefined_condition) {
        report_use(step->thread, rule->kind == RULE_BRANCH ? CHECK_UNDEFINED_BRANCH : CHECK_UNDEFINED_ADDRESS,
                   step->origin);
        step->thread->undefined &= ~undefined_bit(REGISTER_FLAGS);
    }
    if (undefined && rule->inputs->kind == OPERAND_REGISTER)
        step->thread->undefined &= ~undefined_bit(rule->inputs->reg);
    set_integer_output(step, 0, 0);
}

/* The elements of a gather or scatter that are left out may have any index. */
static void check_indices(struct propagation *step, const struct site_access *access) {
    if (!access->step || access->step->code != OP_VECTOR || !index_size(&access->step->vector))
        return;
    const struct vector_access *vector = &access->step->vector;
    struct rule_operand indices = {OPERAND_REGISTER, vector->index_register, .size = WIDEST_OPERAND};
    union bits bits;
    bool is_undefined = false;
    if (!load_register(step->thread, indices, &bits))
        return;
    for (unsigned i = 0; i < vector->elements * index_size(vector); i++)
        is_undefined |=
            bits.bytes[i] && is_active(vector, access->mask, access->step->size, i / index_size(vector));
    if (is_undefined)
        report_use(step->thread, CHECK_UNDEFINED_ADDRESS, register_origin(step->thread, indices.reg));
}

/* ---- Ranges ---- */

static void check_compared(struct thread *thread, uint64_t address, uint64_t size) {
    uint64_t defined = defined_bytes(address, size);
    if (defined < size)
        report_use(thread, CHECK_UNDEFINED_BRANCH, origin_at(thread, address + defined));
}

/* A wild count ends at the first byte that is not the program's. */
static uint64_t reached_bytes(uint64_t address, uint64_t size) {
    enum { SURELY_TOO_LONG = 1 << 20 };
    return size < SURELY_TOO_LONG ? size : allowed_bytes(address, mapped_bytes(address, size));
}

static void apply_string_rule(struct propagation *step) {
    struct thread *thread = step->thread;
    const struct operation *operation = step->site->steps;
    struct string_operands string = read_string_operands(thread, operation);
    uint64_t element = operation->size, size = lesser(string.count, USER_SPACE_END / element) * element;
    uint64_t back = string.descends ? size - element : 0, source = string.source - back,
             target = string.target - back;
    bool has_source = operation->flags & STRING_READS_SOURCE;
    const union bits *value = &step->inputs[1];
    if (*step->inputs->words || (*value->words && !has_source && (operation->flags & STRING_READS_TARGET)))
        report_use(thread, CHECK_UNDEFINED_BRANCH, step->origin);
    thread->undefined &= ~undefined_bit(step->rule->inputs->reg);
    if (!size)
        return;
    if (operation->flags & STRING_READS_TARGET) {
        check_compared(thread, target, size);
        check_compared(thread, source, has_source ? size : 0);
        set_flags(step, 0, 0);
    } else if (!(operation->flags & STRING_WRITES_TARGET)) {
        uint8_t bits[8] = {0};
        load_bits(thread, source + size - element - back, (unsigned)element, false, bits, &step->origin);
        set_integer_output(step, 0, *(const uint64_t *)bits);
    } else if (has_source) {
        copy_definedness(thread, target, source, reached_bytes(target, reached_bytes(source, size)),
                         string.descends);
    } else if (!*value->words) {
        define_bytes(target, reached_bytes(target, size));
    } else {
        for (uint64_t done = 0, end = reached_bytes(target, size); done < end; done += element)
            store_bits(target + done, (unsigned)element, value->bytes, step->origin);
    }
}

/* Only the part of each vector that carries arguments keeps its shadow, as the dynamic linker needs. */
static void apply_state_rule(struct propagation *step) {
    struct thread *thread = step->thread;
    bool saves = step->rule->kind == RULE_SAVE_STATE;
    const struct site_access *access = saves ? &step->accesses->write : step->accesses->reads;
    if (saves)
        define_bytes(access->address, access->step->size);
    else
        thread->undefined &= low_bytes(REGISTERS / 8) | undefined_bit(REGISTER_FLAGS);
    for (unsigned i = 0; i < SAVED_VECTORS; i++) {
        struct rule_operand vector = {OPERAND_REGISTER, (uint8_t)(FIRST_VECTOR_REGISTER + i), .size = 16};
        uint64_t place = access->address + SAVED_VECTORS_OFFSET + (uint64_t)i * vector.size;
        struct origin origin = {0};
        union bits bits;
        if (saves && load_register(thread, vector, &bits))
            store_bits(place, vector.size, bits.bytes, register_origin(thread, vector.reg));
        else if (!saves && load_bits(thread, place, vector.size, false, bits.bytes, &origin))
            store_register(thread, vector, &bits, origin);
    }
}

/* ---- One instruction ---- */

static void pop_reals(struct propagation *step) {
    union bits none;
    *none.words = 0;
    for (unsigned i = 0; i < step->rule->pops; i++)
        store_register(step->thread,
                       (struct rule_operand){OPERAND_REGISTER, (uint8_t)(FIRST_REAL_REGISTER + i), .size = 8,
                                             .flags = IS_ON_STACK},
                       &none, (struct origin){0});
}

void propagate(struct thread *thread, const struct shadow_site *site, const struct site_accesses *accesses) {
    const struct shadow_rule *rule = &site->rule;
    struct propagation step; /* an initialiser would clear all its inputs */
    step.thread = thread, step.site = site, step.rule = rule, step.accesses = accesses;
    step.has_undefined_input = false, step.origin = (struct origin){0};
    if (rule->kind == RULE_DEFINE_REGISTERS) {
        define_registers(thread, (uint64_t)rule->constant);
        return define_bytes(accesses->write.address, accesses->write.step ? accesses->write.step->size : 0);
    }
    if (rule->kind == RULE_SAVE_STATE || rule->kind == RULE_RESTORE_STATE)
        return apply_state_rule(&step);
    if ((step.has_undefined_condition = rule->flags_read && is_condition_undefined(thread, rule->flags_read)))
        note_undefined(&step, register_origin(thread, REGISTER_FLAGS));
    if (!rule->input_count)
        clear_bits(step.inputs);
    for (unsigned i = 0; i < (rule->kind == RULE_STRING ? 2U : rule->input_count); i++)
        load_input(&step, rule->inputs[i], &step.inputs[i]);
    if (rule->mask.size)
        check_indices(&step, accesses->reads->step ? accesses->reads : &accesses->write);
    if (rule->kind == RULE_MOVE && !rule->mask.size) /* by far the commonest */
        set_output(&step, 0, step.inputs);
    else if (rule->kind == RULE_STRING)
        apply_string_rule(&step);
    else if (rule->kind == RULE_BRANCH || rule->kind == RULE_JUMP)
        check_transfer(&step);
    else if (rule->kind < RULE_BRANCH)
        apply_integer_rule(&step);
    else
        apply_vector_rule(&step);
    pop_reals(&step);
}
