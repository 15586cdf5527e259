/*
 * FLAVOUR_SHADOW: checks each access against the shadow of abi/shadow.h, just before it runs.
 *
 * Nothing is logged, so r11 is free within a unit. It holds the shadow address of a base register
 * for as long as that register stays the same, and an access through it then costs a compare and a branch.
 * Accesses to the stack, to globals and to thread-local variables cannot be in the heap, and are left alone.
 */
#include "x86/generator.h"

#include <stb_ds.h>
#include <string.h>

/* A base this close to a valid address is itself on the same side of the shadow bit. */
enum { NEAR = 1 << 16, LARGEST_INLINE = 64 };

static bool is_encoded_as(const struct instruction *instruction, const char *bytes) {
    return instruction->length == strlen(bytes) &&
           memcmp(instruction->bytes, bytes, instruction->length) == 0;
}

bool has_frame_pointer(const struct graph *graph) {
    bool is_set = false;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        const struct instruction *instruction = &graph->nodes[i].instruction;
        bool sets = is_encoded_as(instruction, "\x48\x89\xe5"); /* mov rbp, rsp */
        bool restores =
            is_encoded_as(instruction, "\x5d") || is_encoded_as(instruction, "\xc9"); /* pop rbp, leave */
        if ((instruction->written & only(RBP)) && !sets && !restores)
            return false;
        is_set |= sets;
    }
    return is_set;
}

static bool is_register(unsigned term) {
    return term < GENERAL_REGISTERS || term == REGISTER_ZERO;
}

static bool may_be_in_heap(const struct generator *generator, const struct step *step) {
    const struct sum *sum = &step->sum;
    if (step->operation == OP_STRING)
        return !(step->flags & STRING_SOURCE_FS);
    if (!is_register(sum->a) || !is_register(sum->b) || sum->constant != (int32_t)sum->constant)
        return false;
    if (step->operation == OP_VECTOR)
        return true;
    bool is_global =
        sum->a == REGISTER_ZERO && (sum->b == REGISTER_ZERO || (sum->shift && sum->constant >= NEAR));
    return step->operation == OP_ACCESS && !is_global && sum->a != RSP &&
           !(sum->a == RBP && generator->has_frame_pointer);
}

static struct shadow_site site_for(const struct generator *generator, const struct instruction *instruction,
                                   const struct step *step, enum site_task task) {
    return (struct shadow_site){
        .size = step->size,
        .pc = (int32_t)(instruction->pc - generator->origin),
        .displacement = (int32_t)step->sum.constant,
        .base = step->sum.a,
        .index = step->sum.b,
        .shift = step->sum.shift & 3U,
        .task = task & 3,
        .flags = step->flags,
    };
}

static void load_shadow_address(struct generator *generator, struct sum sum) {
    if (sum.a == R11 || sum.b == R11)
        lend_r11(generator);
    borrow_r11(generator);
    struct operand address = {.base = sum.a, .index = sum.b, .shift = sum.shift};
    bool fits = !__builtin_add_overflow(sum.constant, SHADOW_SKEW, &address.displacement);
    address.displacement = fits ? address.displacement : (int32_t)sum.constant;
    emit_lea(&generator->code, 8, R11, address);
    if (!fits)
        emit_lea(&generator->code, 8, R11, at(R11, SHADOW_SKEW));
}

/* A wild pointer may fault here already, which then counts as the instruction's own fault. */
static void emit_comparisons(struct generator *generator, const struct instruction *instruction,
                             struct operand shadow, unsigned size, bool saved_flags) {
    unsigned step = size >= 8 ? 8 : 1U << (31 - __builtin_clz(size));
    struct unit_site site = start_site(generator, instruction);
    site.state = saved_flags ? SITE_SCRATCH : 0;
    site.reg = RAX;
    for (unsigned done = 0; done < size; done += step) {
        struct operand part = shadow;
        part.displacement += (int32_t)(done + step > size ? size - step : done);
        add_site(generator, site);
        emit_compare_zero(&generator->code, step, part);
        arrput(generator->shadow_branches, emit_jump_if(&generator->code, IF_NOT_EQUAL));
    }
}

static void add_shadow_detour(struct generator *generator, const struct instruction *instruction,
                              const struct step *step, struct shadow_site site) {
    site.resume = generator->code.size & 0xffffff;
    arrput(generator->shadow_detours,
           ((struct shadow_detour){site, step, instruction, (uint32_t)arrlenu(generator->shadow_branches)}));
}

static void check_inline(struct generator *generator, const struct instruction *instruction,
                         const struct step *step, unsigned size, bool flags_are_live) {
    struct code *code = &generator->code;
    struct sum sum = step->sum;
    struct shadow_site site =
        site_for(generator, instruction, step, step->operation == OP_VECTOR ? TASK_VECTOR : TASK_ACCESS);
    bool by_base =
        sum.b == REGISTER_ZERO && sum.a != REGISTER_ZERO && sum.constant > -NEAR && sum.constant < NEAR;
    bool is_ready = by_base && generator->state.r11_borrowed && generator->shadowed == only(sum.a);
    if (!is_ready)
        load_shadow_address(generator, by_base ? (struct sum){sum.a, REGISTER_ZERO, 0, 0} : sum);
    generator->shadowed = by_base ? only(sum.a) : 0;
    if (flags_are_live) {
        emit_store(code, 8, in_context(CONTEXT_SPILL_SCRATCH), RAX);
        emit_flags_to_rax(code);
    }
    if (!is_ready)
        EMIT(code, 0x49, 0x0f, 0xba, 0xfb, SHADOW_BIT); /* btc r11, SHADOW_BIT */
    emit_comparisons(generator, instruction, at(R11, by_base ? (int32_t)sum.constant : 0), size,
                     flags_are_live);
    site.has_flags_in_rax = flags_are_live;
    add_shadow_detour(generator, instruction, step, site);
    if (flags_are_live) {
        emit_flags_from_rax(code);
        emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_SCRATCH));
    }
}

static void check_in_runtime(struct generator *generator, const struct instruction *instruction,
                             const struct step *step, enum site_task task) {
    borrow_r11(generator);
    generator->shadowed = 0;
    arrput(generator->shadow_branches, emit_jump(&generator->code));
    add_shadow_detour(generator, instruction, step, site_for(generator, instruction, step, task));
}

static void check_step(struct generator *generator, const struct instruction *instruction,
                       const struct step *step, bool flags_are_live) {
    bool is_vector = step->operation == OP_VECTOR;
    unsigned size = step->size * (is_vector ? step->vector.elements : 1U);
    if (step->operation == OP_STRING)
        check_in_runtime(generator, instruction, step, TASK_STRING);
    else if (size > LARGEST_INLINE || (is_vector && step->vector.layout >= VECTOR_INDEX_32))
        check_in_runtime(generator, instruction, step, is_vector ? TASK_VECTOR : TASK_ACCESS);
    else
        check_inline(generator, instruction, step, size, flags_are_live);
}

/* valgrind.h marks one with four rotations of rdi that cancel out, and then `xchg rbx, rbx`. */
static bool is_client_request(const struct generator *generator, const struct instruction *instruction) {
    static const char rotations[16] = "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";
    return is_encoded_as(instruction, "\x48\x87\xdb") &&
           instruction->pc - generator->graph->source->range.start >= sizeof rotations &&
           memcmp(instruction->bytes - sizeof rotations, rotations, sizeof rotations) == 0;
}

void check_shadow(struct generator *generator, const struct node *node) {
    static const struct step no_access = {.sum = {REGISTER_ZERO, REGISTER_ZERO}};
    const struct instruction *instruction = &node->instruction;
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        const struct step *step = &generator->graph->steps[instruction->first_step + i];
        if (may_be_in_heap(generator, step))
            check_step(generator, instruction, step, node->live_flags);
    }
    if (is_client_request(generator, instruction))
        check_in_runtime(generator, instruction, &no_access, TASK_REQUEST);
    generator->shadowed &= (register_set)~instruction->written;
}

static void save_vector_operands(struct code *code, const struct instruction *instruction,
                                 const struct step *step) {
    const struct vector_access *vector = &step->vector;
    unsigned mask_size =
        vector->mask == MASK_BITS ? (vector->elements <= 16 ? 2U : 8U) : vector->elements * step->size;
    emit_load(code, 8, CURSOR, in_context(CONTEXT_PARKED_CURSOR));
    emit_store_vector(code, at(CURSOR, VECTOR_MASK_AT), vector->mask_register, mask_size,
                      instruction->is_legacy_encoded);
    if (vector->layout >= VECTOR_INDEX_32)
        emit_store_vector(code, at(CURSOR, VECTOR_INDICES_AT), vector->index_register,
                          vector->elements * (vector->layout == VECTOR_INDEX_32 ? 4U : 8U), false);
}

void emit_shadow_detours(struct generator *generator) {
    struct code *code = &generator->code;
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
        emit_bytes(code, &detour->site, sizeof detour->site);
        if (detour->site.task == TASK_VECTOR)
            EMIT(code, vector->elements, vector->layout, vector->mask, vector->index_shift);
    }
    arrfree(generator->shadow_detours);
    arrfree(generator->shadow_branches);
}
