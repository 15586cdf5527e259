/*
 * A block's code checks that there is log left for any leg, and tries its legs' tags one after another. Legs
 * are added at the chain's end as they grow hot, so the hottest is usually first.
 */
#include "trace/compile.h"

#include "base/memory.h"
#include "trace/compile_leg.h"
#include "trace/tap.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { CODE_SIZE = 32 << 20, STUB_SIZE = 32 << 20, SHORTCUT_COUNT = 1 << 15 };

/* A way forward within a group of blocks skips the check. The entry's leg may come before. */
enum { BLOCK_GROUP = UNCHECKED_LEGS - 1 };

static const enum host preserved[] = {RBX, RBP, R12, R13, R14, R15};

/* A recently used entry that has code. An odd word is no entry: it finds `no_key`, which matches nothing. */
struct shortcut {
    uint64_t key; /* the decoder's space_key, plus the log's word */
    uint64_t bias, no_key;
    const uint8_t *code;
};

enum { MAPPING_SIZE = CODE_SIZE + STUB_SIZE + SHORTCUT_COUNT * sizeof(struct shortcut) };

typedef void gate(struct decoder *decoder, const void *code, const struct shortcut *shortcuts);

struct compiler {
    uint8_t *memory; /* NULL if there is none to be had */
    enum outlet_kind kind;
    struct outlet *outlet;
    struct emitters out;
    gate *enter;
    const uint8_t *leave;      /* with the block in RAX */
    const uint8_t *pass_stamp; /* for a tap: a routine that sets the carry flag if it could */
    const uint8_t *outside, *give_up_outside;
    struct shortcut *shortcuts;
};

/* Repeated at each way out of a unit, so that each has a jump of its own to be predicted. */
static void emit_entering(struct compiler *compiler) {
    _Static_assert(SHORTCUT_COUNT == 1 << 15 && sizeof(struct shortcut) == 32, "the indexing below");
    struct emitter *out = &compiler->out.main;
    x64_do(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    x64_jump(out, IF_NOT_BELOW, compiler->give_up_outside);
    x64_do(out, LOAD, RAX, in_memory(LOG, 0));
    x64_do(out, LOAD_HALF, RCX, in_register(RAX));
    x64_do(out, ADD_TO_REGISTER, RCX, in_register(RCX));
    x64_do(out, WIDE | ADD_TO_REGISTER, RAX, FIELD(space_key));
    x64_do(out, WIDE | COMPARE, RAX, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, key)));
    x64_jump(out, IF_UNEQUAL, compiler->give_up_outside);
    x64_do(out, WIDE | LOAD, BIAS, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, bias)));
    x64_jump_through(out, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, code)));
}

/* Whatever is out of the ordinary is left to the interpreter. */
static void emit_stamp_passing(struct compiler *compiler, const struct tap *tap) {
    struct emitter *out = &compiler->out.main;
    const uint8_t *refuse = out->at;
    x64_do(out, SUBTRACT_FROM_REGISTER, RCX, in_register(RCX));
    x64_return(out);
    compiler->pass_stamp = out->at;
    x64_do(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    x64_jump(out, IF_NOT_BELOW, refuse);
    x64_compare_byte(out, in_memory(LOG, 0), LOG_STAMP);
    x64_jump(out, IF_UNEQUAL, refuse);
    x64_constant(out, RAX, (uintptr_t)tap);
    x64_do(out, WIDE | COMPARE, INSTRUCTIONS, in_memory(RAX, offsetof(struct tap, instruction_limit)));
    x64_jump(out, IF_NOT_BELOW, refuse);
    x64_do(out, WIDE | LOAD, RCX, in_memory(LOG, 1));
    x64_do(out, WIDE | COMPARE, RCX, FIELD(now));
    x64_jump(out, IF_BELOW, refuse);
    x64_do(out, WIDE | COMPARE, RCX, FIELD(last_tsc));
    x64_jump(out, IF_ABOVE, refuse);
    x64_do(out, WIDE | COMPARE, RCX, in_memory(RAX, offsetof(struct tap, tsc_limit)));
    x64_jump(out, IF_NOT_BELOW, refuse);
    x64_do(out, WIDE | STORE, RCX, FIELD(now));
    x64_do(out, WIDE | LOAD_ADDRESS, LOG, in_memory(LOG, 1 + sizeof(uint64_t)));
    x64_return(out);
}

/* For the code that is about to be emitted, which is `block`'s or else for outside. */
static void emit_giving_up(struct compiler *compiler, const struct block *block) {
    struct emitter *stubs = &compiler->out.stubs;
    if (compiler->pass_stamp) {
        x64_call(stubs, compiler->pass_stamp);
        x64_jump(stubs, IF_BELOW, compiler->out.main.at);
    }
    x64_constant(stubs, RAX, (uintptr_t)block);
    x64_jump(stubs, ALWAYS, compiler->leave);
}

static void emit_gates(struct compiler *compiler, const struct tap *tap) {
    struct emitter *out = &compiler->out.main;
    compiler->enter = (gate *)out->at;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        x64_push(out, preserved[i]);
    x64_do(out, WIDE | LOAD_ADDRESS, DECODER, in_memory(RDI, ANCHOR));
    x64_do(out, WIDE | LOAD, SHORTCUTS, in_register(RDX));
    x64_do(out, WIDE | LOAD, RDX, in_register(RSI));
    compile_state_transfer(compiler->outlet, &compiler->out, LOAD);
    x64_jump_through(out, in_register(RDX));

    compiler->leave = out->at;
    x64_do(out, WIDE | STORE, RAX, FIELD(block));
    compile_state_transfer(compiler->outlet, &compiler->out, STORE);
    for (size_t i = COUNT_OF(preserved); i-- > 0;)
        x64_pop(out, preserved[i]);
    x64_return(out);

    if (tap)
        emit_stamp_passing(compiler, tap);
    compiler->give_up_outside = compiler->out.stubs.at;
    emit_giving_up(compiler, NULL);
    compiler->outside = out->at;
    emit_entering(compiler);
}

static struct compiler *compiler_of(const struct decoder *decoder) {
    struct compiler **kept = &decoder->code->compilers[outlet_kind(decoder)];
    if (*kept)
        return *kept;
    struct compiler *compiler = *kept = allocate(1, sizeof *compiler);
    uint8_t *memory = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    compiler->kind = outlet_kind(decoder);
    compiler->outlet = decoder->tap ? &decoder->tap->outlet : &batch_outlet;
    if (memory != MAP_FAILED) {
        compiler->memory = compiler->out.main.at = memory;
        compiler->out.stubs.at = memory + CODE_SIZE;
        compiler->shortcuts = (struct shortcut *)(memory + CODE_SIZE + STUB_SIZE);
        emit_gates(compiler, decoder->tap);
    }
    return compiler;
}

static bool has_room(const struct compiler *compiler) {
    return compiler->memory && compiler->out.main.at < compiler->memory + CODE_SIZE - 2 * LEG_CODE_LIMIT &&
           compiler->out.stubs.at < compiler->memory + CODE_SIZE + STUB_SIZE - 2 * LEG_CODE_LIMIT;
}

static bool can_compile(const struct compiler *compiler, const struct leg *leg) {
    return has_room(compiler) && leg && !leg->is_compiled[compiler->kind] && leg->ending == OP_EXIT &&
           leg->action_count <= LEG_ACTION_LIMIT && leg->log_size <= LEG_LOG_LIMIT &&
           leg->path.site_count <= LEG_SITE_LIMIT &&
           (!compiler->outlet->takes || compiler->outlet->takes(leg));
}

/* Entries have no `source`. */
static bool needs_check(const struct block *source, const struct block *target) {
    const struct block *first = target->unit->blocks;
    return source && (target <= source || (target - first) / BLOCK_GROUP != (source - first) / BLOCK_GROUP);
}

static void emit_check(struct emitter *out, const struct chain *chain) {
    x64_do(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    x64_jump(out, IF_NOT_BELOW, chain->give_up);
}

/* The check belongs to the way into a block, so one that needs none runs straight on. */
static void emit_block_head(struct compiler *compiler, struct block *block, bool is_checked) {
    struct chain *chain = &block->chains[compiler->kind];
    struct emitters *out = &compiler->out;
    chain->give_up = out->stubs.at;
    if (is_checked)
        emit_check(&out->main, chain);
    emit_giving_up(compiler, block);
    chain->code = out->main.at;
}

static struct leg *emit_exit(struct compiler *compiler, struct block *block, unsigned exit) {
    struct chain *chain = &block->chains[compiler->kind];
    struct emitter *out = &compiler->out.main;
    struct leg *leg = block->exits[exit];
    leg->is_compiled[compiler->kind] = true;
    if (chain->end)
        x64_aim_jump(chain->end, out->at);
    x64_compare_byte(out, in_memory(LOG, 0), (uint8_t)(2 * exit));
    chain->end = x64_jump(out, IF_UNEQUAL, chain->give_up);
    compile_leg(compiler->outlet, &compiler->out, leg, 1);
    return leg;
}

/* Or the exit count, if none can be compiled. */
static unsigned hottest_exit(const struct compiler *compiler, const struct block *block) {
    unsigned best = block->exit_count, kind = compiler->kind;
    for (unsigned exit = 0; block->exits && exit < block->exit_count; exit++)
        if (can_compile(compiler, block->exits[exit]) &&
            (best == block->exit_count || block->exits[exit]->uses[kind] > block->exits[best]->uses[kind]))
            best = exit;
    return best;
}

/* Lays the likeliest way on from a leg out straight, until it meets code. */
static void emit_sequel(struct compiler *compiler, const struct block *source, struct block *block) {
    struct emitter *out = &compiler->out.main;
    while (block && !block->chains[compiler->kind].code) {
        struct chain *chain = &block->chains[compiler->kind];
        emit_block_head(compiler, block, needs_check(source, block));
        unsigned exit = hottest_exit(compiler, block);
        if (exit == block->exit_count) {
            chain->end = x64_jump(out, ALWAYS, chain->give_up);
            return;
        }
        source = block;
        block = emit_exit(compiler, block, exit)->block;
    }
    if (!block)
        return emit_entering(compiler);
    const struct chain *chain = &block->chains[compiler->kind];
    if (!needs_check(source, block)) {
        x64_jump(out, ALWAYS, chain->code);
        return;
    }
    x64_do(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    x64_jump(out, IF_BELOW, chain->code);
    x64_jump(out, ALWAYS, chain->give_up);
}

void compile_route(const struct decoder *decoder, uint8_t tag) {
    struct compiler *compiler = compiler_of(decoder);
    struct block *block = decoder->block;
    if (tag & 1 || !can_compile(compiler, block->exits[tag >> 1]))
        return;
    if (!block->chains[compiler->kind].code)
        emit_block_head(compiler, block, false);
    emit_sequel(compiler, block, emit_exit(compiler, block, tag >> 1)->block);
}

void compile_entry(const struct decoder *decoder, struct entry *entry) {
    struct compiler *compiler = compiler_of(decoder);
    if (!can_compile(compiler, entry->leg))
        return;
    entry->leg->is_compiled[compiler->kind] = true;
    entry->code[compiler->kind] = compiler->out.main.at;
    compile_leg(compiler->outlet, &compiler->out, entry->leg, sizeof(uint32_t));
    emit_sequel(compiler, NULL, entry->leg->block);
}

void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound) {
    const struct compiler *compiler = compiler_of(decoder);
    compiler->shortcuts[word / 2 % SHORTCUT_COUNT] =
        (struct shortcut){decoder->space_key + word, bound->bias, 0, bound->entry->code[compiler->kind]};
}

/* The gate has no prologue for a sanitizer to read. */
__attribute__((no_sanitize("undefined"))) void run_compiled(struct decoder *decoder) {
    enum { UNCHECKED_LOG = UNCHECKED_LEGS * (LEG_LOG_LIMIT + sizeof(uint32_t)) + 1 + sizeof(uint64_t) };
    const struct compiler *compiler = decoder->code->compilers[outlet_kind(decoder)];
    if (!compiler)
        return;
    const uint8_t *code = decoder->block ? decoder->block->chains[compiler->kind].code : compiler->outside;
    ptrdiff_t left = decoder->end - decoder->at - UNCHECKED_LOG;
    ptrdiff_t room = decoder->tap ? LOG_PIECE_LIMIT : batch_room(decoder);
    if (!code || left <= 0 || room <= 0)
        return;
    decoder_empty_into_tap(decoder);
    decoder->log_limit = decoder->at + (left < room ? left : room);
    compiler->enter(decoder, code, compiler->shortcuts);
}

void compiler_free(struct compiler *compiler) {
    if (compiler && compiler->memory)
        munmap(compiler->memory, MAPPING_SIZE);
    free(compiler);
}
