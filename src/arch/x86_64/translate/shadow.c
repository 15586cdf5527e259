/*
 * MODE_SHADOW: checks each instruction against the shadow of abi/shadow.h, just before it runs.
 *
 * Nothing is logged, so r11 is free within a unit. It holds the shadow address of a base register
 * for as long as that register stays the same, and an access through it then costs a compare and a branch.
 * A new address is also compared with the stack pointer, in case its frame has ended.
 *
 * Only MODE_DEFINEDNESS looks at the current frame, at globals and at registers. An ordinary unit tests the
 * registers of a basic block at once. What it loads has passed a check, so from there on they stay defined.
 */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <string.h>

/* A base this close to a valid address is itself on the same side of the shadow bit. */
enum { NEAR = 1 << 16, LARGEST_INLINE = 64 };

/* The checks of one instruction. */
struct checks {
    struct generator *generator;
    const struct node *node;
    uint64_t untested; /* registers */
    bool has_saved_flags;
};

static bool follows_definedness(const struct generator *generator) {
    return generator->mode & MODE_DEFINEDNESS;
}

/* Anonymous code has no second form to leave for. */
static bool is_stepwise(const struct generator *generator) {
    return generator->mode & (MODE_STEPWISE | MODE_ANONYMOUS);
}

/* Then a pointer that leads below the stack pointer finds only what earlier calls left there. */
static bool has_dead_red_zone(const struct generator *generator) {
    return follows_definedness(generator) && generator->frame.spares_red_zone &&
           generator->frame.makes_calls && !generator->frame.may_use_red_zone;
}

static bool is_plain_term(unsigned term) {
    return term < GENERAL_REGISTERS || term == REGISTER_ZERO;
}

static bool is_segment(unsigned term) {
    return term == REGISTER_THREAD_POINTER || term == REGISTER_SECOND_BASE;
}

static bool is_simple(struct sum sum) {
    return is_plain_term(sum.a) && is_plain_term(sum.b) && sum.constant == (int32_t)sum.constant;
}

static bool is_in_frame(const struct generator *generator, struct sum sum) {
    return sum.a == RSP || (sum.a == RBP && generator->frame.has_pointer);
}

static bool is_global(struct sum sum) {
    return sum.a == REGISTER_BIAS ||
           (sum.a == REGISTER_ZERO &&
            (sum.b == REGISTER_ZERO || (sum.b < GENERAL_REGISTERS && sum.shift && sum.constant >= NEAR)));
}

static bool is_frame_slot(const struct generator *generator, const struct operation *step) {
    return step->code == OP_ACCESS && is_in_frame(generator, step->sum) && step->sum.b == REGISTER_ZERO &&
           step->size <= LARGEST_INLINE && step->sum.constant > -(1 << 30) && step->sum.constant < 1 << 30 &&
           (step->sum.a != RSP || step->sum.constant >= -STACK_RED_ZONE || !generator->frame.is_ordinary);
}

static const struct operation *steps_of(const struct generator *generator, const struct node *node) {
    return &generator->graph->steps[node->instruction.first_step];
}

static const struct node *block_end(const struct generator *generator) {
    return &generator->graph->nodes[generator->block->first_node + generator->block->node_count];
}

/* ---- Registers ---- */

void find_defined_registers(struct generator *generator) {
    const struct graph *graph = generator->graph;
    for (size_t i = 0; i < arrlenu(graph->blocks); i++)
        arrput(generator->defined_on_entry, has_entry(&graph->blocks[i]) ? 0 : UINT64_MAX);
    for (size_t i = 0; i < arrlenu(graph->order); i++) {
        const struct block *block = &graph->blocks[graph->order[i]];
        const struct edge *edge = &graph->edges[block->first_edge];
        uint64_t defined = generator->defined_on_entry[graph->order[i]];
        for (uint32_t j = 0; j <= block->node_count; j++) {
            const struct node *node = j < block->node_count ? &graph->nodes[block->first_node + j] : NULL;
            defined |= node ? registers_touched(&node->instruction) : 0;
            if (node && node->instruction.branch != BRANCH_CONDITIONAL)
                continue;
            if (edge->block != OUTSIDE)
                generator->defined_on_entry[edge->block] &= defined;
            edge++;
        }
    }
}

static uint64_t registers_to_test(struct generator *generator, const struct node *node) {
    uint64_t touched = registers_touched(&node->instruction);
    if (is_stepwise(generator))
        return touched;
    if (!generator->state.completed)
        generator->defined = generator->defined_on_entry[generator->block - generator->graph->blocks];
    if (!(touched & ~generator->defined))
        return 0;
    while (node->instruction.branch != BRANCH_CONDITIONAL && ++node < block_end(generator))
        touched |= registers_touched(&node->instruction);
    touched &= ~generator->defined;
    generator->defined |= touched;
    return touched;
}

static void fail_if(struct generator *generator, unsigned condition) {
    arrput(generator->shadow_branches, emit_jump_if(&generator->code, condition));
}

static void test_registers(struct generator *generator, uint32_t bits, int32_t offset) {
    if (!bits)
        return;
    unsigned first = (unsigned)__builtin_ctz(bits) / 8;
    if (bits >> 8 * first <= UINT8_MAX)
        emit_test(&generator->code, 1, in_context(offset + (int32_t)first), bits >> 8 * first);
    else
        emit_test(&generator->code, 4, in_context(offset), bits);
    fail_if(generator, IF_NOT_EQUAL);
}

/* ---- One check ---- */

void save_flags(struct buffer *code) {
    emit_store(code, 8, in_context(CONTEXT_SPILL_SCRATCH), RAX);
    emit_flags_to_rax(code);
}

void restore_flags(struct buffer *code) {
    emit_flags_from_rax(code);
    emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_SCRATCH));
}

/* Takes the branches since the last one. */
static struct shadow_detour *add_detour(const struct checks *checks) {
    struct generator *generator = checks->generator;
    const struct frame_facts *frame = &generator->frame;
    struct shadow_detour detour = {
        checks->node, (uint32_t)arrlenu(generator->shadow_branches),
        .stepwise = STEPWISE | (frame->is_ordinary ? STEPWISE_IS_ORDINARY : 0) |
                    (frame->spares_red_zone && frame->makes_calls ? STEPWISE_SPARES_RED_ZONE : 0) |
                    (frame->may_use_red_zone ? 0 : STEPWISE_RED_ZONE_IS_UNUSED),
        .has_saved_flags = checks->has_saved_flags};
    arrput(generator->shadow_detours, detour);
    return &arrlast(generator->shadow_detours);
}

static void begin_check(struct checks *checks) {
    struct generator *generator = checks->generator;
    save_program_r11(generator);
    if ((checks->has_saved_flags = checks->node->live_flags))
        save_flags(&generator->code);
    test_registers(generator, (uint32_t)checks->untested, CONTEXT_UNDEFINED);
    test_registers(generator, (uint32_t)(checks->untested >> 32), CONTEXT_UNDEFINED + 4);
    checks->untested = 0;
}

static void end_check(struct checks *checks) {
    add_detour(checks);
    if (checks->has_saved_flags)
        restore_flags(&checks->generator->code);
    checks->has_saved_flags = false;
}

static void fail_always(struct checks *checks) {
    borrow_r11(checks->generator);
    checks->generator->shadowed = 0;
    fail_if(checks->generator, ALWAYS);
    add_detour(checks);
}

static void compare_with_zero(struct generator *generator, struct location shadow, unsigned size) {
    for (unsigned done = 0, part = part_size(size, 8); done < size; done += part) {
        emit_with_constant(&generator->code, CMP, part, part_at(shadow, done, part, size), 0);
        fail_if(generator, IF_NOT_EQUAL);
    }
}

/* ---- The frame ---- */

/* Of an instruction that is known not to move the stack pointer in another way; else -1. */
static int32_t bytes_popped(const struct instruction *instruction) {
    const struct operand *right = right_of(instruction);
    bool to_stack_pointer = is_register(instruction->operands, RSP);
    if (!(instruction->written & only(RSP)))
        return 0;
    if (instruction->effect == EFFECT_POP && !to_stack_pointer && instruction->operands->size == 8)
        return 8;
    bool adds = instruction->effect == EFFECT_ADD && to_stack_pointer && instruction->operands->size == 8 &&
                right->kind == OPERAND_CONSTANT && right->value.constant < NEAR;
    return adds ? (int32_t)right->value.constant : -1;
}

static const struct operation *frame_load(const struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    if (!instruction->step_count || instruction->branch == BRANCH_RETURN)
        return NULL;
    const struct operation *step = steps_of(generator, node);
    return is_frame_slot(generator, step) && (step->flags & ACCESS_READ) ? step : NULL;
}

/* Flags are costly to save. So the loads that follow while they are live, as an epilogue's, are checked with
 * this instruction's own. Returns the first that is not. */
static const struct node *frame_checks_end(const struct generator *generator, const struct node *node) {
    const struct node *end = node + 1;
    bool stops = is_stepwise(generator);
    for (; !stops && node + 1 < block_end(generator) && node[1].live_flags; node++) {
        const struct instruction *instruction = &node->instruction;
        const struct operation *next = frame_load(generator, node + 1);
        stops = instruction->branch || instruction->special || bytes_popped(instruction) < 0 ||
                (instruction->access_flags & ACCESS_WRITE) ||
                ((instruction->written & only(RBP)) && generator->frame.has_pointer);
        end = next && !stops ? node + 2 : end;
    }
    return end;
}

static void check_frame_loads(struct checks *checks) {
    struct generator *generator = checks->generator;
    const struct node *node = checks->node;
    if (generator->state.completed && node < generator->stack_checked_until)
        return;
    bool is_needed_now = frame_load(generator, node) || checks->untested;
    const struct node *end =
        is_needed_now || !node->live_flags ? frame_checks_end(generator, node) : node + 1;
    generator->stack_checked_until = end;
    if (end == node + 1 && !frame_load(generator, node))
        return;
    borrow_r11(generator);
    begin_check(checks);
    for (int32_t popped = 0; node < end; popped += bytes_popped(&node->instruction), node++) {
        const struct operation *load = frame_load(generator, node);
        if (!load)
            continue;
        int32_t offset = (int32_t)load->sum.constant + (load->sum.a == RSP ? popped : 0);
        struct location shadow = stack_shadow(generator, &checks->node->instruction, load->sum.a, offset);
        if (checks->has_saved_flags && arrlenu(generator->sites) &&
            arrlast(generator->sites).code == generator->code.size)
            arrlast(generator->sites).state |= SITE_SCRATCH;
        compare_with_zero(generator, shadow, load->size);
    }
    end_check(checks);
}

static void test_remaining_registers(struct checks *checks) {
    if (!checks->untested)
        return;
    begin_check(checks);
    end_check(checks);
}

static void define_frame_slot(struct checks *checks, const struct operation *step) {
    struct generator *generator = checks->generator;
    test_remaining_registers(checks);
    emit_defining(
        &generator->code,
        stack_shadow(generator, &checks->node->instruction, step->sum.a, (int32_t)step->sum.constant),
        step->size);
}

/* ---- Other memory ---- */

/* r11 = the sum + `more`. */
static void load_address(struct generator *generator, struct sum sum, int32_t more) {
    if (sum.a == R11 || sum.b == R11)
        lend_r11(generator);
    borrow_r11(generator);
    if (sum.a == REGISTER_BIAS)
        return emit_source_address(generator, R11, (uint64_t)sum.constant + (uint64_t)(int64_t)more);
    struct location address = {.base = sum.a, .index = sum.b, .shift = sum.shift};
    bool fits = !__builtin_add_overflow(sum.constant, more, &address.displacement);
    address.displacement = fits ? address.displacement : (int32_t)sum.constant;
    emit_lea(&generator->code, 8, R11, address);
    if (!fits)
        emit_lea(&generator->code, 8, R11, at(R11, more));
}

/* r11 holds the address + `more`. */
static void compare_with_stack(struct checks *checks, int32_t more) {
    struct generator *generator = checks->generator;
    add_detour(checks);
    emit(&generator->code, WIDE | COMPARE, R11, in_context(CONTEXT_STACK_FLOOR));
    fail_if(generator, IF_NOT_BELOW);
    struct shadow_detour *detour = add_detour(checks);
    detour->kind = SHADOW_NEAR_STACK;
    detour->excess = more - (has_dead_red_zone(generator) ? 0 : STACK_RED_ZONE);
    detour->back = generator->code.size;
}

static void add_segment_base(struct buffer *code, unsigned segment) {
    emit(code, WIDE | ADD_TO_REGISTER, R11,
         in_context(segment == REGISTER_THREAD_POINTER ? CONTEXT_FS_BASE : CONTEXT_GS_BASE));
}

static unsigned whole_size(const struct operation *step) {
    return step->size * (step->code == OP_VECTOR ? step->vector.elements : 1U);
}

/* A wild pointer may fault here already, which then counts as the instruction's own fault. */
static void compare_shadow(struct checks *checks, const struct operation *step, struct location shadow) {
    struct generator *generator = checks->generator;
    bool defines = follows_definedness(generator) && step->code == OP_ACCESS && !(step->flags & ACCESS_READ);
    struct unit_site site = start_site(generator, &checks->node->instruction);
    site.state = checks->has_saved_flags ? SITE_SCRATCH : 0;
    site.reg = RAX;
    if (defines)
        add_detour(checks);
    for (unsigned done = 0, size = whole_size(step), part = part_size(size, 8); done < size; done += part) {
        add_site(generator, site);
        compare_with_zero(generator, part_at(shadow, done, part, size), part);
    }
    if (!defines)
        return;
    struct shadow_detour *detour = add_detour(checks);
    detour->stored = shadow;
    detour->kind = SHADOW_FIRST_STORE;
    detour->size = step->size;
    detour->back = generator->code.size;
}

/* `sum` is simple or a global's, and counts from the base of `segment` unless that is REGISTER_ZERO. */
static void check_inline(struct checks *checks, const struct operation *step, struct sum sum,
                         unsigned segment) {
    struct generator *generator = checks->generator;
    bool by_base = !is_segment(segment) && sum.b == REGISTER_ZERO && sum.a < GENERAL_REGISTERS &&
                   sum.constant > -NEAR && sum.constant < NEAR;
    bool is_ready = by_base && generator->state.r11_borrowed && generator->shadowed == only(sum.a);
    bool may_leave_frame =
        !is_in_frame(generator, sum) || (sum.b != REGISTER_ZERO && has_dead_red_zone(generator));
    bool may_be_dead =
        generator->frame.is_ordinary && !is_segment(segment) && !is_global(sum) && may_leave_frame;
    int32_t to_shadow = SHADOW_SKEW - (by_base ? (int32_t)sum.constant : 0);
    if (!is_ready)
        load_address(generator, sum, to_shadow);
    generator->shadowed = by_base ? only(sum.a) : 0;
    begin_check(checks);
    if (is_segment(segment))
        add_segment_base(&generator->code, segment);
    if (may_be_dead && !is_ready && !(generator->above_stack & generator->shadowed))
        compare_with_stack(checks, to_shadow);
    generator->above_stack |= generator->shadowed;
    if (!is_ready)
        PUT(&generator->code, 0x49, 0x0f, 0xba, 0xfb, SHADOW_BIT); /* btc r11, SHADOW_BIT */
    compare_shadow(checks, step, at(R11, by_base ? (int32_t)sum.constant : 0));
    end_check(checks);
}

/* The first of the steps that work out the address of this one. */
static const struct operation *first_step_for(const struct operation *step) {
    while (step->sum.a == REGISTER_TEMPORARY || step->sum.b == REGISTER_TEMPORARY)
        step--;
    return step;
}

/* Through a segment, with 32 bits, or by xlat, clzero or bt. */
static void check_unusual_access(struct checks *checks, const struct operation *step) {
    enum { THREAD_HEADER = 0x38 }; /* with the thread pointer and the stack protector's canary */
    const struct operation *first = first_step_for(step);
    struct sum offset =
        first == step ? (struct sum){step->sum.a, REGISTER_ZERO, 0, step->sum.constant} : first->sum;
    bool is_plain_offset =
        is_segment(step->sum.b) && is_simple(offset) && step->code == OP_ACCESS &&
        (first == step || (first + 1 == step && first->code == OP_ADD && !first->is_narrow));
    if (step->sum.b == REGISTER_THREAD_POINTER && step->sum.a == REGISTER_ZERO &&
        (uint64_t)step->sum.constant < THREAD_HEADER)
        return;
    if (is_plain_offset && step->size <= LARGEST_INLINE)
        check_inline(checks, step, offset, step->sum.b);
    else
        fail_always(checks);
}

/* Return addresses and the dynamic linker's tables are taken to be defined. */
static bool needs_check(const struct generator *generator, const struct node *node,
                        const struct operation *step) {
    unsigned branch = node->instruction.branch;
    if (step->code > OP_VECTOR || branch == BRANCH_RETURN ||
        (branch == BRANCH_INDIRECT_JUMP && step->sum.a == REGISTER_BIAS))
        return false;
    bool passes_red_zone = step->sum.a == RSP && step->sum.b == REGISTER_ZERO &&
                           step->sum.constant < -STACK_RED_ZONE && generator->frame.is_ordinary;
    return follows_definedness(generator) || step->code != OP_ACCESS || is_segment(step->sum.b) ||
           passes_red_zone || !(is_global(step->sum) || is_in_frame(generator, step->sum));
}

static void check_step(struct checks *checks, const struct operation *step) {
    struct generator *generator = checks->generator;
    bool is_plain_global = step->sum.a == REGISTER_BIAS && step->sum.b == REGISTER_ZERO;
    if (!needs_check(generator, checks->node, step) || step == frame_load(generator, checks->node))
        return;
    if (is_frame_slot(generator, step) && !(step->flags & ACCESS_READ))
        define_frame_slot(checks, step);
    else if (step->code != OP_STRING && !is_simple(step->sum) && !is_plain_global)
        check_unusual_access(checks, step);
    else if (step->code == OP_STRING || whole_size(step) > LARGEST_INLINE ||
             (step->code == OP_VECTOR && index_size(&step->vector)) ||
             (step->sum.a == RSP && step->sum.b == REGISTER_ZERO && step->sum.constant < -STACK_RED_ZONE))
        fail_always(checks);
    else
        check_inline(checks, step, step->sum, REGISTER_ZERO);
}

/* ---- One instruction ---- */

/* valgrind.h marks one with four rotations of rdi that cancel out, and then `xchg rbx, rbx`. */
bool is_client_request(const struct generator *generator, const struct instruction *instruction) {
    static const char rotations[16] = "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";
    return is_encoded_as(instruction, "\x48\x87\xdb") &&
           instruction->pc - generator->graph->source->range.start >= sizeof rotations &&
           memcmp(instruction->bytes - sizeof rotations, rotations, sizeof rotations) == 0;
}

/* These always need the runtime, and make no register undefined. So any unit can call it and go on. */
static bool always_calls_runtime(const struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    return is_client_request(generator, instruction) ||
           (instruction->repeats && instruction->stores_off_stack);
}

static void go_on_after_runtime(struct generator *generator, size_t first_detour) {
    for (size_t i = first_detour; i < arrlenu(generator->shadow_detours); i++)
        generator->shadow_detours[i].resume = generator->code.size;
    generator->shadowed = 0;
}

void check_shadow(struct generator *generator, const struct node *node) {
    const struct instruction *instruction = &node->instruction;
    struct checks checks = {generator, node};
    if (!generator->state.completed || is_stepwise(generator))
        generator->above_stack = 0;
    if (follows_definedness(generator)) {
        mark_red_zone(generator, instruction);
        checks.untested = registers_to_test(generator, node);
    }
    size_t first_detour = arrlenu(generator->shadow_detours);
    if (is_stepwise(generator))
        borrow_r11(generator);
    if (always_calls_runtime(generator, node)) {
        test_remaining_registers(&checks);
        first_detour = is_stepwise(generator) ? first_detour : arrlenu(generator->shadow_detours);
        fail_always(&checks);
    } else {
        if (follows_definedness(generator))
            check_frame_loads(&checks);
        for (uint32_t i = 0; i < instruction->step_count; i++)
            check_step(&checks, &steps_of(generator, node)[i]);
        test_remaining_registers(&checks);
    }
    if (is_stepwise(generator) || always_calls_runtime(generator, node))
        go_on_after_runtime(generator, first_detour);
    prepare_new_frame(generator, node);
    generator->shadowed &= ~instruction->written;
    generator->above_stack &= instruction->written & only(RSP) ? 0 : ~instruction->written;
}
