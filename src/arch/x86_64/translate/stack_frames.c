/*
 * MODE_SHADOW: what a unit does with its stack.
 *
 * A new frame lies over what earlier calls left there. A pointer that shows through a part that is never
 * written would hide a leak, so each frame that may be live in a search is cleared as it is made.
 */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>

/* Like Memcheck, this takes a move of more than 2 MiB for a switch of stacks. */
enum { WORD = 8, ROUND = 4 * WORD, LARGEST_UNROLLED = 128, LARGEST_CLEARED = 2 << 20 };

static bool loads_stack_pointer(const struct instruction *instruction) {
    return instruction->effect == EFFECT_MOVE && is_register(instruction->operands, RSP) &&
           instruction->step_count;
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
        bool to_rbp = is_register(instruction->operands, RBP) && instruction->operands->size == WORD;
        bool sets = instruction->effect == EFFECT_MOVE && to_rbp && is_register(right_of(instruction), RSP);
        bool restores =
            (instruction->effect == EFFECT_POP && to_rbp) || instruction->effect == EFFECT_POP_FRAME;
        misuses_rbp |= (instruction->written & only(RBP)) && !sets && !restores;
        facts.sets_pointer |= sets;
        calls_functions |= is_call(instruction);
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

/* What the instruction takes from the stack pointer: a constant, or a register as in alloca. Else 0. */
static struct sum frame_size(const struct instruction *instruction) {
    const struct operand *right = right_of(instruction);
    bool subtracts = instruction->effect == EFFECT_SUBTRACT;
    if (!is_register(instruction->operands, RSP) || instruction->operands->size != WORD ||
        (!subtracts && instruction->effect != EFFECT_ADD) || instruction->flags_killed != ALL_FLAGS)
        return plus(REGISTER_ZERO, 0);
    if (right->kind == OPERAND_CONSTANT)
        return plus(REGISTER_ZERO, subtracts ? right->value.constant : -right->value.constant);
    bool is_usable =
        subtracts && right->kind == OPERAND_REGISTER && right->value.a != R11 && right->value.a != RSP;
    return plus(is_usable ? right->value.a : REGISTER_ZERO, 0);
}

/* A stack that overflows here does so at the instruction. */
static void clear_word(struct generator *generator, const struct instruction *instruction,
                       struct location word) {
    add_site(generator, start_site(generator, instruction));
    if (word.index == R11)
        emit_store_constant(&generator->code, 8, word, 0);
    else
        emit_store(&generator->code, WORD, word, R11);
}

/* r11 holds the negated size, a multiple of ROUND. */
static void emit_clearing_loop(struct generator *generator, const struct instruction *instruction,
                               int32_t kept) {
    struct buffer *code = &generator->code;
    uint32_t top = code->size;
    for (int32_t offset = 0; offset < ROUND; offset += WORD)
        clear_word(generator, instruction,
                   (struct location){.base = RSP, .index = R11, .displacement = offset - kept});
    emit_add(code, in_register(R11), ROUND);
    land_short(code, emit_short(code, SHORT_IF | IF_NOT_EQUAL), top);
}

static void clear_constant(struct generator *generator, const struct instruction *instruction, int32_t size,
                           int32_t kept) {
    if (size > LARGEST_UNROLLED) {
        emit_constant(&generator->code, R11,
                      -(uint64_t)((size < LARGEST_CLEARED ? size + ROUND - 1 : LARGEST_CLEARED) & -ROUND));
        return emit_clearing_loop(generator, instruction, kept);
    }
    PUT(&generator->code, 0x45, 0x31, 0xdb); /* xor r11d, r11d */
    for (int32_t depth = WORD; depth <= size; depth += WORD)
        clear_word(generator, instruction, at(RSP, -kept - depth));
}

/* A larger size may be a move to another stack. */
static void clear_variable(struct generator *generator, const struct instruction *instruction, unsigned reg,
                           int32_t kept) {
    struct buffer *code = &generator->code;
    emit_lea(code, 8, R11, at(reg, -kept - 1));
    emit_with_constant(code, CMP, 8, in_register(R11), LARGEST_CLEARED);
    uint32_t skip = emit_short(code, SHORT_IF | IF_NOT_BELOW);
    PUT(code, 0x49, 0x83, 0xcb, ROUND - 1, 0x49, 0xf7, 0xd3); /* or r11, ROUND - 1; not r11 */
    emit_clearing_loop(generator, instruction, kept);
    land_short(code, skip, code->size);
}

/* The instruction is about to overwrite the flags anyway. */
void clear_new_frame(struct generator *generator, const struct instruction *instruction) {
    struct sum taken = frame_size(instruction);
    int32_t kept = generator->frame.may_use_red_zone ? STACK_RED_ZONE : 0, size = (int32_t)taken.constant;
    unsigned reg = taken.a;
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
