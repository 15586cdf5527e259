/* Writes a block's record, and the descriptor operations that read it back. */
#include "arch/x86_64/translate/generator.h"

enum { TSC_SIZE = 8, MASK_BITS_SIZE = 8 };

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
    if (!generator->state.r11_borrowed)
        generator->shadowed = 0;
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
static struct location extend_record(struct generator *generator, uint32_t size) {
    use_cursor(generator);
    generator->state.size += size;
    return at(CURSOR, (int32_t)(generator->state.size - size - generator->state.advance));
}

static void store_register(struct buffer *code, unsigned size, struct location to, unsigned reg) {
    if (reg != R11) {
        emit_store(code, size, to, reg);
        return;
    }
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_R11));
    emit_store(code, size, to, RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
}

static void describe_value(struct generator *generator, unsigned reg, unsigned size) {
    put_operation(&generator->descriptor,
                  &(struct operation){OP_VALUE, .target = (uint8_t)reg, .size = size});
}

/* The program is about to use r11, so rax stands in for the cursor. */
static void log_r11(struct generator *generator, unsigned size) {
    struct buffer *code = &generator->code;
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
    describe_value(generator, reg, 1U << width);
}

static void log_stamp(struct generator *generator, bool fenced) {
    struct buffer *code = &generator->code;
    struct location to = extend_record(generator, TSC_SIZE);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RDX), RDX);
    if (fenced)
        PUT(code, 0x0f, 0xae, 0xe8); /* lfence */
    PUT(code, 0x0f, 0x31);           /* rdtsc */
    emit_store(code, 4, to, RAX);
    emit_store(code, 4, at(CURSOR, to.displacement + 4), RDX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
    emit_load(code, 8, RDX, in_context(CONTEXT_SPILL_RDX));
    put_operation(&generator->descriptor, &(struct operation){OP_STAMP});
}

static const struct operation *string_step(const struct generator *generator,
                                           const struct instruction *instruction) {
    const struct operation *first =
        instruction->step_count ? &generator->graph->steps[instruction->first_step] : NULL;
    return first && first->code == OP_STRING ? first : NULL;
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

static struct sum log_whole_address(struct generator *generator, struct sum sum) {
    struct buffer *code = &generator->code;
    if (sum.a == R11 || sum.b == R11)
        lend_r11(generator);
    emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
    emit_lea(code, 8, RAX,
             (struct location){
                 .base = sum.a, .index = sum.b, .shift = sum.shift, .displacement = (int32_t)sum.constant});
    emit_store(code, 8, extend_record(generator, 8), RAX);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
    describe_value(generator, REGISTER_TEMPORARY, 8);
    return plus(REGISTER_TEMPORARY, 0);
}

static void log_pointer(struct generator *generator, const struct instruction *instruction, unsigned reg) {
    struct location to = extend_record(generator, 8);
    if (encoding_of(instruction)->address_32)
        emit_store_constant(&generator->code, 8, to, 0);
    emit_store(&generator->code, encoding_of(instruction)->address_32 ? 4 : 8, to, reg);
}

static unsigned last_string_pointer(const struct operation *step) {
    return step->flags & (STRING_READS_TARGET | STRING_WRITES_TARGET) ? RDI : RSI;
}

static void log_string(struct generator *generator, const struct instruction *instruction,
                       const struct operation *step, struct unit_site *site) {
    if (step->flags & STRING_READS_SOURCE)
        log_pointer(generator, instruction, RSI);
    if (last_string_pointer(step) == RDI)
        log_pointer(generator, instruction, RDI);
    site->state |= SITE_STRING;
    site->reg = (uint8_t)last_string_pointer(step);
    site->detail = (uint16_t)generator->state.size;
}

static void log_vector(struct generator *generator, const struct instruction *instruction,
                       const struct operation *step, struct unit_site *site) {
    const struct vector_access *vector = &step->vector;
    unsigned mask_size = vector->mask == MASK_BITS ? MASK_BITS_SIZE : vector->elements * step->size;
    uint32_t mask_offset = generator->state.size;
    struct location to = extend_record(generator, mask_size);
    /* kmovq needs AVX512BW, which only instructions with more than 16 elements imply. */
    bool short_opmask = vector->mask == MASK_BITS && vector->elements <= 16;
    if (short_opmask)
        emit_store_constant(&generator->code, 8, to, 0);
    emit_store_vector(&generator->code, to, vector->mask_register, short_opmask ? 2 : mask_size,
                      encoding_of(instruction)->is_legacy);
    if (index_size(vector)) {
        unsigned size = vector->elements * index_size(vector);
        emit_store_vector(&generator->code, extend_record(generator, size), vector->index_register, size,
                          false);
        unsigned kind = vector->mask == MASK_BITS ? 0 : (unsigned)__builtin_ctz(mask_size);
        site->state |= SITE_GATHER;
        site->reg = (uint8_t)(kind << SITE_MASK_SHIFT |
                              vector->mask_register % FIRST_MASK_REGISTER % FIRST_VECTOR_REGISTER);
        site->detail = (uint16_t)mask_offset;
    }
}

static void log_steps(struct generator *generator, const struct instruction *instruction,
                      struct unit_site *site) {
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        struct operation step = generator->graph->steps[instruction->first_step + i];
        if (step.code == OP_ACCESS || step.code == OP_VECTOR)
            step.flags |= (uint8_t)timing(generator, instruction);
        if ((generator->mode & MODE_REFERENCE) && is_plain_access(&step))
            step.sum = log_whole_address(generator, step.sum);
        else if (step.code == OP_STRING)
            log_string(generator, instruction, &step, site);
        else if (step.code == OP_VECTOR)
            log_vector(generator, instruction, &step, site);
        put_operation(&generator->descriptor, &step);
    }
}

uint32_t logged_after(const struct generator *generator, const struct node *node) {
    if (!is_logging(generator))
        return 0;
    return (string_step(generator, &node->instruction) ? 8U : 0) + (node->logs_stack_pointer ? 8U : 0) +
           (stamps_after(generator, &node->instruction) ? TSC_SIZE : 0U);
}

void log_before(struct generator *generator, const struct node *node, struct unit_site *site) {
    const struct instruction *instruction = &node->instruction;
    if (!is_logging(generator))
        return;
    put_operation(&generator->descriptor,
                  &(struct operation){OP_INSTRUCTION, instruction->branch, .size = instruction->length,
                                      .code_bytes = instruction->bytes});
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
    const struct operation *string = string_step(generator, instruction);
    if (!is_logging(generator))
        return;
    if (string)
        log_pointer(generator, instruction, last_string_pointer(string));
    if (node->derives)
        put_operation(&generator->descriptor, &instruction->derivation);
    if (node->logs_stack_pointer)
        log_value(generator, RSP, 3);
    if (stamps_after(generator, instruction))
        log_stamp(generator, true);
}

void describe_edge(struct generator *generator, int32_t block, struct values values) {
    struct descriptor_edge edge = {(uint64_t)(block - OUTSIDE)};
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (values.registers & only(reg))
            edge.values[edge.value_count++] =
                (struct logged_value){(uint8_t)reg, (uint8_t)(1 << width_of(values.widths, reg))};
    put_edge(&generator->descriptor, &edge);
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
    struct buffer *code = &generator->code;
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
        emit_store_constant(&generator->code, 1, at(CURSOR, -(int32_t)state->advance),
                            (int32_t)(2 * state->exits));
    log_edge_values(generator, edge_values, state->size - state->advance);
    state->advance = state->size;
}
