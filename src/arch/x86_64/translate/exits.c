/*
 * Emits the ways out of a block.
 *
 * Calls and returns stay real, to keep the processor's return predictor. A call's stub swaps the original
 * return address in. A return looks that address up, puts the result in its place and returns there, which is
 * right after the call: that is where the next block's entry is.
 */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <string.h>

static void spill_rcx(struct generator *generator) {
    emit_store(&generator->code, 8, at(CURSOR, EDGE_RCX), RCX);
}

struct location emit_lookup(struct buffer *code, int32_t table) {
    emit_load(code, 8, RCX, in_context(table));
    emit_load(code, 2, RCX, in_register(RAX));
    PUT(code, 0x48, 0xf7, 0xd0); /* not rax */
    return indexed(NO_REGISTER, RCX, 3, 0);
}

/* Anonymous code can be withdrawn, so it is never linked: clearing the table is then enough. */
static void emit_link(struct generator *generator, uint64_t pc) {
    struct buffer *code = &generator->code;
    if (is_within_reach(generator, pc)) {
        emit_jump_through(code, at(RIP, 0));
        refer_to_data(generator, (uint32_t)offsetof(struct unit_data, links) + 8 * add_target(generator, pc));
    } else {
        emit_store(code, 8, at(CURSOR, EDGE_RAX), RAX);
        emit_source_address(generator, RAX, pc);
        emit_jump_through(code, emit_lookup(code, CONTEXT_TABLE));
    }
}

/* For a link that can close a cycle with no indirect branch in it, where entries do not poll. */
static void emit_polled_link(struct generator *generator, uint64_t pc) {
    struct buffer *code = &generator->code;
    if (!keeps_cursor_still(generator->mode) || !is_within_reach(generator, pc)) {
        emit_link(generator, pc);
        return;
    }
    emit_poll_without_flags(generator);
    uint32_t failed = emit_short(code, SHORT_IF_RCX_ZERO);
    emit_link(generator, pc);
    land_short(code, failed, code->size);
    emit_gate_call(generator, GATE_LINK, add_target(generator, pc));
}

static void branch_to_block(struct generator *generator, uint32_t branch_end, int32_t block) {
    arrput(generator->fixups, ((struct fixup){branch_end, block}));
}

/* The exit has been committed. */
static void emit_edge(struct generator *generator, const struct edge *edge) {
    if (edge->block == OUTSIDE) {
        if (generator->mode & MODE_SHADOW)
            emit_load(&generator->code, 8, CURSOR, in_context(CONTEXT_PARKED_CURSOR));
        spill_rcx(generator);
        emit_polled_link(generator, edge->pc);
    } else {
        branch_to_block(generator, emit_jump(&generator->code), edge->block);
    }
}

/* MODE_SHADOW fetches the cursor only for polls and for ways out, so r11 can keep a base past a branch. */
static void commit_edge(struct generator *generator, const struct edge *edge, bool enters_gate) {
    if ((generator->mode & MODE_SHADOW) && !enters_gate)
        save_program_r11(generator);
    else
        commit_exit(generator, edge->logged);
}

void emit_edge_detour(struct generator *generator, const struct detour *detour, bool falls_on) {
    generator->state = detour->state;
    if (is_logging(generator))
        commit_exit(generator, detour->edge->logged);
    if (!falls_on)
        emit_edge(generator, detour->edge);
}

static void describe_exit(struct generator *generator, enum log_operation operation,
                          const struct edge *edge) {
    put_operation(&generator->descriptor, &(struct operation){(uint8_t)operation});
    describe_edge(generator, edge->block, edge->logged);
}

static uint32_t emit_short_only_branch(struct buffer *code, const struct instruction *instruction) {
    if (memchr(instruction->bytes, 0x67, instruction->length - 2U))
        put_u8(code, 0x67);
    PUT(code, encoding_of(instruction)->opcode, 2, SHORT_JUMP, 5);
    return emit_jump(code);
}

static bool commits_ahead(const struct generator *generator, const struct edge *edge) {
    return !is_logging(generator) || (edge->closes_loop && !edge->logged.registers);
}

static void add_edge_detour(struct generator *generator, uint32_t branch_end, const struct edge *edge) {
    arrput(generator->detours,
           ((struct detour){DETOUR_EDGE, branch_end, edge, generator->block, generator->state}));
    uint32_t *likeliest = edge->block == OUTSIDE ? NULL : &generator->placed[edge->block].likeliest;
    if (likeliest && (!*likeliest || generator->detours[*likeliest - 1].edge->frequency < edge->frequency))
        *likeliest = (uint32_t)arrlenu(generator->detours);
}

void emit_conditional(struct generator *generator, const struct node *node, const struct edge *edge) {
    const struct instruction *instruction = &node->instruction;
    struct unit_site unused = {0};
    log_before(generator, node, &unused);
    describe_exit(generator, OP_EXIT, edge);
    bool is_committed = commits_ahead(generator, edge);
    if (is_committed)
        commit_edge(generator, edge, false);
    uint32_t branch_end = encoding_of(instruction)->rewriting == SHORT_BRANCH
                              ? emit_short_only_branch(&generator->code, instruction)
                              : emit_jump_if(&generator->code, encoding_of(instruction)->opcode & 0xfU);
    if (is_committed && edge->block != OUTSIDE)
        branch_to_block(generator, branch_end, edge->block);
    else
        add_edge_detour(generator, branch_end, edge);
    generator->state.exits++;
}

/* Decodes `mov rax, OPERAND` for the operand of an indirect branch. `bytes` must outlive the result. */
static struct instruction target_load(const struct instruction *branch, uint8_t *bytes) {
    size_t size = 0, at = 0;
    uint8_t rex = 0;
    for (; branch->bytes[at] != 0xff; at++) {
        uint8_t prefix = branch->bytes[at];
        rex = (prefix & 0xf0) == 0x40 ? prefix : 0;
        if ((prefix == 0x64 || prefix == 0x65 || prefix == 0x67) && !memchr(bytes, prefix, size))
            bytes[size++] = prefix;
    }
    bytes[size++] = 0x48 | (rex & 3);
    bytes[size++] = 0x8b;
    bytes[size++] = branch->bytes[++at] & 0xc7;
    while (++at < branch->length)
        bytes[size++] = branch->bytes[at];
    struct instruction load;
    struct operation *steps = NULL;
    decode_with_accesses(bytes, size, branch->pc + branch->length - size, &load, &steps);
    arrfree(steps);
    return load;
}

/* Saves rax where the edge will want it. */
static void load_target(struct generator *generator, const struct node *node, struct unit_site site) {
    use_cursor(generator);
    uint32_t saved =
        generator->state.size + logged_after(generator, node) - generator->state.advance + EDGE_RAX;
    emit_store(&generator->code, 8, at(CURSOR, (int32_t)saved), RAX);
    if (node->instruction.branch == BRANCH_RETURN) {
        add_site(generator, site);
        emit_load(&generator->code, 8, RAX, at(RSP, 0));
    } else {
        uint8_t bytes[INSTRUCTION_LENGTH_LIMIT];
        struct instruction load = target_load(&node->instruction, bytes);
        copy_instruction(generator, &load, site);
        use_cursor(generator);
    }
}

static const struct block *next_block(const struct generator *generator) {
    const struct block *blocks = generator->graph->blocks;
    return generator->block + 1 < blocks + arrlen(blocks) ? generator->block + 1 : NULL;
}

static void emit_call(struct generator *generator, const struct node *node, struct unit_site site) {
    struct buffer *code = &generator->code;
    const struct instruction *instruction = &node->instruction;
    const struct block *next = next_block(generator);
    uint64_t return_address = instruction->pc + instruction->length;
    if (instruction->branch == BRANCH_INDIRECT_CALL) {
        load_target(generator, node, site);
        site.detail = EDGE_RAX;
        site.state |= SITE_SAVED_PAST_CURSOR;
    }
    /* Ahead of the call, so that the log's stores come together, and the stack's too. */
    log_after(generator, node);
    commit_exit(generator, (struct values){0});
    spill_rcx(generator);
    add_site(generator, site);
    PUT(code, 0xe8, 0, 0, 0, 0);
    uint32_t call_end = code->size;
    if (next && next->pc == return_address && has_entry(next))
        emit_entry_check(generator, next);
    else
        put_u8(code, 0xcc); /* a call to the very next byte would not be predicted as one */
    set_target(code, call_end, code->size);
    emit_source_address(generator, RCX, return_address);
    emit_store(code, 8, at(RSP, 0), RCX);
    const struct address_range *function = &generator->graph->source->range;
    if (instruction->branch == BRANCH_CALL && instruction->target > function->start &&
        instruction->target < function->end)
        emit_polled_link(generator, instruction->target); /* it may never return */
    else if (instruction->branch == BRANCH_CALL)
        emit_link(generator, instruction->target);
    else
        emit_jump_through(code, emit_lookup(code, CONTEXT_TABLE));
}

static void emit_indirect(struct generator *generator, const struct node *node, struct unit_site site) {
    struct buffer *code = &generator->code;
    const struct instruction *instruction = &node->instruction;
    load_target(generator, node, site);
    log_after(generator, node);
    commit_exit(generator, (struct values){0});
    spill_rcx(generator);
    struct location slot = emit_lookup(code, CONTEXT_TABLE);
    if (instruction->branch == BRANCH_INDIRECT_JUMP) {
        emit_jump_through(code, slot);
        return;
    }
    emit_load(code, 8, RCX, slot);
    emit_store(code, 8, at(RSP, 0), RCX);
    if (instruction->target)
        PUT(code, 0xc2, (uint8_t)instruction->target, (uint8_t)(instruction->target >> 8));
    else
        emit_return(code);
}

/* 0 if the runtime has no part in the instruction. */
static unsigned gate_reason(const struct instruction *instruction) {
    switch (instruction->special) {
    case SPECIAL_EMULATED:
        return GATE_EMULATE;
    case SPECIAL_ANNOTATION:
        return GATE_ANNOTATION;
    case SPECIAL_SEQUENCE:
        return GATE_SEQUENCE;
    case SPECIAL_THREAD_POINTER:
        return GATE_THREAD_POINTER;
    default:
        return instruction->branch == BRANCH_SYSCALL ? GATE_SYSCALL : 0;
    }
}

bool ends_block_itself(const struct instruction *instruction) {
    return (instruction->branch != BRANCH_NONE && instruction->branch != BRANCH_CONDITIONAL) ||
           instruction->special == SPECIAL_EMULATED || instruction->special == SPECIAL_ANNOTATION;
}

static bool emit_direct_end(struct generator *generator, const struct instruction *last,
                            const struct edge *edge) {
    if (encoding_of(last)->rewriting == TRANSACTION)
        emit_constant(&generator->code, RAX, 0); /* aborted, and not worth retrying */
    commit_edge(generator, edge, gate_reason(last));
    if (gate_reason(last)) {
        spill_rcx(generator);
        emit_gate_call(generator, gate_reason(last), add_target(generator, edge->pc));
        return false;
    }
    if (edge->block != OUTSIDE && &generator->graph->blocks[edge->block] == next_block(generator))
        return true;
    emit_edge(generator, edge);
    return false;
}

bool emit_block_end(struct generator *generator, const struct node *last, const struct edge *edge) {
    const struct instruction *instruction = &last->instruction;
    struct unit_site site = start_site(generator, instruction);
    bool falls_on = false;
    if (ends_block_itself(instruction))
        log_before(generator, last, &site);
    count_instructions(generator);
    if (is_call(instruction))
        emit_call(generator, last, site);
    else if (instruction->branch == BRANCH_RETURN || instruction->branch == BRANCH_INDIRECT_JUMP)
        emit_indirect(generator, last, site);
    else
        falls_on = emit_direct_end(generator, instruction, edge);
    describe_exit(generator, OP_LAST_EXIT, edge);
    return falls_on;
}
