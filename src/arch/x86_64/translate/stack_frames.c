/*
 * MODE_SHADOW: what a unit does with its stack.
 *
 * A new frame lies over what earlier calls left there, so MODE_DEFINEDNESS marks it undefined. Without that
 * mode, a pointer that shows through a part that is never written would hide a leak. So each frame that may
 * be live in a search is then cleared as it is made.
 */
#include "arch/x86_64/translate/generator.h"
#include "base/numbers.h"

#include <stb_ds.h>

/* Like Memcheck, this takes a move of more than 2 MiB for a switch of stacks. */
enum { WORD = 8, ROUND = 4 * WORD, LARGEST_UNROLLED = 128, LARGEST_CLEARED = 2 << 20 };
enum { LARGEST_MARKED_BY_WORDS = 256 };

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
    facts.has_pointer = graph->source->whole_function && facts.sets_pointer && !misuses_rbp;
    bool reaches = false;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++)
        reaches |= may_reach_red_zone(graph, facts, &graph->nodes[i].instruction);
    facts.spares_red_zone = graph->source->whole_function && (calls_functions || !reaches);
    unsigned inherited = graph->source->stepwise;
    if (inherited) {
        facts.is_ordinary = inherited & STEPWISE_IS_ORDINARY;
        facts.spares_red_zone = inherited & STEPWISE_SPARES_RED_ZONE;
        facts.makes_calls |= facts.spares_red_zone;
        facts.may_use_red_zone = !(inherited & STEPWISE_RED_ZONE_IS_UNUSED);
    }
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

/* ---- Clearing ---- */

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
static void clear_new_frame(struct generator *generator, const struct instruction *instruction) {
    struct sum taken = frame_size(instruction);
    int32_t kept = generator->frame.may_use_red_zone ? STACK_RED_ZONE : 0, size = (int32_t)taken.constant;
    unsigned reg = taken.a;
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

/* ---- Marking ---- */

/* Only the first use of the distance can fault, and only if the stack pointer is wild. */
struct location stack_shadow(struct generator *generator, const struct instruction *instruction,
                             unsigned base, int32_t offset) {
    if (!generator->state.r11_borrowed || generator->shadowed != STACK_DISTANCE) {
        borrow_r11(generator);
        emit_load(&generator->code, 8, R11, in_context(CONTEXT_STACK_SHADOW));
        generator->shadowed = STACK_DISTANCE;
        add_site(generator, start_site(generator, instruction));
    }
    return indexed(base, R11, 0, offset);
}

/* `size` is a register or a constant, and the range ends at `end` from the stack pointer. With the direction
 * flag set, this would mark what lies below the frame instead, which does no harm. */
static void mark_by_string(struct generator *generator, const struct instruction *instruction,
                           struct sum size, int32_t end) {
    static const struct {
        uint8_t reg, slot;
    } spills[] = {{RAX, CONTEXT_SPILL_RAX}, {RCX, CONTEXT_SPILL_RDX}, {RDI, CONTEXT_SPILL_SCRATCH}};
    struct buffer *code = &generator->code;
    struct location last = stack_shadow(generator, instruction, RSP, end - 1);
    emit_store_constant(code, 1, last, SHADOW_FRESH);
    for (size_t i = 0; i < COUNT_OF(spills); i++)
        emit_store(code, 8, in_context(spills[i].slot), spills[i].reg);
    emit_lea(code, 8, RCX, at(size.a, (int32_t)size.constant));
    emit_lea(code, 8, RDI, indexed(RSP, R11, 0, end));
    emit(code, WIDE | SUBTRACT_FROM_REGISTER, RDI, in_register(RCX));
    emit_constant(code, RAX, SHADOW_FRESH);
    PUT(code, 0xf3, 0xaa); /* rep stosb */
    for (size_t i = 0; i < COUNT_OF(spills); i++)
        emit_load(code, 8, spills[i].reg, in_context(spills[i].slot));
}

/* From `start` to `end`, counted from the stack pointer. This leaves the flags alone. */
static void mark_by_words(struct generator *generator, const struct instruction *instruction, int32_t start,
                          int32_t end) {
    struct buffer *code = &generator->code;
    struct location shadow = stack_shadow(generator, instruction, RSP, start);
    unsigned size = (unsigned)(end - start), part = part_size(size, size > 2 * WORD ? WORD : 4);
    if (part == WORD) {
        emit_store_constant(code, 1, shadow, SHADOW_FRESH);
        emit_store(code, 8, in_context(CONTEXT_SPILL_RAX), RAX);
        emit_constant(code, RAX, EVERY_BYTE * SHADOW_FRESH);
    }
    for (unsigned done = 0; done < size; done += part) {
        if (part == WORD)
            emit_store(code, WORD, part_at(shadow, done, part, size), RAX);
        else
            emit_store_constant(code, part, part_at(shadow, done, part, size),
                                (int32_t)(uint32_t)(EVERY_BYTE * SHADOW_FRESH));
    }
    if (part == WORD)
        emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_RAX));
}

/* A part that the compiler has split off has its own unwind entry, and inherits the red zone. It gives itself
 * away by jumping back, or by popping what it has not pushed. */
static bool starts_function(const struct graph *graph, const struct instruction *instruction) {
    bool pushes = false, pops = false, jumps_out = false;
    if (!graph->source->whole_function || instruction->pc != graph->source->range.start)
        return false;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        const struct instruction *each = &graph->nodes[i].instruction;
        const struct address_range *range = &graph->source->range;
        pushes |= each->effect == EFFECT_PUSH;
        pops |= each->effect == EFFECT_POP || each->effect == EFFECT_POP_FRAME;
        if (each->branch == BRANCH_JUMP || each->branch == BRANCH_CONDITIONAL) {
            if (each->target == range->start)
                return false;
            jumps_out |= each->target < range->start || each->target >= range->end;
        }
    }
    return instruction->effect == EFFECT_PUSH || is_encoded_as(instruction, "\xf3\x0f\x1e\xfa") ||
           (!jumps_out && pushes == pops);
}

/* A function that calls nothing may keep its variables there, below the registers that it pushes. */
void mark_red_zone(struct generator *generator, const struct instruction *instruction) {
    enum { MOST_PUSHED = 6 * WORD };
    if (!generator->frame.spares_red_zone && generator->frame.is_ordinary &&
        starts_function(generator->graph, instruction))
        mark_by_words(generator, instruction, -STACK_RED_ZONE - MOST_PUSHED, 0);
}

static bool moves_by_constant(const struct instruction *instruction) {
    const struct operand *right = right_of(instruction);
    return is_register(instruction->operands, RSP) && instruction->operands->size == WORD &&
           right->kind == OPERAND_ADDRESS && right->size == WORD && right->value.a == RSP &&
           right->value.b == REGISTER_ZERO;
}

/* A larger size may be a move to another stack. */
static void mark_variable(struct generator *generator, const struct instruction *instruction, struct sum size,
                          int32_t end) {
    struct buffer *code = &generator->code;
    borrow_r11(generator);
    generator->shadowed = 0;
    emit_lea(code, 8, R11, at(size.a, -1));
    emit_with_constant(code, CMP, 8, in_register(R11), LARGEST_CLEARED);
    uint32_t skip = emit_jump_if(code, IF_NOT_BELOW);
    mark_by_string(generator, instruction, size, end);
    set_target(code, skip, code->size);
    generator->shadowed = 0;
}

static void mark_new_frame(struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    struct frame_facts *frame = &generator->frame;
    struct sum taken = moves_by_constant(instruction)
                           ? plus(REGISTER_ZERO, -right_of(instruction)->value.constant)
                           : frame_size(instruction);
    bool is_variable = taken.a != REGISTER_ZERO;
    if (!is_variable && (taken.constant <= 0 || taken.constant > LARGEST_CLEARED))
        return;
    int32_t end = frame->may_use_red_zone ? -STACK_RED_ZONE : 0;
    taken.constant += end + (frame->spares_red_zone && !end ? 0 : STACK_RED_ZONE);
    if (is_variable)
        mark_variable(generator, instruction, taken, end);
    else if (taken.constant <= LARGEST_MARKED_BY_WORDS)
        mark_by_words(generator, instruction, end - (int32_t)taken.constant, end);
    else if (!node->live_flags)
        mark_by_string(generator, instruction, taken, end);
    frame->has_frame = true;
    frame->may_use_red_zone &= !frame->spares_red_zone;
}

static bool stores_below_stack_pointer(const struct graph *graph, const struct instruction *instruction) {
    const struct operation *last =
        instruction->step_count ? &graph->steps[instruction->first_step + instruction->step_count - 1] : NULL;
    return last && last->sum.a == RSP && last->sum.constant < 0 && !(instruction->written & only(RSP));
}

/* Once a function that makes calls has its frame, its pointers to the stack lead into that. */
void prepare_new_frame(struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    struct frame_facts *frame = &generator->frame;
    if (generator->mode & MODE_DEFINEDNESS)
        mark_new_frame(generator, node);
    else
        clear_new_frame(generator, instruction);
    bool is_settled = frame->spares_red_zone && (frame->has_frame || (generator->mode & MODE_STEPWISE));
    frame->may_use_red_zone |= is_settled ? stores_below_stack_pointer(generator->graph, instruction)
                                          : may_reach_red_zone(generator->graph, *frame, instruction);
}

static bool stays_on_stack(const struct generator *generator, const struct instruction *instruction) {
    const struct operand *right = right_of(instruction);
    if (instruction->effect == EFFECT_POP_FRAME)
        return generator->frame.has_pointer;
    if (!is_register(instruction->operands, RSP) &&
        (instruction->effect == EFFECT_PUSH || instruction->effect == EFFECT_POP))
        return true;
    if (!is_register(instruction->operands, RSP) || instruction->operands->size != WORD)
        return false;
    if (instruction->effect == EFFECT_MOVE)
        return moves_by_constant(instruction) ||
               (generator->frame.has_pointer && right->kind != OPERAND_MEMORY && right->value.a == RBP &&
                right->value.b == REGISTER_ZERO);
    return right->kind == OPERAND_CONSTANT &&
           (instruction->effect == EFFECT_ADD || instruction->effect == EFFECT_SUBTRACT ||
            (instruction->effect == EFFECT_AND && right->value.constant < 0));
}

/* Another stack may lie on the other side of the shadow bit. */
void follow_stack_switch(struct generator *generator, const struct instruction *instruction) {
    struct buffer *code = &generator->code;
    if (!(instruction->written & only(RSP)) || stays_on_stack(generator, instruction))
        return;
    borrow_r11(generator);
    save_flags(code);
    emit_lea(code, 8, R11, at(RSP, SHADOW_SKEW));
    PUT(code, 0x49, 0x0f, 0xba, 0xfb, SHADOW_BIT); /* btc r11, SHADOW_BIT */
    emit(code, WIDE | SUBTRACT_FROM_REGISTER, R11, in_register(RSP));
    emit_store(code, 8, in_context(CONTEXT_STACK_SHADOW), R11);
    restore_flags(code);
    generator->shadowed = 0;
}
