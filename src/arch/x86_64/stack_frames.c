/*
 * MODE_SHADOW: what a unit does with its stack.
 *
 * A new frame lies over what earlier calls left there. A pointer that shows through a part that is never
 * written would hide a leak, so each frame that may be live in a search is cleared as it is made.
 */
#include "arch/x86_64/generator.h"

#include <stb_ds.h>

/* Like Memcheck, this takes a move of more than 2 MiB for a switch of stacks. */
enum { WORD = 8, ROUND = 4 * WORD, LARGEST_UNROLLED = 128, LARGEST_CLEARED = 2 << 20 };

static bool loads_stack_pointer(const struct instruction *instruction) {
    const uint8_t *bytes = instruction->bytes;
    return instruction->step_count && instruction->length > 2 && (bytes[0] & 0xfc) == 0x48 &&
           bytes[1] == 0x8b && (bytes[2] >> 3 & 7) == RSP;
}

/* Compilers may save registers there just before they move the stack pointer over it, and so may any code
 * that has a copy of that. */
static bool may_reach_red_zone(const struct graph *graph, struct frame_facts facts,
                               const struct instruction *instruction) {
    register_set pointers = only(RSP) | (facts.sets_pointer ? only(RBP) : 0);
    if (!instruction->step_count)
        return (instruction->used & pointers) && (instruction->written & ~pointers);
    bool reaches = false;
    for (uint32_t i = 0; i < instruction->step_count && !(instruction->written & only(RSP)); i++) {
        const struct sum *sum = &graph->steps[instruction->first_step + i].sum;
        reaches |= (only(sum->a) & pointers) && sum->constant < 0;
    }
    return reaches;
}

struct frame_facts survey_frame(const struct graph *graph) {
    struct frame_facts facts = {.is_ordinary = !(graph->source->mode & MODE_ANONYMOUS),
                                .may_use_red_zone = !graph->source->whole_function};
    bool misuses_rbp = false, calls_functions = false;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        const struct instruction *instruction = &graph->nodes[i].instruction;
        bool sets = is_encoded_as(instruction, "\x48\x89\xe5"); /* mov rbp, rsp */
        bool restores =
            is_encoded_as(instruction, "\x5d") || is_encoded_as(instruction, "\xc9"); /* pop rbp, leave */
        misuses_rbp |= (instruction->written & only(RBP)) && !sets && !restores;
        facts.sets_pointer |= sets;
        calls_functions |= instruction->branch == BRANCH_CALL || instruction->branch == BRANCH_INDIRECT_CALL;
        facts.makes_calls |= calls_functions || instruction->branch == BRANCH_SYSCALL;
        facts.is_ordinary &= !loads_stack_pointer(instruction);
    }
    facts.has_pointer = facts.sets_pointer && !misuses_rbp;
    bool reaches = false;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++)
        reaches |= may_reach_red_zone(graph, facts, &graph->nodes[i].instruction);
    facts.spares_red_zone = graph->source->whole_function && (calls_functions || !reaches);
    return facts;
}

/* For `sub rsp, N`; or 0. */
static int32_t constant_frame_size(const struct instruction *instruction) {
    int32_t size = 0;
    if (is_encoded_as(instruction, "\x48\x83\xc4\x80")) /* add rsp, -128 */
        return 128;
    if (instruction->length == 4 && memcmp(instruction->bytes, "\x48\x83\xec", 3) == 0)
        return instruction->bytes[3] <= INT8_MAX ? instruction->bytes[3] : 0;
    if (instruction->length == 7 && memcmp(instruction->bytes, "\x48\x81\xec", 3) == 0)
        memcpy(&size, instruction->bytes + 3, sizeof size);
    return size;
}

/* For `sub rsp, REGISTER`, as in alloca; or REGISTER_ZERO. */
static unsigned frame_size_register(const struct instruction *instruction) {
    const uint8_t *bytes = instruction->bytes;
    if (instruction->length != 3 || (bytes[0] & 0xfb) != 0x48 || bytes[1] != 0x29 ||
        (bytes[2] & 0xc7) != (0xc0 | RSP))
        return REGISTER_ZERO;
    unsigned number = (bytes[0] & 4U) << 1 | (bytes[2] >> 3 & 7U);
    return number == R11 || number == RSP ? REGISTER_ZERO : number;
}

/* A stack that overflows here does so at the instruction. */
static void clear_word(struct generator *generator, const struct instruction *instruction,
                       struct operand word) {
    add_site(generator, start_site(generator, instruction));
    if (word.index == R11)
        emit_store_zero(&generator->code, word);
    else
        emit_store(&generator->code, WORD, word, R11);
}

/* r11 holds the negated size, a multiple of ROUND. */
static void emit_clearing_loop(struct generator *generator, const struct instruction *instruction,
                               int32_t kept) {
    struct code *code = &generator->code;
    uint32_t top = code->size;
    for (int32_t offset = 0; offset < ROUND; offset += WORD)
        clear_word(generator, instruction,
                   (struct operand){.base = RSP, .index = R11, .displacement = offset - kept});
    EMIT(code, 0x49, 0x83, 0xc3, ROUND); /* add r11, ROUND */
    land_short(code, emit_short(code, SHORT_IF | IF_NOT_EQUAL), top);
}

static void clear_constant(struct generator *generator, const struct instruction *instruction, int32_t size,
                           int32_t kept) {
    if (size > LARGEST_UNROLLED) {
        emit_constant(&generator->code, R11,
                      -(uint64_t)((size < LARGEST_CLEARED ? size + ROUND - 1 : LARGEST_CLEARED) & -ROUND));
        return emit_clearing_loop(generator, instruction, kept);
    }
    EMIT(&generator->code, 0x45, 0x31, 0xdb); /* xor r11d, r11d */
    for (int32_t depth = WORD; depth <= size; depth += WORD)
        clear_word(generator, instruction, at(RSP, -kept - depth));
}

/* A larger size may be a move to another stack. */
static void clear_variable(struct generator *generator, const struct instruction *instruction, unsigned reg,
                           int32_t kept) {
    struct code *code = &generator->code;
    emit_lea(code, 8, R11, at(reg, -kept - 1));
    EMIT(code, 0x49, 0x81, 0xfb); /* cmp r11, ... */
    emit_u32(code, LARGEST_CLEARED);
    uint32_t skip = emit_short(code, SHORT_IF | IF_ABOVE_OR_EQUAL);
    EMIT(code, 0x49, 0x83, 0xcb, ROUND - 1, 0x49, 0xf7, 0xd3); /* or r11, ROUND - 1; not r11 */
    emit_clearing_loop(generator, instruction, kept);
    land_short(code, skip, code->size);
}

/* The instruction is about to overwrite the flags anyway. */
void clear_new_frame(struct generator *generator, const struct instruction *instruction) {
    int32_t kept = generator->frame.may_use_red_zone ? STACK_RED_ZONE : 0,
            size = constant_frame_size(instruction);
    unsigned reg = frame_size_register(instruction);
    generator->frame.may_use_red_zone |= may_reach_red_zone(generator->graph, generator->frame, instruction);
    if (!generator->frame.is_ordinary || !generator->frame.makes_calls ||
        (size < kept + WORD && reg == REGISTER_ZERO))
        return;
    borrow_r11(generator);
    generator->shadowed = 0;
    if (reg == REGISTER_ZERO)
        clear_constant(generator, instruction, size - kept, kept);
    else
        clear_variable(generator, instruction, reg, kept);
}
