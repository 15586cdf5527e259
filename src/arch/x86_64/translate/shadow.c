/*
 * MODE_SHADOW: checks each access against the shadow of abi/shadow.h, just before it runs.
 *
 * Nothing is logged, so r11 is free within a unit. It holds the shadow address of a base register
 * for as long as that register stays the same, and an access through it then costs a compare and a branch.
 * A new address is also compared with the stack pointer, in case its frame has ended. Accesses to the current
 * frame and to globals are left alone.
 */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <string.h>

/* A base this close to a valid address is itself on the same side of the shadow bit. */
enum { NEAR = 1 << 16, LARGEST_INLINE = 64 };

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

/* For a simple sum. */
static bool may_be_in_heap(const struct generator *generator, const struct operation *step) {
    const struct sum *sum = &step->sum;
    bool is_global =
        sum->a == REGISTER_ZERO && (sum->b == REGISTER_ZERO || (sum->shift && sum->constant >= NEAR));
    return step->code == OP_VECTOR || (!is_global && !is_in_frame(generator, *sum));
}

static struct shadow_site site_for(const struct generator *generator, const struct instruction *instruction,
                                   const struct operation *step, enum site_task task) {
    return (struct shadow_site){
        .size = (uint16_t)step->size,
        .pc = (int32_t)(instruction->pc - generator->origin),
        .displacement = (int32_t)step->sum.constant,
        .base = step->sum.a,
        .index = step->sum.b,
        .shift = step->sum.shift & 3U,
        .task = task & 7,
        .flags = step->flags,
    };
}

/* r11 = the sum + `more`. */
static void load_address(struct generator *generator, struct sum sum, int32_t more) {
    if (sum.a == R11 || sum.b == R11)
        lend_r11(generator);
    borrow_r11(generator);
    struct location address = {.base = sum.a, .index = sum.b, .shift = sum.shift};
    bool fits = !__builtin_add_overflow(sum.constant, more, &address.displacement);
    address.displacement = fits ? address.displacement : (int32_t)sum.constant;
    emit_lea(&generator->code, 8, R11, address);
    if (!fits)
        emit_lea(&generator->code, 8, R11, at(R11, more));
}

/* r11 holds an address + STACK_RED_ZONE, and is left with that + `more`. */
static void compare_with_stack_pointer(struct generator *generator, int32_t more) {
    struct buffer *code = &generator->code;
    emit(code, WIDE | SUBTRACT_FROM_REGISTER, R11, in_register(RSP));
    emit(code, WIDE | COMPARE, R11, in_context(CONTEXT_NEGATED_STACK_REACH));
    arrput(generator->shadow_branches, emit_jump_if(code, IF_NOT_BELOW));
    emit_lea(code, 8, R11, (struct location){.base = RSP, .index = R11, .displacement = more});
}

static void add_segment_base(struct buffer *code, unsigned segment) {
    emit(code, WIDE | ADD_TO_REGISTER, R11,
         in_context(segment == REGISTER_THREAD_POINTER ? CONTEXT_FS_BASE : CONTEXT_GS_BASE));
}

/* A wild pointer may fault here already, which then counts as the instruction's own fault. */
static void emit_comparisons(struct generator *generator, const struct instruction *instruction,
                             struct location shadow, unsigned size, bool saved_flags) {
    unsigned step = size >= 8 ? 8 : 1U << (31 - __builtin_clz(size));
    struct unit_site site = start_site(generator, instruction);
    site.state = saved_flags ? SITE_SCRATCH : 0;
    site.reg = RAX;
    for (unsigned done = 0; done < size; done += step) {
        struct location part = shadow;
        part.displacement += (int32_t)(done + step > size ? size - step : done);
        add_site(generator, site);
        emit_with_constant(&generator->code, CMP, step, part, 0);
        arrput(generator->shadow_branches, emit_jump_if(&generator->code, IF_NOT_EQUAL));
    }
}

static void add_shadow_detour(struct generator *generator, const struct instruction *instruction,
                              const struct operation *step, struct shadow_site site) {
    site.resume = generator->code.size & 0xffffff;
    arrput(generator->shadow_detours,
           ((struct shadow_detour){site, step, instruction, (uint32_t)arrlenu(generator->shadow_branches)}));
}

/* `sum` is simple, and counts from the base of `segment` unless that is REGISTER_ZERO. */
static void check_inline(struct generator *generator, const struct node *node, const struct operation *step,
                         struct sum sum, unsigned segment) {
    struct buffer *code = &generator->code;
    const struct instruction *instruction = &node->instruction;
    bool has_elements = step->code == OP_VECTOR, flags_are_live = node->live_flags;
    unsigned size = step->size * (has_elements ? step->vector.elements : 1U);
    struct shadow_site site = site_for(generator, instruction, step,
                                       is_segment(segment) ? TASK_COMPUTED
                                       : has_elements      ? TASK_VECTOR
                                                           : TASK_ACCESS);
    bool by_base = !is_segment(segment) && sum.b == REGISTER_ZERO && sum.a != REGISTER_ZERO &&
                   sum.constant > -NEAR && sum.constant < NEAR;
    bool is_ready = by_base && generator->state.r11_borrowed && generator->shadowed == only(sum.a);
    bool may_be_dead = generator->frame.is_ordinary && !is_segment(segment) && !is_in_frame(generator, sum);
    int32_t to_shadow = SHADOW_SKEW - (by_base ? (int32_t)sum.constant : 0);
    if (!is_ready)
        load_address(generator, sum, may_be_dead ? STACK_RED_ZONE : to_shadow);
    generator->shadowed = by_base ? only(sum.a) : 0;
    if (flags_are_live) {
        emit_store(code, 8, in_context(CONTEXT_SPILL_SCRATCH), RAX);
        emit_flags_to_rax(code);
    }
    if (is_segment(segment))
        add_segment_base(code, segment);
    if (!is_ready && may_be_dead)
        compare_with_stack_pointer(generator, to_shadow - STACK_RED_ZONE);
    if (!is_ready)
        PUT(code, 0x49, 0x0f, 0xba, 0xfb, SHADOW_BIT); /* btc r11, SHADOW_BIT */
    emit_comparisons(generator, instruction, at(R11, by_base ? (int32_t)sum.constant : 0), size,
                     flags_are_live);
    site.has_saved_flags = flags_are_live;
    add_shadow_detour(generator, instruction, step, site);
    if (flags_are_live) {
        emit_flags_from_rax(code);
        emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_SCRATCH));
    }
}

static void check_in_runtime(struct generator *generator, const struct instruction *instruction,
                             const struct operation *step, enum site_task task) {
    borrow_r11(generator);
    generator->shadowed = 0;
    arrput(generator->shadow_branches, emit_jump(&generator->code));
    add_shadow_detour(generator, instruction, step, site_for(generator, instruction, step, task));
}

/* The first of the steps that work out the address of this one. */
static const struct operation *first_step_for(const struct operation *step) {
    while (step->sum.a == REGISTER_TEMPORARY || step->sum.b == REGISTER_TEMPORARY)
        step--;
    return step;
}

/* Through a segment, with 32 bits, or by xlat, clzero or bt. */
static void check_unusual_access(struct generator *generator, const struct node *node,
                                 const struct operation *step) {
    enum { THREAD_HEADER = 0x38 }; /* with the thread pointer and the stack protector's canary */
    const struct operation *first = first_step_for(step);
    struct sum offset =
        first == step ? (struct sum){step->sum.a, REGISTER_ZERO, 0, step->sum.constant} : first->sum;
    bool is_plain_offset =
        is_segment(step->sum.b) && is_simple(offset) &&
        (first == step || (first + 1 == step && first->code == OP_ADD && !first->is_narrow));
    for (const struct operation *each = first; each <= step; each++)
        if (each->sum.a == REGISTER_BIAS)
            return;
    if (step->sum.b == REGISTER_THREAD_POINTER && step->sum.a == REGISTER_ZERO &&
        (uint64_t)step->sum.constant < THREAD_HEADER)
        return;
    if (is_plain_offset && step->size <= LARGEST_INLINE)
        check_inline(generator, node, step, offset, step->sum.b);
    else if (first != step || is_segment(step->sum.b))
        check_in_runtime(generator, &node->instruction, step, TASK_COMPUTED);
}

static void check_step(struct generator *generator, const struct node *node, const struct operation *step) {
    const struct instruction *instruction = &node->instruction;
    bool has_elements = step->code == OP_VECTOR;
    unsigned size = step->size * (has_elements ? step->vector.elements : 1U);
    if (step->code == OP_STRING)
        return check_in_runtime(generator, instruction, step, TASK_STRING);
    if (step->code == OP_ACCESS && !is_simple(step->sum))
        return check_unusual_access(generator, node, step);
    if (step->code > OP_VECTOR || !is_simple(step->sum))
        return;
    bool passes_red_zone = !has_elements && step->sum.a == RSP && step->sum.b == REGISTER_ZERO &&
                           step->sum.constant < -STACK_RED_ZONE && generator->frame.is_ordinary;
    if (!passes_red_zone && !may_be_in_heap(generator, step))
        return;
    if (passes_red_zone || size > LARGEST_INLINE || (has_elements && step->vector.layout >= VECTOR_INDEX_32))
        check_in_runtime(generator, instruction, step, has_elements ? TASK_VECTOR : TASK_ACCESS);
    else
        check_inline(generator, node, step, step->sum, REGISTER_ZERO);
}

/* valgrind.h marks one with four rotations of rdi that cancel out, and then `xchg rbx, rbx`. */
static bool is_client_request(const struct generator *generator, const struct instruction *instruction) {
    static const char rotations[16] = "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";
    return is_encoded_as(instruction, "\x48\x87\xdb") &&
           instruction->pc - generator->graph->source->range.start >= sizeof rotations &&
           memcmp(instruction->bytes - sizeof rotations, rotations, sizeof rotations) == 0;
}

void check_shadow(struct generator *generator, const struct node *node) {
    static const struct operation no_access = {.sum = {REGISTER_ZERO, REGISTER_ZERO}};
    const struct instruction *instruction = &node->instruction;
    for (uint32_t i = 0; i < instruction->step_count; i++)
        check_step(generator, node, &generator->graph->steps[instruction->first_step + i]);
    clear_new_frame(generator, instruction);
    if (is_client_request(generator, instruction))
        check_in_runtime(generator, instruction, &no_access, TASK_REQUEST);
    generator->shadowed &= ~instruction->written;
}

static void save_vector_operands(struct buffer *code, const struct instruction *instruction,
                                 const struct operation *step) {
    const struct vector_access *vector = &step->vector;
    unsigned mask_size =
        vector->mask == MASK_BITS ? (vector->elements <= 16 ? 2U : 8U) : vector->elements * step->size;
    emit_load(code, 8, CURSOR, in_context(CONTEXT_PARKED_CURSOR));
    emit_store_vector(code, at(CURSOR, VECTOR_MASK_AT), vector->mask_register, mask_size,
                      encoding_of(instruction)->is_legacy);
    if (vector->layout >= VECTOR_INDEX_32)
        emit_store_vector(code, at(CURSOR, VECTOR_INDICES_AT), vector->index_register,
                          vector->elements * index_size(vector), false);
}

static void emit_steps(struct buffer *code, const struct operation *last) {
    for (const struct operation *step = first_step_for(last); step <= last; step++) {
        struct shadow_step packed = {step->code,  step->is_narrow, step->sum.a,
                                     step->sum.b, step->sum.shift, step->sum.constant};
        put_bytes(code, &packed, sizeof packed);
    }
}

void emit_shadow_detours(struct generator *generator) {
    struct buffer *code = &generator->code;
    uint32_t branch = 0, way_out = code->size;
    if (generator->shadow_detours)
        emit_jump_through(code, in_context(CONTEXT_SHADOW_ROUTINE));
    for (size_t i = 0; i < arrlenu(generator->shadow_detours); i++) {
        struct shadow_detour *detour = &generator->shadow_detours[i];
        const struct vector_access *vector = &detour->step->vector;
        while (branch < detour->branches_end)
            set_target(code, generator->shadow_branches[branch++], code->size);
        if (detour->site.task == TASK_VECTOR)
            save_vector_operands(code, detour->instruction, detour->step);
        emit_lea(code, 8, R11, at(RIP, 0));
        uint32_t reference = code->size;
        set_target(code, emit_jump(code), way_out);
        set_target(code, reference, code->size);
        detour->site.offset = code->size & 0xffffff;
        put_bytes(code, &detour->site, sizeof detour->site);
        if (detour->site.task == TASK_VECTOR)
            put_bytes(code, vector, sizeof *vector);
        if (detour->site.task == TASK_COMPUTED)
            emit_steps(code, detour->step);
    }
    arrfree(generator->shadow_detours);
    arrfree(generator->shadow_branches);
}
