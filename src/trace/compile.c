/*
 * A block's code checks that there is room for any leg, and tries its legs' tags one after another. Legs are
 * added at the chain's end as they grow hot, so the hottest is usually first.
 *
 * One limit on the log guards the batch too: a byte of log pays for a step and SITES_PER_BYTE addresses, and
 * a leg that gives more addresses lowers the limit.
 */
#include "trace/compile.h"

#include "base/memory.h"
#include "trace/x64.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    CODE_SIZE = 48 << 20,
    STUB_SIZE = 2 << 20, /* at the end, out of the way of the code that runs */
    LEG_ACTION_LIMIT = 256,
    LEG_CODE_LIMIT = 64 * LEG_ACTION_LIMIT,
    LEG_LOG_LIMIT = 160,
    LEG_SITE_LIMIT = 128,
    SITES_PER_BYTE = 2,
    SHORTCUT_COUNT = 1 << 15,
};

/* RAX, RCX and RDX are scratch. */
#define DECODER RDI
#define LOG RSI
#define LOG_LIMIT R8
#define STEP R9
#define ADDRESS R10
#define INSTRUCTIONS R11
#define SHORTCUTS R12
#define BIAS RBX

/* The log's registers that live in the processor's; the others stay in the decoder. */
static const struct {
    uint8_t number;
    enum host host;
} residents[] = {{REGISTER_BIAS, BIAS}, {RSP, R14}, {RAX, R15}, {RBX, RBP}, {RDI, R13}};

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

/* DECODER points here, so that every register is within a byte's reach. */
enum { ANCHOR = 64 };
#define FIELD(member) in_memory(DECODER, (int32_t)offsetof(struct decoder, member) - ANCHOR)

static struct operand slot_of(uint8_t number) {
    return in_memory(DECODER, (int32_t)offsetof(struct decoder, registers) + 8 * number - ANCHOR);
}

static struct operand home_of(uint8_t number) {
    for (size_t i = 0; i < COUNT_OF(residents); i++)
        if (residents[i].number == number)
            return in_register(residents[i].host);
    return slot_of(number);
}

static enum host fetch(struct emitter *out, uint8_t number, enum host scratch) {
    struct operand home = home_of(number);
    if (home.is_memory)
        x64_do(out, WIDE | LOAD, scratch, home);
    return home.is_memory ? scratch : home.base;
}

/* Computes a + (b << shift) + constant into `result`, which is not RCX or RDX. */
static void emit_sum(struct emitter *out, enum host result, struct sum sum) {
    if (sum.a == REGISTER_ZERO && sum.b == REGISTER_ZERO) {
        x64_constant(out, result, sum.constant);
        return;
    }
    struct operand place = in_memory(fetch(out, sum.a, RDX), 0);
    if (sum.b != REGISTER_ZERO && sum.shift > 3) {
        x64_do(out, WIDE | LOAD, RCX, home_of(sum.b));
        x64_shift(out, SHIFT_LEFT, RCX, sum.shift);
        place.index = RCX;
    } else if (sum.b != REGISTER_ZERO) {
        place = indexed(place.base, fetch(out, sum.b, RCX), sum.shift, 0);
    }
    bool is_near = (int64_t)sum.constant == (int32_t)sum.constant;
    place.offset = is_near ? (int32_t)sum.constant : 0;
    x64_do(out, WIDE | LOAD_ADDRESS, result, place);
    if (!is_near) {
        x64_constant(out, RCX, sum.constant);
        x64_do(out, WIDE | ADD_TO_REGISTER, result, in_register(RCX));
    }
}

/* Into RAX, or for a plain sum into `preferred`; returns which. */
static enum host emit_computation(struct emitter *out, const struct action *action, enum host preferred) {
    uint8_t a = action->a, b = action->b, shift = action->shift;
    switch (action->code) {
    case OP_ADD:
        emit_sum(out, preferred, (struct sum){a, b, shift, action->constant});
        return preferred;
    case OP_SUBTRACT:
        emit_sum(out, RAX, (struct sum){a, REGISTER_ZERO, 0, action->constant});
        x64_do(out, WIDE | LOAD, RCX, home_of(b));
        if (shift)
            x64_shift(out, SHIFT_LEFT, RCX, shift);
        x64_do(out, WIDE | SUBTRACT_FROM_REGISTER, RAX, in_register(RCX));
        return RAX;
    case OP_AND:
        emit_sum(out, RAX, (struct sum){REGISTER_ZERO, b, shift, action->constant});
        x64_do(out, WIDE | AND_TO_REGISTER, RAX, home_of(a));
        return RAX;
    default:
        emit_sum(out, RAX, (struct sum){a, action->code == OP_SHIFT_RIGHT ? REGISTER_ZERO : b, shift, 0});
        x64_shift(out, action->code == OP_SHIFT_RIGHT ? SHIFT_RIGHT : SHIFT_SIGNED, RAX,
                  (uint8_t)action->constant);
        return RAX;
    }
}

static void emit_assignment(struct emitter *out, const struct action *action, int32_t log_offset) {
    static const unsigned loads[] = {[1] = LOAD_BYTE, [2] = LOAD_HALF, [4] = LOAD, [8] = WIDE | LOAD};
    struct operand home = home_of(action->target);
    enum host result = home.is_memory ? RAX : home.base;
    if (action->code == OP_VALUE) {
        x64_do(out, loads[action->size], result, in_memory(LOG, log_offset));
    } else {
        enum host computed = emit_computation(out, action, result);
        if (computed != result || action->size == 4)
            x64_do(out, loads[action->size], result, in_register(computed));
    }
    if (home.is_memory)
        x64_do(out, WIDE | STORE, result, home);
}

static void emit_access(struct emitter *out, const struct action *action, int32_t offset) {
    enum host result = RAX;
    if (action->b == REGISTER_ZERO && !action->constant)
        result = fetch(out, action->a, RAX);
    else
        emit_sum(out, RAX, (struct sum){action->a, action->b, action->shift, action->constant});
    x64_do(out, WIDE | STORE, result, in_memory(ADDRESS, offset));
}

static void emit_leg(struct emitter *out, const struct leg *leg, int32_t tag_size) {
    int32_t log_offset = tag_size, address_offset = 0;
    for (const struct action *action = leg->actions; action < leg->actions + leg->action_count; action++) {
        if (action->code == OP_ACCESS)
            emit_access(out, action, address_offset);
        else
            emit_assignment(out, action, log_offset);
        address_offset += action->code == OP_ACCESS ? 8 : 0;
        log_offset += action->code == OP_VALUE ? action->size : 0;
    }
    int32_t unpaid = ((int32_t)leg->path.site_count + SITES_PER_BYTE - 1) / SITES_PER_BYTE - log_offset;
    x64_add(out, LOG_LIMIT, unpaid > 0 ? -unpaid : 0);
    x64_add(out, LOG, log_offset);
    x64_add(out, ADDRESS, address_offset);
    x64_add(out, INSTRUCTIONS, (int32_t)leg->path.instruction_count);
    if (leg->has_step) {
        x64_constant(out, RAX, (uintptr_t)&leg->path);
        x64_do(out, WIDE | STORE, RAX, in_memory(STEP, offsetof(struct memtick_step, path)));
        x64_do(out, WIDE | STORE, BIAS, in_memory(STEP, offsetof(struct memtick_step, bias)));
        x64_add(out, STEP, sizeof(struct memtick_step));
    }
}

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

static void move_state(struct emitter *out, enum opcode direction) {
    x64_do(out, WIDE | direction, LOG, FIELD(at));
    x64_do(out, WIDE | direction, STEP, FIELD(step));
    x64_do(out, WIDE | direction, ADDRESS, FIELD(address));
    x64_do(out, WIDE | direction, INSTRUCTIONS, FIELD(batch.instruction_count));
    for (size_t i = 0; i < COUNT_OF(residents); i++)
        x64_do(out, WIDE | direction, residents[i].host, slot_of(residents[i].number));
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
    move_state(out, LOAD);
    x64_jump_through(out, in_register(RAX));

    compiler->leave_outside = out->at;
    x64_constant(out, RAX, 0);
    compiler->leave = out->at;
    x64_do(out, WIDE | STORE, RAX, FIELD(block));
    move_state(out, STORE);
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
    emit_leg(&compiler->out, leg, 1);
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
    emit_leg(&compiler->out, entry->leg, sizeof(uint32_t));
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
