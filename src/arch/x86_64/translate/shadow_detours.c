/* MODE_SHADOW: the code for failed checks, which is kept out of the way. */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <stdlib.h>

/* Where the unit's shared code lies, once it is out; else 0. */
struct ways_out {
    uint32_t to_runtime, to_stepwise[2 * STEPWISE_RED_ZONE_IS_UNUSED]; /* by enum stepwise_flag */
};

void emit_defining(struct buffer *code, struct location shadow, unsigned size) {
    for (unsigned done = 0, part = part_size(size, 8); done < size; done += part)
        emit_store_constant(code, part, part_at(shadow, done, part, size), SHADOW_DEFINED);
}

static void emit_site(struct generator *generator, const struct shadow_detour *detour, uint32_t to_runtime) {
    struct buffer *code = &generator->code, replay = {0};
    const struct instruction *instruction = &detour->node->instruction;
    emit_lea(code, 8, R11, at(RIP, 0));
    uint32_t reference = code->size;
    set_target(code, emit_jump(code), to_runtime);
    emit_padding(code, _Alignof(struct shadow_site));
    set_target(code, reference, code->size);
    struct shadow_site site = {code->size,
                               detour->resume,
                               (int32_t)(instruction->pc - generator->origin),
                               (uint8_t)instruction->step_count,
                               is_client_request(generator, instruction),
                               generator->frame.is_ordinary,
                               (detour->stepwise & STEPWISE_SPARES_RED_ZONE) &&
                                   (detour->stepwise & STEPWISE_RED_ZONE_IS_UNUSED)};
    if (generator->mode & MODE_DEFINEDNESS)
        site.rule = derive_rule(generator->graph, instruction, &replay);
    put_bytes(code, &site, sizeof site);
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        struct operation step = generator->graph->steps[instruction->first_step + i];
        if (step.sum.a == REGISTER_BIAS)
            step.sum.constant = (int64_t)((uint64_t)step.sum.constant - instruction->pc);
        put_bytes(code, &step, sizeof step);
    }
    put_bytes(code, replay.bytes, replay.size);
    free(replay.bytes);
}

/* The second takes the pc in r11, and looks it up as an indirect branch would. */
static void emit_way_out(struct buffer *code, const struct shadow_detour *detour, struct ways_out *ways) {
    if (detour->resume && !ways->to_runtime) {
        ways->to_runtime = code->size;
        emit_jump_through(code, in_context(CONTEXT_SHADOW_ROUTINE));
    } else if (!detour->resume && !ways->to_stepwise[detour->stepwise]) {
        ways->to_stepwise[detour->stepwise] = code->size;
        emit_store_constant(code, 1, in_context(CONTEXT_STEPWISE), detour->stepwise);
        emit_store(code, 8, in_context(CONTEXT_SPILL_SCRATCH), R11);
        emit_load(code, 8, CURSOR, in_context(CONTEXT_PARKED_CURSOR));
        emit_store(code, 8, at(CURSOR, EDGE_RCX), RCX);
        emit_store(code, 8, at(CURSOR, EDGE_RAX), RAX);
        emit_load(code, 8, RAX, in_context(CONTEXT_SPILL_SCRATCH));
        emit_jump_through(code, emit_lookup(code, CONTEXT_STEPWISE_TABLE));
    }
}

/* Gives where to go without saved flags, and with them. */
static void emit_failure(struct generator *generator, const struct shadow_detour *detour,
                         struct ways_out *ways, uint32_t targets[2]) {
    emit_way_out(&generator->code, detour, ways);
    targets[true] = generator->code.size;
    if (detour->node->live_flags)
        restore_flags(&generator->code);
    targets[false] = generator->code.size;
    if (detour->resume)
        return emit_site(generator, detour, ways->to_runtime);
    emit_source_address(generator, R11, detour->node->instruction.pc);
    set_target(&generator->code, emit_jump(&generator->code), ways->to_stepwise[detour->stepwise]);
}

static void branch_back_if(struct buffer *code, unsigned condition, uint32_t target) {
    if (code->size + 2 - target <= -INT8_MIN)
        land_short(code, emit_short(code, SHORT_IF | condition), target);
    else
        set_target(code, emit_jump_if(code, condition), target);
}

/* Most such addresses are in a frame that is live. Returns where this starts. */
static uint32_t emit_depth_check(struct buffer *code, const struct shadow_detour *detour, uint32_t failure) {
    uint32_t start = code->size;
    emit_add(code, in_register(R11), -detour->excess);
    emit(code, WIDE | SUBTRACT_FROM_REGISTER, R11, in_register(RSP));
    emit(code, WIDE | COMPARE, R11, in_context(CONTEXT_NEGATED_STACK_REACH));
    branch_back_if(code, IF_NOT_BELOW, failure);
    emit_lea(code, 8, R11, indexed(RSP, R11, 0, detour->excess));
    set_target(code, emit_jump(code), detour->back);
    return start;
}

/* A store to undefined memory is common, and needs no runtime. Returns where this starts. */
static uint32_t emit_first_store(struct buffer *code, const struct shadow_detour *detour, uint32_t failure) {
    uint32_t start = code->size, size = detour->size;
    for (unsigned done = 0, part = part_size(size, 4); done < size; done += part) {
        emit_test(code, part, part_at(detour->stored, done, part, size),
                  (uint32_t)EVERY_BYTE * SHADOW_FORBIDDEN);
        branch_back_if(code, IF_NOT_EQUAL, failure);
    }
    emit_defining(code, detour->stored, size);
    set_target(code, emit_jump(code), detour->back);
    return start;
}

void emit_shadow_detours(struct generator *generator) {
    struct ways_out ways = {0};
    const struct shadow_detour *last = NULL;
    uint32_t branch = 0, failures[2] = {0}; /* by whether the flags are saved */
    for (size_t i = 0; i < arrlenu(generator->shadow_detours); i++) {
        const struct shadow_detour *detour = &generator->shadow_detours[i];
        if (branch == detour->branches_end)
            continue;
        if (!last || last->node != detour->node || last->resume != detour->resume)
            emit_failure(generator, last = detour, &ways, failures);
        uint32_t target = failures[detour->has_saved_flags];
        if (detour->kind != SHADOW_FAILURE)
            target = (detour->kind == SHADOW_FIRST_STORE ? emit_first_store : emit_depth_check)(
                &generator->code, detour, target);
        while (branch < detour->branches_end)
            set_target(&generator->code, generator->shadow_branches[branch++], target);
    }
    arrfree(generator->shadow_detours);
    arrfree(generator->shadow_branches);
}
