/*
 * Emits the ways into a block, and the checks at its start.
 *
 * The lookup table holds no tags: an entry itself checks that it is the one wanted. So a slot is a single
 * word, which threads share without locks. The check leaves the flags alone, as the true target may need
 * them.
 */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <string.h>

enum { ENTRY_ID_SIZE = 4 };

struct values entry_values(const struct generator *generator, const struct block *block) {
    register_set registers = block->known & ~only(RSP);
    if (generator->mode & MODE_SYNC_STACK)
        registers |= only(RSP);
    return (struct values){.registers = registers};
}

static struct unit_entry *entry_of(const struct generator *generator, const struct block *block) {
    return &generator->entries[placement(generator, block)->entry];
}

void emit_entry_check(struct generator *generator, const struct block *block) {
    struct buffer *code = &generator->code;
    struct placed_block *placed = placement(generator, block);
    entry_of(generator, block)->verify = code->size;
    emit_source_address(generator, RCX, block->pc + 1);
    emit_lea(code, 8, RCX, indexed(RCX, RAX, 0, 0));
    placed->verified_jump = emit_short(code, SHORT_IF_RCX_ZERO);
    set_target(code, emit_jump(code), generator->miss);
    placed->failed_poll = code->size;
    if (!keeps_cursor_still(generator->mode))
        emit_gate_call(generator, GATE_POLL_AT_ENTRY, placed->entry);
}

static struct location limit_of(const struct generator *generator) {
    bool is_in_channel = (generator->mode & MODE_QUIET) && keeps_cursor_still(generator->mode);
    return is_in_channel ? at(CURSOR, 0) : in_context(CONTEXT_LIMIT);
}

/* By the sign of their difference, unless only a limit of zero can ever be reached. */
void emit_poll_without_flags(struct generator *generator) {
    struct buffer *code = &generator->code;
    if (keeps_cursor_still(generator->mode)) {
        emit_load(code, 8, RCX, limit_of(generator));
        return;
    }
    emit_load(code, 8, RCX, in_context(CONTEXT_NEGATED_LIMIT));
    emit_lea(code, 8, RCX, indexed(RCX, CURSOR, 0, 0));
    PUT(code, 0x48, 0x0f, 0xc9); /* bswap rcx */
    emit(code, LOAD_BYTE, RCX, in_register(RCX));
}

static void emit_entry_poll(struct generator *generator, const struct block *block) {
    struct buffer *code = &generator->code;
    if (block->shows_flags)
        emit_poll_without_flags(generator);
    else
        emit(code, WIDE | COMPARE, CURSOR, in_context(CONTEXT_LIMIT));
    uint32_t failed = emit_short(code, block->shows_flags ? SHORT_IF_RCX_ZERO : SHORT_IF | IF_NOT_BELOW);
    land_short(code, failed, placement(generator, block)->failed_poll);
}

/* Ends where the block's own code should follow. */
void emit_entry(struct generator *generator, const struct block *block) {
    struct buffer *code = &generator->code;
    const struct placed_block *placed = placement(generator, block);
    if (!placed->verified_jump)
        emit_entry_check(generator, block);
    land_short(code, placed->verified_jump, code->size);
    emit_load(code, 8, RAX, at(CURSOR, EDGE_RAX));
    if (generator->mode & MODE_STEPWISE)
        emit_store_constant(code, 1, in_context(CONTEXT_STEPWISE), 0);
    entry_of(generator, block)->direct = code->size;
    if (!keeps_cursor_still(generator->mode))
        emit_entry_poll(generator, block);
    entry_of(generator, block)->past_poll = code->size;
    if (is_logging(generator)) {
        emit_load(code, 4, RCX, at(RIP, 0));
        refer_to_data(generator, offsetof(struct unit_data, first_entry_twice));
        if (placed->entry)
            emit_lea(code, 4, RCX, at(RCX, (int32_t)(2 * placed->entry)));
        emit_store(code, ENTRY_ID_SIZE, at(CURSOR, 0), RCX);
    }
    emit_load(code, 8, RCX, at(CURSOR, EDGE_RCX));
    if (is_logging(generator))
        log_edge_values(generator, entry_values(generator, block), ENTRY_ID_SIZE);
}

static void add_detour(struct generator *generator, struct detour detour) {
    arrput(generator->detours, detour);
}

static void emit_block_poll(struct generator *generator, const struct block *block) {
    struct buffer *code = &generator->code;
    /* The one place where a fault handler can see flags that the program never set, if it would not read them
     * either: keeping them would cost every tight loop a spill. */
    if (block->is_loop_head ? !block->live_flags : !block->shows_flags) {
        emit(code, WIDE | COMPARE, CURSOR, limit_of(generator));
        add_detour(generator, (struct detour){DETOUR_POLL, emit_jump_if(code, IF_NOT_BELOW), NULL, block});
        return;
    }
    emit_store(code, 8, at(CURSOR, EDGE_RCX), RCX);
    emit_poll_without_flags(generator);
    uint32_t failed = emit_short(code, SHORT_IF_RCX_ZERO);
    emit_load(code, 8, RCX, at(CURSOR, EDGE_RCX));
    uint32_t passed = emit_short(code, SHORT_JUMP);
    land_short(code, failed, code->size);
    emit_gate_call(generator, GATE_POLL_AT_BLOCK, placement(generator, block)->entry);
    land_short(code, passed, code->size);
}

static uint32_t source_size(const struct generator *generator, const struct block *block) {
    const struct node *last = &generator->graph->nodes[block->first_node + block->node_count - 1];
    return (uint32_t)(last->instruction.pc + last->instruction.length - block->pc);
}

/* Comparing eight bytes at a time takes rdx, which a short block does not repay. */
static uint32_t comparison_size(uint32_t source_size) {
    return source_size > 16 ? 8 : source_size >= 4 ? 4 : 1;
}

static void end_source_check(struct generator *generator, const struct block *block) {
    if (comparison_size(source_size(generator, block)) == 8)
        emit_load(&generator->code, 8, RDX, in_context(CONTEXT_SPILL_RDX));
    if (block->shows_flags) {
        emit_flags_from_rax(&generator->code);
        emit_load(&generator->code, 8, RAX, at(CURSOR, EDGE_RAX));
    }
}

static void emit_source_check(struct generator *generator, const struct block *block) {
    struct buffer *code = &generator->code;
    const uint8_t *source = generator->graph->nodes[block->first_node].instruction.bytes;
    uint32_t size = source_size(generator, block), step = comparison_size(size);
    if (step == 8)
        emit_store(code, 8, in_context(CONTEXT_SPILL_RDX), RDX);
    emit_store(code, 8, at(CURSOR, EDGE_RCX), RCX);
    if (block->shows_flags) {
        emit_store(code, 8, at(CURSOR, EDGE_RAX), RAX);
        emit_flags_to_rax(code);
    }
    emit_source_address(generator, RCX, block->pc);
    for (uint32_t done = 0; done < size; done += step) {
        uint32_t offset = done + step > size ? size - step : done;
        uint64_t expected = 0;
        memcpy(&expected, source + offset, step);
        if (step == 8) {
            emit_constant(code, RDX, expected);
            emit(code, WIDE | COMPARE, RDX, at(RCX, (int32_t)offset));
        } else {
            emit_with_constant(code, CMP, step, at(RCX, (int32_t)offset), (int32_t)expected);
        }
        add_detour(generator, (struct detour){DETOUR_STALE, emit_jump_if(code, IF_NOT_EQUAL), NULL, block});
    }
    end_source_check(generator, block);
    emit_load(code, 8, RCX, at(CURSOR, EDGE_RCX));
}

void emit_block_checks(struct generator *generator, const struct block *block) {
    placement(generator, block)->start = generator->code.size;
    if (generator->mode & MODE_SHADOW) {
        borrow_r11(generator); /* an edge may have left anything in it */
        generator->shadowed = 0;
    }
    if (block->polls || (generator->mode & MODE_CHECKED))
        use_cursor(generator);
    if (block->polls)
        emit_block_poll(generator, block);
    if (has_entry(block))
        entry_of(generator, block)->block = generator->code.size;
    if (generator->mode & MODE_CHECKED)
        emit_source_check(generator, block);
}

void emit_check_detour(struct generator *generator, const struct detour *detour) {
    if (detour->kind == DETOUR_POLL) {
        emit_store(&generator->code, 8, at(CURSOR, EDGE_RCX), RCX);
        emit_gate_call(generator, GATE_POLL_AT_BLOCK, placement(generator, detour->block)->entry);
    } else {
        end_source_check(generator, detour->block);
        emit_gate_call(generator, GATE_STALE, add_target(generator, detour->block->pc));
    }
}
