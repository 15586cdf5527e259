/*
 * A few of the log's registers live in the processor's, and the rest in the decoder, with the
 * latest in CACHE. Constants that are added to a register are kept in mind until the fragment's end, so a row
 * of pushes costs one addition, and reaches the backend as one run.
 */
#include "arch/x86_64/trace/compile_fragment.h"

#include "base/memory.h"

#define CACHE RDX

enum { NOTHING_CACHED = REGISTER_COUNT };

struct resident {
    uint8_t number;
    unsigned native;
};

static const struct resident residents[] = {{REGISTER_BIAS, BIAS}, {RSP, R13}, {RAX, R9}, {RBX, R10}};

/* These get the backend's spare registers. */
static const uint8_t further_residents[] = {RDI, RBP};

static const uint8_t vector_residents[] = {RCX, RDX, RSI, RDI, RBP, R8, R9, R12, R13, R15};
enum { FIRST_SPARED_VECTOR = 6 };

struct fragment_compiler {
    const struct backend *backend;
    struct emitters *emitters;
    struct buffer *out;
    uint8_t cached;               /* the register that CACHE holds, or NOTHING_CACHED */
    bool is_unsaved;              /* its home does not have that value yet */
    int32_t owed[REGISTER_COUNT]; /* still to be added to each */
    struct access_run run;        /* not yet given to the backend */
};

static struct location slot_of(uint8_t number) {
    return at(DECODER, (int32_t)offsetof(struct decoder, registers) + 8 * number - ANCHOR);
}

static struct location home_of(const struct backend *backend, uint8_t number) {
    for (size_t i = 0; i < COUNT_OF(residents); i++)
        if (residents[i].number == number)
            return in_register(residents[i].native);
    for (size_t i = 0; i < COUNT_OF(further_residents) && backend->spare[i] != NO_REGISTER; i++)
        if (further_residents[i] == number)
            return in_register(backend->spare[i]);
    for (unsigned i = 0; i < COUNT_OF(vector_residents) && backend->spares_vectors; i++)
        if (vector_residents[i] == number)
            return in_vector(FIRST_SPARED_VECTOR + i);
    return slot_of(number);
}

static bool is_near(uint64_t constant) {
    return (int64_t)constant == (int32_t)constant;
}

static void end_run(struct fragment_compiler *compiler) {
    struct access_run *run = &compiler->run;
    if (run->count)
        compiler->backend->emit_accesses(compiler->emitters->plugin, compiler->emitters, run);
    run->first_site += run->count;
    run->count = 0;
}

static void give_up_cache(struct fragment_compiler *compiler) {
    if (compiler->is_unsaved)
        emit(compiler->out, WIDE | STORE, CACHE, home_of(compiler->backend, compiler->cached));
    compiler->is_unsaved = false;
    compiler->cached = NOTHING_CACHED;
}

/* The backend uses RAX and RCX, so call this while they hold nothing. */
static void prepare_to_change(struct fragment_compiler *compiler, unsigned native) {
    if (compiler->run.place.base == native)
        end_run(compiler);
    if (native == CACHE)
        give_up_cache(compiler);
}

static struct location where_is(const struct fragment_compiler *compiler, uint8_t number) {
    return compiler->cached == number ? in_register(CACHE) : home_of(compiler->backend, number);
}

static unsigned fetch(struct fragment_compiler *compiler, uint8_t number, unsigned scratch) {
    struct location place = where_is(compiler, number);
    if (place.is_register)
        return place.base;
    prepare_to_change(compiler, scratch);
    emit(compiler->out, WIDE | LOAD, scratch, place);
    if (scratch == CACHE)
        compiler->cached = number;
    return scratch;
}

/* For an instruction that takes no vector register. */
static struct location out_of_vector(struct fragment_compiler *compiler, struct location operand,
                                     unsigned scratch) {
    if (!operand.is_vector)
        return operand;
    emit(compiler->out, WIDE | LOAD, scratch, operand);
    return in_register(scratch);
}

/* It may use RCX. */
static void add_pending_constant(struct fragment_compiler *compiler, uint8_t number) {
    struct location home = home_of(compiler->backend, number);
    if (!compiler->owed[number])
        return;
    if (home.is_register)
        prepare_to_change(compiler, home.base);
    else if (compiler->cached == number)
        give_up_cache(compiler);
    emit_add(compiler->out, out_of_vector(compiler, home, RCX), compiler->owed[number]);
    if (home.is_vector)
        emit(compiler->out, WIDE | STORE, RCX, home);
    compiler->owed[number] = 0;
}

/* An operand whose address is a + (b << shift) + constant. It may use RAX, RCX and `scratch`. */
static struct location place_of(struct fragment_compiler *compiler, struct sum sum, unsigned scratch) {
    struct buffer *out = compiler->out;
    uint64_t constant = (uint64_t)sum.constant + (uint64_t)compiler->owed[sum.a] +
                        ((uint64_t)compiler->owed[sum.b] << sum.shift);
    if (sum.a == REGISTER_ZERO && sum.b == REGISTER_ZERO) {
        emit_constant(out, RAX, constant);
        return at(RAX, 0);
    }
    if (sum.a == REGISTER_ZERO && !sum.shift)
        sum = plus(sum.b, 0);
    struct location place = at(fetch(compiler, sum.a, scratch), 0);
    if (sum.b != REGISTER_ZERO && sum.shift > 3) {
        emit(out, WIDE | LOAD, RCX, where_is(compiler, sum.b));
        emit_shift(out, SHIFT_LEFT, RCX, sum.shift);
        place.index = RCX;
    } else if (sum.b != REGISTER_ZERO) {
        place = indexed(place.base, fetch(compiler, sum.b, RCX), sum.shift, 0);
    }
    if (is_near(constant)) {
        place.displacement = (int32_t)constant;
        return place;
    }
    emit(out, WIDE | LOAD_ADDRESS, RAX, place);
    emit_constant(out, RCX, constant);
    return indexed(RAX, RCX, 0, 0);
}

static void emit_sum(struct fragment_compiler *compiler, unsigned width, unsigned result, struct sum sum) {
    emit(compiler->out, width | LOAD_ADDRESS, result, place_of(compiler, sum, RAX));
}

/* Into RAX, of anything but a plain sum. Its registers have no pending constants. */
static void emit_computation(struct fragment_compiler *compiler, const struct action *action) {
    struct buffer *out = compiler->out;
    uint8_t a = action->a, b = action->b, shift = action->shift;
    switch (action->code) {
    case OP_SUBTRACT:
        emit_sum(compiler, WIDE, RAX, (struct sum){a, REGISTER_ZERO, 0, action->constant});
        emit(out, WIDE | LOAD, RCX, where_is(compiler, b));
        if (shift)
            emit_shift(out, SHIFT_LEFT, RCX, shift);
        emit(out, WIDE | SUBTRACT_FROM_REGISTER, RAX, in_register(RCX));
        break;
    case OP_AND:
        emit_sum(compiler, WIDE, RAX, (struct sum){REGISTER_ZERO, b, shift, action->constant});
        emit(out, WIDE | AND_TO_REGISTER, RAX, out_of_vector(compiler, where_is(compiler, a), RCX));
        break;
    default:
        emit_sum(compiler, WIDE, RAX,
                 (struct sum){a, action->code == OP_SHIFT_RIGHT ? REGISTER_ZERO : b, shift, 0});
        emit_shift(out, action->code == OP_SHIFT_RIGHT ? SHIFT_RIGHT : SHIFT_SIGNED, RAX,
                   (uint8_t)action->constant);
    }
}

/* The two commonest computations need no scratch register. Returns false for any other. */
static bool emit_short_computation(struct fragment_compiler *compiler, const struct action *action,
                                   unsigned result) {
    unsigned width = action->size == 8 ? WIDE : 0;
    if (action->code == OP_SHIFT_SIGNED && action->a == REGISTER_ZERO && action->shift == 32 &&
        action->constant == 32) {
        emit(compiler->out, width | LOAD_SIGNED, result,
             out_of_vector(compiler, where_is(compiler, action->b), result));
        return true;
    }
    if (action->code != OP_AND || action->b != REGISTER_ZERO || (uint64_t)action->constant > INT32_MAX)
        return false;
    emit(compiler->out, LOAD, result, where_is(compiler, action->a));
    emit_with_constant(compiler->out, AND, 8, in_register(result), (int32_t)action->constant);
    return true;
}

static bool can_be_owed(const struct fragment_compiler *compiler, const struct action *action) {
    return action->code == OP_ADD && action->size == 8 && action->a == action->target &&
           action->b == REGISTER_ZERO &&
           is_near((uint64_t)action->constant + (uint64_t)compiler->owed[action->a]);
}

static void emit_assignment(struct fragment_compiler *compiler, const struct action *action,
                            int32_t log_offset) {
    static const unsigned loads[] = {[1] = LOAD_BYTE, [2] = LOAD_HALF, [4] = LOAD, [8] = WIDE | LOAD};
    struct location home = home_of(compiler->backend, action->target);
    unsigned result = !home.is_register ? CACHE : home.base;
    if (compiler->run.place.base == result)
        end_run(compiler);
    if (action->code != OP_VALUE && action->code != OP_ADD) {
        add_pending_constant(compiler, action->a);
        add_pending_constant(compiler, action->b);
    }
    if (!home.is_register && compiler->is_unsaved && compiler->cached != action->target)
        emit(compiler->out, WIDE | STORE, CACHE, home_of(compiler->backend, compiler->cached));
    if (action->code == OP_VALUE) {
        emit(compiler->out, loads[action->size], result, at(LOG, log_offset));
    } else if (action->code == OP_ADD) {
        emit_sum(compiler, action->size == 8 ? WIDE : 0, result,
                 (struct sum){action->a, action->b, action->shift, action->constant});
    } else if (!emit_short_computation(compiler, action, result)) {
        emit_computation(compiler, action);
        emit(compiler->out, loads[action->size], result, in_register(RAX));
    }
    compiler->owed[action->target] = 0;
    if (!home.is_register) {
        compiler->cached = action->target;
        compiler->is_unsaved = true;
    }
}

static void add_access(struct fragment_compiler *compiler, const struct action *action) {
    struct access_run *run = &compiler->run;
    struct location base = where_is(compiler, action->a);
    bool is_plain = action->a != REGISTER_ZERO && action->b == REGISTER_ZERO &&
                    is_near((uint64_t)action->constant + (uint64_t)compiler->owed[action->a]);
    if (!is_plain || !base.is_register || base.base != run->place.base)
        end_run(compiler);
    run->place =
        place_of(compiler, (struct sum){action->a, action->b, action->shift, action->constant}, CACHE);
    run->offsets[run->count++] = run->place.displacement;
    run->place.displacement = 0;
    if (!is_plain)
        end_run(compiler);
}

static void compile_fragment(const struct backend *backend, struct emitters *out,
                             const struct fragment *fragment, const struct chain *chain) {
    struct fragment_compiler compiler = {backend, out, &out->main, NOTHING_CACHED, .run.fragment = fragment};
    int32_t log_offset = out->lag.of[COUNTER_LOG];
    if (fragment->has_step && backend->emit_step_begin)
        backend->emit_step_begin(out->plugin, out, fragment, chain);
    for (const struct action *action = fragment->actions; action < fragment->actions + fragment->action_count;
         action++) {
        if (action->code == OP_ACCESS)
            add_access(&compiler, action);
        else if (can_be_owed(&compiler, action))
            compiler.owed[action->a] =
                (int32_t)((uint64_t)action->constant + (uint64_t)compiler.owed[action->a]);
        else
            emit_assignment(&compiler, action, log_offset);
        log_offset += action->code == OP_VALUE ? action->size : 0;
    }
    end_run(&compiler);
    give_up_cache(&compiler);
    for (uint8_t number = 0; number < (uint8_t)REGISTER_COUNT; number++)
        add_pending_constant(&compiler, number);
    out->lag.of[COUNTER_LOG] = log_offset;
    out->lag.of[COUNTER_INSTRUCTIONS] += (int32_t)fragment->path.instruction_count;
    if (fragment->has_step && backend->emit_step_end)
        backend->emit_step_end(out->plugin, out, fragment);
}

static void compile_elements(const struct backend *backend, struct emitters *out,
                             const struct elements *elements) {
    struct fragment_compiler compiler = {backend, out, &out->main, NOTHING_CACHED, .run.count = 0};
    emit_sum(&compiler, WIDE, RAX, elements->operation.sum);
    uint8_t unused_bits = (uint8_t)(64 - elements->operation.vector.elements);
    emit(&out->main, (unused_bits == 32 ? 0 : WIDE) | LOAD, RDX, at(LOG, out->lag.of[COUNTER_LOG]));
    if (unused_bits % 32) {
        emit_shift(&out->main, SHIFT_LEFT, RDX, unused_bits);
        emit_shift(&out->main, SHIFT_RIGHT, RDX, unused_bits);
    }
    backend->emit_elements(out->plugin, out, elements);
    out->lag.of[COUNTER_LOG] += (int32_t)sizeof(uint64_t);
}

static bool can_compile_ending(const struct fragment *fragment) {
    if (fragment->ending != OP_VECTOR)
        return fragment->ending == OP_EXIT;
    const struct operation *operation = &fragment->elements->operation;
    const struct vector_access *vector = &operation->vector;
    return vector->layout == VECTOR_CONTIGUOUS && vector->mask == MASK_BITS && vector->elements <= 64 &&
           vector->count == REGISTER_ZERO && 8 % operation->size == 0;
}

bool can_compile_exit_path(const struct backend *backend, const struct fragment *first) {
    enum { ACTIONS_PER_VECTOR = 8 }; /* which have as much code as it has, with the next fragment's fetches */
    uint32_t actions = 0, log_size = 0, sites = 0;
    for (const struct fragment *fragment = first; fragment; fragment = fragment->next) {
        actions += fragment->action_count + (fragment->next ? ACTIONS_PER_VECTOR : 0);
        log_size += fragment->log_size + (fragment->next ? (uint32_t)sizeof(uint64_t) : 0);
        sites += fragment->path.site_count +
                 (fragment->ending == OP_VECTOR ? fragment->elements->operation.vector.elements : 0);
        if (!can_compile_ending(fragment) || (backend->takes && !backend->takes(fragment)))
            return false;
    }
    return actions <= FRAGMENT_ACTION_LIMIT && log_size <= FRAGMENT_LOG_LIMIT && sites <= FRAGMENT_SITE_LIMIT;
}

const struct fragment *compile_fragments(const struct backend *backend, struct emitters *out,
                                         const struct fragment *first, const struct chain *chain) {
    const struct fragment *fragment = first;
    out->lag.of[COUNTER_LOG] += chain ? 1 : (int32_t)sizeof(uint32_t);
    compile_fragment(backend, out, fragment, chain);
    for (; fragment->next; fragment = fragment->next) {
        compile_elements(backend, out, fragment->elements);
        compile_lag_limit(backend, out);
        compile_fragment(backend, out, fragment->next,
                         &(struct chain){.first_fragment = fragment->next, .first_source = fragment});
    }
    return fragment;
}

void compile_lag_limit(const struct backend *backend, struct emitters *out) {
    for (enum counter counter = 0; counter < COUNTERS; counter++) {
        if (out->lag.of[counter] >= (counter == COUNTER_LOG ? LOG_LAG_LIMIT : LAG_LIMIT)) {
            compile_lag_change(backend, &out->main, out->lag, (struct lag){0});
            out->lag = (struct lag){0};
        }
    }
}

void compile_lag_change(const struct backend *backend, struct buffer *out, struct lag lag,
                        struct lag wanted) {
    const unsigned registers[COUNTERS] = {LOG, INSTRUCTIONS, backend->counters[0], backend->counters[1]};
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        emit_add(out, in_register(registers[counter]), lag.of[counter] - wanted.of[counter]);
}

void compile_state_transfer(const struct backend *backend, struct emitters *out, enum opcode direction) {
    emit(&out->main, WIDE | direction, LOG, FIELD(at));
    emit(&out->main, WIDE | direction, INSTRUCTIONS, FIELD(batch.instruction_count));
    for (uint8_t number = 0; number < (uint8_t)REGISTER_COUNT; number++) {
        struct location home = home_of(backend, number);
        if (home.is_register) {
            emit(&out->main, WIDE | direction, home.base, slot_of(number));
        } else if (home.is_vector) {
            emit(&out->main, WIDE | LOAD, RCX, direction == LOAD ? slot_of(number) : home);
            emit(&out->main, WIDE | STORE, RCX, direction == LOAD ? home : slot_of(number));
        }
    }
    backend->emit_transfer(out->plugin, out, direction);
}
