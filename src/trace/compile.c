/*
 * A block's code checks that there is room for any leg, and tries its legs' tags one after another. Legs are
 * added at the chain's end as they grow hot, so the hottest is usually first.
 *
 * One limit on the log guards the batch too: a byte of log pays for a step and SITES_PER_BYTE addresses, and
 * a leg that gives more addresses lowers the limit.
 */
#include "trace/compile.h"

#include "base/memory.h"
#include "trace/compile_leg.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    CODE_SIZE = 48 << 20,
    STUB_SIZE = 2 << 20, /* at the end, out of the way of the code that runs */
    LEG_ACTION_LIMIT = 256,
    LEG_CODE_LIMIT = 64 * LEG_ACTION_LIMIT,
    LEG_LOG_LIMIT = 160,
    LEG_SITE_LIMIT = 128,
    SHORTCUT_COUNT = 1 << 15,
};

static const enum host preserved[] = {RBX, RBP, R12, R13, R14, R15};

/* A recently used entry that has code. An odd word is no entry: it finds `no_key`, which matches nothing. */
struct shortcut {
    uint64_t key; /* the decoder's space_key, plus the log's word */
    uint64_t bias, no_key;
    const uint8_t *code;
};

enum { MAPPING_SIZE = CODE_SIZE + STUB_SIZE + SHORTCUT_COUNT * sizeof(struct shortcut) };

typedef void gate(struct decoder *decoder, const void *code, const uint8_t *log_limit,
                  const struct shortcut *shortcuts);

struct compiler {
    uint8_t *memory; /* NULL if there is none to be had */
    struct emitter out, stubs;
    gate *enter;
    const uint8_t *leave;         /* with the block in RAX */
    const uint8_t *leave_outside; /* with none */
    const uint8_t *outside;
    struct shortcut *shortcuts;
};

/* Repeated at each way out of a unit, so that each has a jump of its own to be predicted. */
static void emit_entering(struct compiler *compiler) {
    _Static_assert(SHORTCUT_COUNT == 1 << 15 && sizeof(struct shortcut) == 32, "the indexing below");
    struct emitter *out = &compiler->out;
    x64_do(out, WIDE | COMPARE, LOG, in_register(LOG_LIMIT));
    x64_jump(out, IF_NOT_BELOW, compiler->leave_outside);
    x64_do(out, LOAD, RAX, in_memory(LOG, 0));
    x64_do(out, LOAD_HALF, RCX, in_register(RAX));
    x64_do(out, ADD_TO_REGISTER, RCX, in_register(RCX));
    x64_do(out, WIDE | ADD_TO_REGISTER, RAX, FIELD(space_key));
    x64_do(out, WIDE | COMPARE, RAX, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, key)));
    x64_jump(out, IF_UNEQUAL, compiler->leave_outside);
    x64_do(out, WIDE | LOAD, BIAS, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, bias)));
    x64_jump_through(out, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, code)));
}

static void emit_gates(struct compiler *compiler) {
    struct emitter *out = &compiler->out;
    compiler->enter = (gate *)out->at;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        x64_push(out, preserved[i]);
    x64_add(out, DECODER, ANCHOR);
    x64_do(out, WIDE | LOAD, RAX, in_register(RSI));
    x64_do(out, WIDE | LOAD, LOG_LIMIT, in_register(RDX));
    x64_do(out, WIDE | LOAD, SHORTCUTS, in_register(RCX));
    compile_state_transfer(out, LOAD);
    x64_jump_through(out, in_register(RAX));

    compiler->leave_outside = out->at;
    x64_constant(out, RAX, 0);
    compiler->leave = out->at;
    x64_do(out, WIDE | STORE, RAX, FIELD(block));
    compile_state_transfer(out, STORE);
    for (size_t i = COUNT_OF(preserved); i-- > 0;)
        x64_pop(out, preserved[i]);
    x64_return(out);

    compiler->outside = out->at;
    emit_entering(compiler);
}

static struct compiler *compiler_of(struct code *code) {
    if (code->compiler)
        return code->compiler;
    struct compiler *compiler = code->compiler = allocate(1, sizeof *compiler);
    uint8_t *memory = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED) {
        compiler->memory = compiler->out.at = memory;
        compiler->stubs.at = memory + CODE_SIZE;
        compiler->shortcuts = (struct shortcut *)(memory + CODE_SIZE + STUB_SIZE);
        emit_gates(compiler);
    }
    return compiler;
}

static bool can_compile(const struct compiler *compiler, const struct leg *leg) {
    return compiler->memory && compiler->out.at < compiler->memory + CODE_SIZE - 2 * LEG_CODE_LIMIT &&
           compiler->stubs.at < compiler->memory + CODE_SIZE + STUB_SIZE - 64 && leg && !leg->is_compiled &&
           leg->ending == OP_EXIT && leg->action_count <= LEG_ACTION_LIMIT &&
           leg->log_size <= LEG_LOG_LIMIT && leg->path.site_count <= LEG_SITE_LIMIT;
}

static void emit_block_head(struct compiler *compiler, struct block *block) {
    struct emitter *out = &compiler->out;
    block->give_up = compiler->stubs.at;
    x64_constant(&compiler->stubs, RAX, (uintptr_t)block);
    x64_jump(&compiler->stubs, ALWAYS, compiler->leave);
    block->code = out->at;
    x64_do(out, WIDE | COMPARE, LOG, in_register(LOG_LIMIT));
    x64_jump(out, IF_NOT_BELOW, block->give_up);
}

static struct leg *emit_exit(struct compiler *compiler, struct block *block, unsigned exit) {
    struct leg *leg = block->exits[exit];
    leg->is_compiled = true;
    if (block->chain_end)
        x64_aim_jump(block->chain_end, compiler->out.at);
    x64_compare_byte(&compiler->out, in_memory(LOG, 0), (uint8_t)(2 * exit));
    block->chain_end = x64_jump(&compiler->out, IF_UNEQUAL, block->give_up);
    compile_leg(&compiler->out, leg, 1);
    return leg;
}

/* Or the exit count, if none can be compiled. */
static unsigned hottest_exit(const struct compiler *compiler, const struct block *block) {
    unsigned best = block->exit_count;
    for (unsigned exit = 0; block->exits && exit < block->exit_count; exit++)
        if (can_compile(compiler, block->exits[exit]) &&
            (best == block->exit_count || block->exits[exit]->uses > block->exits[best]->uses))
            best = exit;
    return best;
}

/* Lays the likeliest way on from a leg out straight, until it meets code. */
static void emit_sequel(struct compiler *compiler, struct block *block) {
    while (block && !block->code) {
        emit_block_head(compiler, block);
        unsigned exit = hottest_exit(compiler, block);
        if (exit == block->exit_count) {
            block->chain_end = x64_jump(&compiler->out, ALWAYS, block->give_up);
            return;
        }
        block = emit_exit(compiler, block, exit)->block;
    }
    if (block)
        x64_jump(&compiler->out, ALWAYS, block->code);
    else
        emit_entering(compiler);
}

void compile_route(struct code *code, struct block *block, uint8_t tag) {
    struct compiler *compiler = compiler_of(code);
    if (tag & 1 || !can_compile(compiler, block->exits[tag >> 1]))
        return;
    if (!block->code)
        emit_block_head(compiler, block);
    emit_sequel(compiler, emit_exit(compiler, block, tag >> 1)->block);
}

void compile_entry(struct code *code, struct entry *entry) {
    struct compiler *compiler = compiler_of(code);
    if (!can_compile(compiler, entry->leg))
        return;
    entry->leg->is_compiled = true;
    entry->code = compiler->out.at;
    compile_leg(&compiler->out, entry->leg, sizeof(uint32_t));
    emit_sequel(compiler, entry->leg->block);
}

void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound) {
    decoder->code->compiler->shortcuts[word / 2 % SHORTCUT_COUNT] =
        (struct shortcut){decoder->space_key + word, bound->bias, 0, bound->entry->code};
}

static ptrdiff_t lesser(ptrdiff_t one, ptrdiff_t other) {
    return one < other ? one : other;
}

/* The gate has no prologue for a sanitizer to read. */
__attribute__((no_sanitize("undefined"))) void run_compiled(struct decoder *decoder) {
    const struct compiler *compiler = decoder->code->compiler;
    const uint8_t *code = decoder->block ? decoder->block->code : compiler->outside;
    ptrdiff_t room =
        lesser(decoder->end - decoder->at - LEG_LOG_LIMIT - (ptrdiff_t)sizeof(uint32_t),
               lesser(decoder->steps_end - decoder->step,
                      (decoder->addresses_end - decoder->address - LEG_SITE_LIMIT) / SITES_PER_BYTE));
    if (code && room > 0)
        compiler->enter(decoder, code, decoder->at + room, compiler->shortcuts);
}

void compiler_free(struct compiler *compiler) {
    if (compiler && compiler->memory)
        munmap(compiler->memory, MAPPING_SIZE);
    free(compiler);
}
