/* The definedness of a thread's registers. */
#include "engine/runtime/check/state.h"
#include "engine/runtime/processor.h"

enum { LOWER_WORDS = 2, HANDLER_LIMIT = 4 };

static struct register_shadows *shadows_of(struct thread *thread) {
    return &own(thread)->shadows;
}

static uint64_t *word_of(struct thread *thread, unsigned reg) {
    struct register_shadows *shadows = shadows_of(thread);
    if (reg < FIRST_MASK_REGISTER)
        return &shadows->general[reg];
    if (reg < FIRST_REAL_REGISTER)
        return &shadows->masks[reg - FIRST_MASK_REGISTER];
    return reg == REGISTER_FLAGS ? &shadows->flags
                                 : &shadows->reals[lesser(reg - FIRST_REAL_REGISTER, REAL_REGISTERS)];
}

static unsigned number_of(struct rule_operand operand) {
    return operand.flags & IS_ON_STACK
               ? FIRST_REAL_REGISTER + (operand.reg + top_of_real_stack()) % REAL_REGISTERS
               : operand.reg;
}

uint64_t register_bits(struct thread *thread, unsigned reg) {
    return thread->undefined & undefined_bit(reg) ? *word_of(thread, reg) : 0;
}

struct origin register_origin(struct thread *thread, unsigned reg) {
    return shadows_of(thread)->origins[__builtin_ctzll(undefined_bit(reg))];
}

bool load_register(struct thread *thread, struct rule_operand operand, union bits *bits) {
    if (!(thread->undefined & undefined_bit(operand.reg)))
        return false;
    if (!is_vector(operand.reg))
        return (*bits->words =
                    *word_of(thread, number_of(operand)) >> 8 * operand.offset & low_bytes(operand.size));
    const union bits *vector = &shadows_of(thread)->vectors[operand.reg - FIRST_VECTOR_REGISTER];
    uint64_t any = 0;
    for (unsigned i = 0; 8 * i < operand.size; i++)
        any |= bits->words[i] = vector->words[i] & low_bytes(operand.size - 8 * i);
    return any;
}

static bool store_vector(struct thread *thread, struct rule_operand operand, const union bits *bits) {
    union bits *vector = &shadows_of(thread)->vectors[operand.reg - FIRST_VECTOR_REGISTER];
    bool keeps_rest = (thread->undefined & undefined_bit(operand.reg)) && !(operand.flags & CLEARS_REST);
    uint64_t lower = 0, upper = 0;
    unsigned whole = operand.size / 8, i = 0;
    for (; i < whole; i++)
        ((volatile uint64_t *)vector->words)[i] = bits->words[i];
    for (; !keeps_rest && i < COUNT_OF(vector->words); i++)
        ((volatile uint64_t *)vector->words)[i] = 0;
    if (operand.size % 8)
        vector->words[whole] ^= (vector->words[whole] ^ bits->words[whole]) & low_bytes(operand.size % 8);
    for (i = 0; i < LOWER_WORDS; i++)
        lower |= vector->words[i];
    for (; i < COUNT_OF(vector->words); i++)
        upper |= vector->words[i];
    thread->undefined |= upper ? undefined_bit(REGISTER_UPPER_PARTS) : 0;
    return lower | upper;
}

/* The floating-point registers share one undefined_bit. */
static bool store_word(struct thread *thread, struct rule_operand operand, uint64_t bits) {
    uint64_t *word = word_of(thread, number_of(operand)), *reals = shadows_of(thread)->reals;
    uint64_t written = low_bytes(operand.size) << 8 * operand.offset, any = 0;
    bool was_undefined = thread->undefined & undefined_bit(operand.reg);
    *word = (bits << 8 * operand.offset & written) |
            (was_undefined && !(operand.flags & CLEARS_REST) ? *word & ~written : 0);
    if (undefined_bit(operand.reg) != undefined_bit(FIRST_REAL_REGISTER))
        return *word;
    for (size_t i = 0; i <= REAL_REGISTERS; i++)
        any |= reals[i] = was_undefined || &reals[i] == word ? reals[i] : 0;
    return any;
}

void store_register(struct thread *thread, struct rule_operand operand, const union bits *bits,
                    struct origin origin) {
    uint64_t bit = undefined_bit(operand.reg);
    if (!bit)
        return;
    bool is_undefined = is_vector(operand.reg) ? store_vector(thread, operand, bits)
                                               : store_word(thread, operand, *bits->words);
    thread->undefined = is_undefined ? thread->undefined | bit : thread->undefined & ~bit;
    if (origin.record || !is_undefined)
        shadows_of(thread)->origins[__builtin_ctzll(bit)] = origin;
}

void define_registers(struct thread *thread, uint64_t set) {
    bool cuts_vectors = thread->undefined & set & undefined_bit(REGISTER_UPPER_PARTS);
    for (unsigned i = 0; cuts_vectors && i < SAVED_VECTORS; i++) {
        struct rule_operand lower = {OPERAND_REGISTER, (uint8_t)(FIRST_VECTOR_REGISTER + i),
                                     .size = 8 * LOWER_WORDS, .flags = CLEARS_REST};
        if (thread->undefined & ~set & undefined_bit(lower.reg))
            store_register(thread, lower, &shadows_of(thread)->vectors[i], (struct origin){0});
    }
    thread->undefined &= ~set;
}

void define_scratch_registers(struct thread *thread) {
    static const uint8_t preserved[] = {PRESERVED_REGISTERS};
    uint64_t kept = 0;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        kept |= undefined_bit(preserved[i]);
    thread->undefined &= kept;
}

struct interrupted {
    uint64_t frame, undefined, values[REGISTERS];
    struct register_shadows shadows;
};

/* Of those that are saved for this frame; or NULL. */
static struct interrupted *saved_for(const struct check_thread *state, uint64_t frame) {
    for (size_t i = 0; state->interrupted && i < HANDLER_LIMIT; i++)
        if (state->interrupted[i].frame == frame)
            return &state->interrupted[i];
    return NULL;
}

/* The frame itself counts as defined, since collectors and profilers look at every register in it. */
void save_for_handler(struct thread *thread, uint64_t frame) {
    struct check_thread *state = own(thread);
    struct interrupted *saved = saved_for(state, frame);
    define_bytes(frame, signal_frame_size());
    if (!saved && thread->undefined &&
        (state->interrupted = state->interrupted ?: map_pages(HANDLER_LIMIT * sizeof *saved)))
        saved = &state->interrupted[state->interruptions++ % HANDLER_LIMIT];
    if (saved) {
        saved->frame = frame;
        saved->undefined = thread->undefined;
        saved->shadows = state->shadows;
        memcpy(saved->values, thread->registers, sizeof saved->values);
    }
    thread->undefined = 0;
}

/* A register that the handler has changed in the frame is defined. */
void restore_after_handler(struct thread *thread, uint64_t frame) {
    struct interrupted *saved = saved_for(own(thread), frame);
    thread->undefined = saved ? saved->undefined : 0;
    if (!saved)
        return;
    own(thread)->shadows = saved->shadows;
    for (unsigned reg = 0; reg < REGISTERS; reg++)
        thread->undefined &= saved->values[reg] == thread->registers[reg] ? UINT64_MAX : ~undefined_bit(reg);
    saved->frame = 0;
}
