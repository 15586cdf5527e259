/* Writes a block's record, and the descriptor operations that read it back. */
#include "arch/x86_64/generator.h"

enum { STAMP_SIZE = 8, MASK_BITS_SIZE = 8 };

void save_program_r11(struct generator *generator) {
    if (generator->state.r11_written)
        emit_store(&generator->code, 8, in_context(CONTEXT_R11), R11);
    generator->state.r11_written = false;
}

static void put_r11_away(struct generator *generator) {
    save_program_r11(generator);
    generator->state.r11_live = generator->state.r11_borrowed = false;
}

void use_cursor(struct generator *generator) {
    bool is_parked = generator->state.r11_live || generator->state.r11_borrowed;
    put_r11_away(generator);
    if (is_parked)
        emit_load(&generator->code, 8, CURSOR, in_context(CONTEXT_PARKED_CURSOR));
}

void borrow_r11(struct generator *generator) {
    put_r11_away(generator);
    generator->state.r11_borrowed = true;
}

static void park_cursor(struct generator *generator) {
    /* The runtime parks the cursor before it resumes, which lasts where no code moves it. */
    bool stays_parked = (generator->mode & (MODE_SHADOW | MODE_QUIET)) && keeps_cursor_still(generator->mode);
    if (!stays_parked && !generator->state.is_parked)
        emit_store(&generator->code, 8, in_context(CONTEXT_PARKED_CURSOR), CURSOR);
    generator->state.is_parked = true;
}

void lend_r11(struct generator *generator) {
    park_cursor(generator);
    if (!generator->state.r11_live)
        emit_load(&generator->code, 8, R11, in_context(CONTEXT_R11));
    generator->state.r11_live = true;
    generator->state.r11_borrowed = false;
}

void prepare_r11(struct generator *generator, const struct instruction *instruction) {
    if (instruction->zero_extended & ~instruction->read & only(R11))
        park_cursor(generator); /* its old value does not matter */
    else if (instruction->used & only(R11))
        lend_r11(generator);
}

void note_r11(struct generator *generator, const struct instruction *instruction) {
    if (instruction->written & only(R11)) {
        generator->state.r11_live = generator->state.r11_written = true;
        generator->state.r11_borrowed = false;
    }
}

/* The place for the record's next `size` bytes. */
static struct operand extend_record(struct generator *generator, uint32_t size) {
    use_cursor(generator);
    generator->state.size += size;
    return at(CURSOR, (int32_t)(generator->state.size - size - generator->state.advance));
}

static void store_register(struct code *code, unsigned size, struct operand to, unsigned reg) {
    if (reg != R11) {
        emit_store(code, size, to, reg);
        return;
    }
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_R11));
    emit_store(code, size, to, RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
}

static void describe_value(struct generator *generator, unsigned reg, unsigned width) {
    emit_u8(&generator->descriptor, reg | width << 5);
}

/* The program is about to use r11, so rax stands in for the cursor. */
static void log_r11(struct generator *generator, unsigned size) {
    struct code *code = &generator->code;
    struct block_state *state = &generator->state;
    lend_r11(generator);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_PARKED_CURSOR));
    emit_store(code, size, at(RAX, (int32_t)(state->size - state->advance)), R11);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
    state->size += size;
}

static void log_value(struct generator *generator, unsigned reg, unsigned width) {
    if (reg == R11)
        log_r11(generator, 1U << width);
    else
        emit_store(&generator->code, 1U << width, extend_record(generator, 1U << width), reg);
    emit_u8(&generator->descriptor, OP_VALUE);
    describe_value(generator, reg, width);
}

static void log_stamp(struct generator *generator, bool fenced) {
    struct code *code = &generator->code;
    struct operand to = extend_record(generator, STAMP_SIZE);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RDX), RDX);
    if (fenced)
        EMIT(code, 0x0f, 0xae, 0xe8); /* lfence */
    EMIT(code, 0x0f, 0x31);           /* rdtsc */
    emit_store(code, 4, to, RAX);
    emit_store(code, 4, at(CURSOR, to.displacement + 4), RDX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
    emit_load(code, 8, RDX, in_context(CONTEXT_SPILL_RDX));
    emit_u8(&generator->descriptor, OP_STAMP);
}

static const struct step *string_step(const struct generator *generator,
                                      const struct instruction *instruction) {
    const struct step *first =
        instruction->step_count ? &generator->graph->steps[instruction->first_step] : NULL;
    return first && first->operation == OP_STRING ? first : NULL;
}

/* A store cannot be seen before its stamp is taken, and a load has its value before its stamp is. An
 * instruction that does both takes the store's rule, since that is how threads hand over. */
static bool stamps_before(const struct generator *generator, const struct instruction *instruction) {
    bool exact = generator->mode & MODE_EXACT_TIME;
    return (instruction->access_flags & ACCESS_ATOMIC) ||
           (exact && ((instruction->access_flags & ACCESS_WRITE) || string_step(generator, instruction)));
}

static bool stamps_after(const struct generator *generator, const struct instruction *instruction) {
    bool exact = generator->mode & MODE_EXACT_TIME;
    return (instruction->access_flags & ACCESS_ATOMIC) ||
           (exact && (instruction->access_flags == ACCESS_READ || string_step(generator, instruction)));
}

static unsigned timing(const struct generator *generator, const struct instruction *instruction) {
    if (stamps_before(generator, instruction))
        return ACCESS_AT_LAST_STAMP;
    return stamps_after(generator, instruction) ? ACCESS_AT_NEXT_STAMP : 0;
}

static void describe_sum(struct code *descriptor, struct sum sum) {
    EMIT(descriptor, sum.a, sum.b, sum.shift);
    emit_sleb(descriptor, sum.constant);
}

static void describe_arithmetic(struct code *descriptor, const struct step *step) {
    EMIT(descriptor, step->operation, step->destination);
    describe_sum(descriptor, step->sum);
}

static struct sum log_whole_address(struct generator *generator, struct sum sum) {
    struct code *code = &generator->code;
    if (sum.a == R11 || sum.b == R11)
        lend_r11(generator);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_lea(code, 8, RAX,
             (struct operand){
                 .base = sum.a, .index = sum.b, .shift = sum.shift, .displacement = (int32_t)sum.constant});
    emit_store(code, 8, extend_record(generator, 8), RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
    emit_u8(&generator->descriptor, OP_VALUE);
    describe_value(generator, REGISTER_TEMPORARY, 3);
    return (struct sum){.a = REGISTER_TEMPORARY, .b = REGISTER_ZERO};
}

static void log_access(struct generator *generator, const struct step *step, unsigned flags) {
    bool whole = (generator->mode & MODE_REFERENCE) && is_plain_access(step);
    struct sum address = whole ? log_whole_address(generator, step->sum) : step->sum;
    EMIT(&generator->descriptor, OP_ACCESS, (uint8_t)flags);
    emit_uleb(&generator->descriptor, step->size);
    describe_sum(&generator->descriptor, address);
}

static void log_pointer(struct generator *generator, const struct instruction *instruction, unsigned reg) {
    struct operand to = extend_record(generator, 8);
    if (instruction->memory.address_32)
        emit_store_zero(&generator->code, to);
    emit_store(&generator->code, instruction->memory.address_32 ? 4 : 8, to, reg);
}

static unsigned last_string_pointer(const struct step *step) {
    return step->flags & (STRING_READS_TARGET | STRING_WRITES_TARGET) ? RDI : RSI;
}

static void log_string(struct generator *generator, const struct instruction *instruction,
                       const struct step *step, struct unit_site *site) {
    if (step->flags & STRING_READS_SOURCE)
        log_pointer(generator, instruction, RSI);
    if (last_string_pointer(step) == RDI)
        log_pointer(generator, instruction, RDI);
    EMIT(&generator->descriptor, OP_STRING, step->flags, (uint8_t)step->size);
    site->state |= SITE_STRING;
    site->reg = (uint8_t)last_string_pointer(step);
    site->detail = (uint16_t)generator->state.size;
}

static void log_vector(struct generator *generator, const struct instruction *instruction,
                       const struct step *step, unsigned flags, struct unit_site *site) {
    const struct vector_access *vector = &step->vector;
    unsigned mask_size = vector->mask == MASK_BITS ? MASK_BITS_SIZE : vector->elements * step->size;
    uint32_t mask_offset = generator->state.size;
    struct operand to = extend_record(generator, mask_size);
    /* kmovq needs AVX512BW, which only instructions with more than 16 elements imply. */
    bool short_opmask = vector->mask == MASK_BITS && vector->elements <= 16;
    if (short_opmask)
        emit_store_zero(&generator->code, to);
    emit_store_vector(&generator->code, to, vector->mask_register, short_opmask ? 2 : mask_size,
                      instruction->is_legacy_encoded);
    if (vector->layout == VECTOR_INDEX_32 || vector->layout == VECTOR_INDEX_64) {
        unsigned size = vector->elements * (vector->layout == VECTOR_INDEX_32 ? 4U : 8U);
        emit_store_vector(&generator->code, extend_record(generator, size), vector->index_register, size,
                          false);
        unsigned kind = vector->mask == MASK_BITS ? 0 : (unsigned)__builtin_ctz(mask_size);
        site->state |= SITE_GATHER;
        site->reg = (uint8_t)(kind << SITE_MASK_SHIFT | vector->mask_number);
        site->detail = (uint16_t)mask_offset;
    }
    EMIT(&generator->descriptor, OP_VECTOR, (uint8_t)flags, (uint8_t)step->size, vector->elements,
         vector->layout, vector->mask, vector->index_shift);
    describe_sum(&generator->descriptor, step->sum);
}

static void log_steps(struct generator *generator, const struct instruction *instruction,
                      struct unit_site *site) {
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        const struct step *step = &generator->graph->steps[instruction->first_step + i];
        unsigned flags = step->flags | timing(generator, instruction);
        if (step->operation == OP_ACCESS)
            log_access(generator, step, flags);
        else if (step->operation == OP_STRING)
            log_string(generator, instruction, step, site);
        else if (step->operation == OP_VECTOR)
            log_vector(generator, instruction, step, flags, site);
        else
            describe_arithmetic(&generator->descriptor, step);
    }
}

uint32_t logged_after(const struct generator *generator, const struct node *node) {
    if (!is_logging(generator))
        return 0;
    return (string_step(generator, &node->instruction) ? 8U : 0) + (node->logs_stack_pointer ? 8U : 0) +
           (stamps_after(generator, &node->instruction) ? STAMP_SIZE : 0U);
}

void log_before(struct generator *generator, const struct node *node, struct unit_site *site) {
    const struct instruction *instruction = &node->instruction;
    if (!is_logging(generator))
        return;
    EMIT(&generator->descriptor, OP_INSTRUCTION, (uint8_t)(instruction->length | instruction->branch << 4));
    emit_bytes(&generator->descriptor, instruction->bytes, instruction->length);
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (node->logged.registers & only(reg))
            log_value(generator, reg, width_of(node->logged.widths, reg));
    if (stamps_before(generator, instruction))
        log_stamp(generator, false);
    log_steps(generator, instruction, site);
    if (site->state & (SITE_STRING | SITE_GATHER)) {
        site->completed++;
        site->size = (uint16_t)(generator->state.size + logged_after(generator, node));
        site->state |= stamps_after(generator, instruction) ? SITE_LAST_STAMP : 0;
    }
}

void log_after(struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    const struct step *string = string_step(generator, instruction);
    if (!is_logging(generator))
        return;
    if (string)
        log_pointer(generator, instruction, last_string_pointer(string));
    if (node->derives)
        describe_arithmetic(&generator->descriptor, &instruction->derivation);
    if (node->logs_stack_pointer)
        log_value(generator, RSP, 3);
    if (stamps_after(generator, instruction))
        log_stamp(generator, true);
}

void describe_edge(struct generator *generator, int32_t block, struct values values) {
    emit_uleb(&generator->descriptor, (uint64_t)(block - OUTSIDE));
    emit_u8(&generator->descriptor, (unsigned)__builtin_popcount(values.registers));
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (values.registers & only(reg))
            describe_value(generator, reg, width_of(values.widths, reg));
}

/* Writes them `offset` bytes past the cursor, and moves the cursor past them. */
void log_edge_values(struct generator *generator, struct values values, uint32_t offset) {
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++) {
        if (values.registers & only(reg)) {
            unsigned size = 1U << width_of(values.widths, reg);
            store_register(&generator->code, size, at(CURSOR, (int32_t)offset), reg);
            offset += size;
        }
    }
    if (offset)
        emit_lea(&generator->code, 8, CURSOR, at(CURSOR, (int32_t)offset));
    generator->state.is_parked &= !offset;
}

/* Counts the current instruction too. */
void count_instructions(struct generator *generator) {
    struct code *code = &generator->code;
    uint32_t done = generator->state.completed + 1;
    if (counts_by_cursor(generator->mode)) {
        generator->state.size = done;
    } else if ((generator->mode & MODE_COUNTED) && done > generator->state.counted) {
        emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
        emit_load(code, 8, RAX, in_context(CONTEXT_INSTRUCTIONS));
        emit_lea(code, 8, RAX, at(RAX, (int32_t)(done - generator->state.counted)));
        emit_store(code, 8, in_context(CONTEXT_INSTRUCTIONS), RAX);
        emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
        generator->state.counted = done;
    }
}

void commit_exit(struct generator *generator, struct values edge_values) {
    struct block_state *state = &generator->state;
    use_cursor(generator);
    count_instructions(generator);
    if (is_logging(generator))
        emit_store_byte(&generator->code, at(CURSOR, -(int32_t)state->advance), 2 * state->exits);
    log_edge_values(generator, edge_values, state->size - state->advance);
    state->advance = state->size;
}
