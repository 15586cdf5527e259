/*
 * A block's code tries its fragments' tags one after another. Fragments are added at the chain's end as they
 * grow hot, so the hottest is usually first.
 *
 * A block takes over the lag of the first fragment that led to it, so the likeliest way through a unit adds
 * to no counter until it leaves. Every other way in adds the difference. Likewise it takes over the count of
 * fragments since the log's limit was checked, and a way in that has more checks it. So every loop does.
 */
#include "trace/read/jit.h"

#include "arch/x86_64/trace/compile_fragment.h"
#include "base/memory.h"
#include "trace/read/plugin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CODE_SIZE = 32 << 20, STUB_SIZE = 32 << 20, GATE_SIZE = 8 << 20, SHORTCUT_COUNT = 1 << 15 };

enum {
    UNCHECKED_LOG =
        UNCHECKED_FRAGMENTS * (FRAGMENT_LOG_LIMIT + sizeof(uint32_t)) + LOG_LAG_LIMIT + 1 + sizeof(uint64_t)
};

/* How far apart stamps usually are, in bytes. */
enum { STAMP_DISTANCE = 1024, CACHE_LINE = 64 };

static const unsigned preserved[] = {RBX, RBP, R12, R13, R14, R15};

/* A recently used entry that has code, by the low half of its word. An odd word is no entry: it finds
 * `nothing`, which matches no key. */
struct shortcut {
    uint64_t key; /* the decoder's space_key, plus the log's word */
    uint64_t bias, nothing;
    const uint8_t *code;
};

enum { MAPPING_SIZE = CODE_SIZE + STUB_SIZE + GATE_SIZE + SHORTCUT_COUNT * sizeof(struct shortcut) };

typedef void gate(struct decoder *decoder, const void *code, const struct shortcut *shortcuts);

struct compiler {
    uint8_t *memory; /* NULL if there is none to be had */
    struct code *code;
    enum backend_kind kind;
    const struct backend *backend;
    struct emitters out;
    struct buffer gates; /* chains' */
    gate *enter;
    const uint8_t *leave;      /* with the block in RAX */
    const uint8_t *pass_stamp; /* for a plugin: a routine that sets the carry flag if it could */
    const uint8_t *outside, *give_up_outside;
    struct shortcut *shortcuts;
};

/* Repeated at each way out of a unit, so that each has a jump of its own to be predicted. */
static void emit_entering(struct compiler *compiler) {
    _Static_assert(SHORTCUT_COUNT == 1 << 15 && sizeof(struct shortcut) == 32, "the indexing below");
    struct buffer *out = &compiler->out.main;
    emit(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    uint32_t at_limit = emit_short(out, SHORT_IF | IF_NOT_BELOW);
    emit(out, LOAD, RAX, at(LOG, 0));
    emit(out, LOAD_HALF, RCX, in_register(RAX));
    emit(out, ADD_TO_REGISTER, RCX, in_register(RCX));
    emit(out, WIDE | ADD_TO_REGISTER, RAX, FIELD(space_key));
    emit(out, WIDE | COMPARE, RAX, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, key)));
    uint32_t unknown = emit_short(out, SHORT_IF | IF_NOT_EQUAL);
    emit(out, WIDE | LOAD, BIAS, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, bias)));
    emit_jump_through(out, indexed(SHORTCUTS, RCX, 3, offsetof(struct shortcut, code)));
    land_short(out, at_limit, out->size);
    land_short(out, unknown, out->size);
    emit_jump_to(out, ALWAYS, compiler->give_up_outside);
}

/* Whatever is out of the ordinary is left to the interpreter. */
static void emit_stamp_passing(struct compiler *compiler, const struct plugin *plugin) {
    struct buffer *out = &compiler->out.main;
    const uint8_t *refuse = buffer_end(out);
    emit(out, SUBTRACT_FROM_REGISTER, RCX, in_register(RCX));
    emit_return(out);
    compiler->pass_stamp = buffer_end(out);
    emit(out, WIDE | COMPARE, LOG, FIELD(log_limit));
    emit_jump_to(out, IF_NOT_BELOW, refuse);
    emit_with_constant(out, CMP, 1, at(LOG, 0), LOG_STAMP);
    emit_jump_to(out, IF_NOT_EQUAL, refuse);
    emit_constant(out, RAX, (uintptr_t)plugin);
    emit(out, WIDE | COMPARE, INSTRUCTIONS, at(RAX, offsetof(struct plugin, instruction_limit)));
    emit_jump_to(out, IF_NOT_BELOW, refuse);
    emit(out, WIDE | LOAD, RCX, at(LOG, 1));
    emit(out, WIDE | COMPARE, RCX, FIELD(now));
    emit_jump_to(out, IF_BELOW, refuse);
    emit(out, WIDE | COMPARE, RCX, FIELD(last_tsc));
    emit_jump_to(out, IF_ABOVE, refuse);
    emit(out, WIDE | COMPARE, RCX, at(RAX, offsetof(struct plugin, tsc_limit)));
    emit_jump_to(out, IF_NOT_BELOW, refuse);
    emit(out, WIDE | STORE, RCX, FIELD(now));
    /* A live log is in the cache of the core that wrote it. */
    for (int32_t ahead = 2 * STAMP_DISTANCE; ahead < 3 * STAMP_DISTANCE; ahead += CACHE_LINE)
        emit_prefetch(out, at(LOG, ahead));
    if (compiler->backend->emit_at_stamp)
        compiler->backend->emit_at_stamp(plugin, out);
    emit(out, WIDE | LOAD_ADDRESS, LOG, at(LOG, 1 + sizeof(uint64_t)));
    emit_return(out);
}

/* With no lag. `again` is the way back in, after a stamp. */
static void emit_giving_up(struct compiler *compiler, const struct block *block, const uint8_t *again) {
    struct buffer *stubs = &compiler->out.stubs;
    if (compiler->pass_stamp) {
        emit_call_to(stubs, compiler->pass_stamp);
        emit_jump_to(stubs, IF_BELOW, again);
    }
    emit_constant(stubs, RAX, (uintptr_t)block);
    emit_jump_to(stubs, ALWAYS, compiler->leave);
}

static void emit_gates(struct compiler *compiler, const struct plugin *plugin) {
    struct buffer *out = &compiler->out.main;
    compiler->enter = (gate *)buffer_end(out);
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        emit_push(out, preserved[i]);
    emit(out, WIDE | LOAD_ADDRESS, DECODER, at(RDI, ANCHOR));
    emit(out, WIDE | LOAD, SHORTCUTS, in_register(RDX));
    emit(out, WIDE | LOAD, RDX, in_register(RSI));
    compile_state_transfer(compiler->backend, &compiler->out, LOAD);
    emit_jump_through(out, in_register(RDX));

    compiler->leave = buffer_end(out);
    emit(out, WIDE | STORE, RAX, FIELD(block));
    compile_state_transfer(compiler->backend, &compiler->out, STORE);
    for (size_t i = COUNT_OF(preserved); i-- > 0;)
        emit_pop(out, preserved[i]);
    emit_return(out);

    if (plugin)
        emit_stamp_passing(compiler, plugin);
    compiler->give_up_outside = buffer_end(&compiler->out.stubs);
    emit_giving_up(compiler, NULL, buffer_end(out));
    compiler->outside = buffer_end(out);
    emit_entering(compiler);
}

static struct compiler *compiler_of(const struct decoder *decoder) {
    struct compiler **kept = &decoder->code->compilers[backend_kind(decoder)];
    if (*kept)
        return *kept;
    struct compiler *compiler = *kept = allocate(1, sizeof *compiler);
    uint8_t *memory = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    compiler->code = decoder->code;
    compiler->kind = backend_kind(decoder);
    compiler->backend = decoder->plugin ? decoder->plugin->backend : &batch_backend;
    compiler->out.plugin = decoder->plugin;
    if (memory != MAP_FAILED) {
        compiler->memory = memory;
        compiler->out.main = (struct buffer){memory, 0, CODE_SIZE};
        compiler->out.stubs = (struct buffer){memory + CODE_SIZE, 0, STUB_SIZE};
        compiler->gates = (struct buffer){memory + CODE_SIZE + STUB_SIZE, 0, GATE_SIZE};
        compiler->shortcuts = (struct shortcut *)(compiler->gates.bytes + GATE_SIZE);
        emit_gates(compiler, decoder->plugin);
    }
    return compiler;
}

/* The buffers lie in one mapping, and so must never grow. */
static bool has_room(const struct compiler *compiler) {
    return compiler->memory && compiler->out.main.size < CODE_SIZE - 2 * FRAGMENT_CODE_LIMIT &&
           compiler->out.stubs.size < STUB_SIZE - 2 * FRAGMENT_CODE_LIMIT &&
           compiler->gates.size < GATE_SIZE - FRAGMENT_CODE_LIMIT;
}

static bool can_compile(const struct compiler *compiler, const struct fragment *fragment) {
    return has_room(compiler) && fragment && !fragment->is_compiled[compiler->kind] &&
           can_compile_exit_path(compiler->backend, fragment);
}

static void pay_down_to(struct compiler *compiler, struct lag wanted) {
    compile_lag_change(compiler->backend, &compiler->out.main, compiler->out.lag, wanted);
    compiler->out.lag = wanted;
}

static bool needs_arrival(const struct compiler *compiler, const struct chain *chain,
                          const struct fragment *source) {
    return compiler->backend->needs_arrival &&
           compiler->backend->needs_arrival(compiler->out.plugin, chain, source);
}

/* With the chain's lag. An odd tag is a stamp, an event or a cut, and then no fragment is sure to follow.
 */
static void emit_arrival(struct compiler *compiler, struct emitters *out, const struct chain *chain) {
    emit_test(&out->main, 1, at(LOG, chain->lag.of[COUNTER_LOG]), 1);
    emit_jump_to(&out->main, IF_NOT_EQUAL, chain->give_up);
    compiler->backend->emit_arrival(compiler->out.plugin, out, chain);
}

static void emit_giving_up_chain(struct compiler *compiler, const struct block *block, struct chain *chain) {
    chain->gate = buffer_end(&compiler->gates);
    chain->give_up = buffer_end(&compiler->out.stubs);
    compile_lag_change(compiler->backend, &compiler->out.stubs, chain->lag, (struct lag){0});
    emit_giving_up(compiler, block, chain->gate);
}

static void emit_gate(struct compiler *compiler, const struct chain *chain) {
    struct emitters out = {compiler->out.plugin, compiler->gates, compiler->out.stubs, chain->lag};
    compile_lag_change(compiler->backend, &out.main, (struct lag){0}, chain->lag);
    if (needs_arrival(compiler, chain, NULL))
        emit_arrival(compiler, &out, chain);
    emit_jump_to(&out.main, ALWAYS, chain->code);
    compiler->gates = out.main;
    compiler->out.stubs = out.stubs;
}

/* `first_fragment` is the one that the caller is about to emit, if any. */
static struct chain *begin_chain(struct compiler *compiler, struct block *block,
                                 const struct fragment *source, const struct fragment *first_fragment,
                                 unsigned unchecked_fragments) {
    struct chain *chain = block->chains[compiler->kind] = code_allocate(compiler->code, sizeof *chain);
    struct buffer *out = &compiler->out.main;
    compile_lag_limit(compiler->backend, &compiler->out);
    *chain = (struct chain){
        .lag = compiler->out.lag, unchecked_fragments % UNCHECKED_FRAGMENTS, first_fragment, source};
    emit_giving_up_chain(compiler, block, chain);
    if (unchecked_fragments == UNCHECKED_FRAGMENTS) {
        emit(out, WIDE | COMPARE, LOG, FIELD(log_limit));
        emit_jump_to(out, IF_NOT_BELOW, chain->give_up);
    }
    chain->code = buffer_end(out);
    emit_gate(compiler, chain);
    return chain;
}

static void join_chain(struct compiler *compiler, const struct chain *chain, const struct fragment *source,
                       unsigned unchecked_fragments) {
    struct buffer *out = &compiler->out.main;
    bool is_checked = unchecked_fragments > chain->unchecked_fragments;
    pay_down_to(compiler, chain->lag);
    if (needs_arrival(compiler, chain, source))
        emit_arrival(compiler, &compiler->out, chain);
    if (is_checked) {
        emit(out, WIDE | COMPARE, LOG, FIELD(log_limit));
        emit_jump_to(out, IF_BELOW, chain->code);
    }
    emit_jump_to(out, ALWAYS, is_checked ? chain->give_up : chain->code);
}

/* Returns the last fragment of its exit path. */
static const struct fragment *emit_exit(struct compiler *compiler, struct block *block, unsigned exit) {
    struct chain *chain = block->chains[compiler->kind];
    struct buffer *out = &compiler->out.main;
    struct fragment *fragment = block->exits[exit];
    fragment->is_compiled[compiler->kind] = true;
    compiler->out.lag = chain->lag;
    if (chain->end)
        aim_jump(chain->end, buffer_end(out));
    emit_with_constant(out, CMP, 1, at(LOG, chain->lag.of[COUNTER_LOG]), (uint8_t)(2 * exit));
    chain->end = emit_jump_to(out, IF_NOT_EQUAL, chain->give_up);
    return compile_fragments(compiler->backend, &compiler->out, fragment, chain);
}

/* Returns the number of the exit that was taken most, or the block's exit count if none can be compiled. */
static unsigned hottest_exit(const struct compiler *compiler, const struct block *block) {
    unsigned best = block->exit_count, kind = compiler->kind;
    for (unsigned exit = 0; block->exits && exit < block->exit_count; exit++)
        if (can_compile(compiler, block->exits[exit]) &&
            (best == block->exit_count || block->exits[exit]->uses[kind] > block->exits[best]->uses[kind]))
            best = exit;
    return best;
}

/* Emits the likeliest fragments after this one, in a straight line, until it reaches a block that has code.
 * The count includes this fragment. */
static void emit_sequel(struct compiler *compiler, const struct fragment *fragment,
                        unsigned unchecked_fragments) {
    struct block *block;
    while ((block = fragment->block) && !block->chains[compiler->kind]) {
        unsigned exit = hottest_exit(compiler, block);
        const struct fragment *next = exit < block->exit_count ? block->exits[exit] : NULL;
        struct chain *chain = begin_chain(compiler, block, fragment, next, unchecked_fragments);
        if (!next) {
            chain->end = emit_jump_to(&compiler->out.main, ALWAYS, chain->give_up);
            return;
        }
        unchecked_fragments = chain->unchecked_fragments + 1;
        fragment = emit_exit(compiler, block, exit);
    }
    if (block) {
        join_chain(compiler, block->chains[compiler->kind], fragment, unchecked_fragments);
    } else {
        pay_down_to(compiler, (struct lag){0});
        emit_entering(compiler);
    }
}

void compile_exit_path(const struct decoder *decoder, uint8_t tag) {
    struct compiler *compiler = compiler_of(decoder);
    struct block *block = decoder->block;
    if (tag & 1 || !can_compile(compiler, block->exits[tag >> 1]))
        return;
    compiler->out.lag = (struct lag){0};
    if (!block->chains[compiler->kind])
        begin_chain(compiler, block, NULL, block->exits[tag >> 1], 0);
    emit_sequel(compiler, emit_exit(compiler, block, tag >> 1),
                block->chains[compiler->kind]->unchecked_fragments + 1);
}

void compile_entry(const struct decoder *decoder, struct entry *entry) {
    struct compiler *compiler = compiler_of(decoder);
    if (!can_compile(compiler, entry->fragment))
        return;
    entry->fragment->is_compiled[compiler->kind] = true;
    entry->code[compiler->kind] = buffer_end(&compiler->out.main);
    compiler->out.lag = (struct lag){0};
    emit_sequel(compiler, compile_fragments(compiler->backend, &compiler->out, entry->fragment, NULL), 1);
}

/* A plugin counts on code that lies alike in its pages wherever it is loaded, and on a bias that is an
 * address or a distance between two. */
static bool suits_backend(const struct decoder *decoder, uint64_t bias) {
    return !decoder->plugin || (bias % 4096 == 0 && (bias + (UINT64_C(1) << 48)) >> 49 == 0);
}

void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound) {
    const struct compiler *compiler = compiler_of(decoder);
    if (suits_backend(decoder, bound->bias))
        compiler->shortcuts[word / 2 % SHORTCUT_COUNT] = (struct shortcut){
            decoder->space_key + word, bound->bias, .code = bound->entry->code[compiler->kind]};
}

/* Returns the generated code to go on at, or NULL if that would return at once. The log must hold at least a
 * word. */
static const uint8_t *way_in(const struct compiler *compiler, const struct decoder *decoder) {
    const struct block *block = decoder->block;
    uint32_t word;
    memcpy(&word, decoder->at, sizeof word);
    if (!block)
        return compiler->shortcuts[word / 2 % SHORTCUT_COUNT].key == decoder->space_key + word
                   ? compiler->outside
                   : NULL;
    const struct chain *chain = block->chains[compiler->kind];
    unsigned exit = (uint8_t)word / 2;
    if (!chain || word & 1 || exit >= block->exit_count || !block->exits || !block->exits[exit] ||
        !block->exits[exit]->is_compiled[compiler->kind])
        return NULL;
    return suits_backend(decoder, decoder->registers[REGISTER_BIAS]) ? chain->gate : NULL;
}

/* Generated code may look a little past where it stops. So the end of a piece is read from a copy, with odd
 * bytes after it that are no tag. */
static void move_to_tail(struct decoder *decoder) {
    size_t left = (size_t)(decoder->end - decoder->at);
    if (!decoder->tail)
        decoder->tail = allocate(2, UNCHECKED_LOG);
    memset(mempcpy(decoder->tail, decoder->at, left), UINT8_MAX, 2 * UNCHECKED_LOG - left);
    decoder->at = decoder->tail;
    decoder->end = decoder->tail + left;
    decoder->is_in_tail = true;
}

/* The gate has no prologue for a sanitizer to read. */
__attribute__((no_sanitize("undefined"))) bool run_compiled(struct decoder *decoder) {
    const struct compiler *compiler = decoder->code->compilers[backend_kind(decoder)];
    if (!compiler || !compiler->memory || decoder->end - decoder->at < (ptrdiff_t)sizeof(uint32_t))
        return true;
    const uint8_t *code = way_in(compiler, decoder);
    const struct plugin *plugin = decoder->plugin;
    if (code)
        decoder_empty_into_plugin(decoder);
    ptrdiff_t room = !code                       ? 0
                     : !plugin                   ? batch_room(decoder)
                     : plugin->backend->log_room ? plugin->backend->log_room(plugin)
                                                 : LOG_PIECE_LIMIT;
    if (room <= 0)
        return true;
    if (!decoder->is_in_tail && decoder->end - decoder->at <= UNCHECKED_LOG)
        move_to_tail(decoder);
    ptrdiff_t left = decoder->end - decoder->at - (decoder->is_in_tail ? 0 : UNCHECKED_LOG);
    decoder->log_limit = decoder->at + (left < room ? left : room);
    compiler->enter(decoder, code, compiler->shortcuts);
    return decoder->at <= decoder->end;
}

void compiler_free(struct compiler *compiler) {
    if (compiler && compiler->memory)
        munmap(compiler->memory, MAPPING_SIZE);
    free(compiler);
}
