#include "arch/x86_64/cache/probe_code.h"

#include "base/memory.h"

#include <string.h>

enum { ACCESS_COUNTER = COUNTER_FIRST_OWN, FRAGMENT_WRITE_LIMIT = (LAG_LIMIT >> READ_COUNT_BITS) - 1 };

_Static_assert(HINT_COUNT == 1 << 16, "HINT_BITS_CONTROL");
_Static_assert((uint64_t)LOG_PIECE_LIMIT *REQUEST_PLACE_LIMIT <= 1 << READ_COUNT_BITS, "the count of reads");

/* By a PROBE_CALL, which also wants room above its return address. With the gate's registers, these keep the
 * stack aligned. */
static const unsigned unpreserved[] = {RDX, R8, R9, R10, R11};
enum { ROOM_FOR_CALLEE = 40 };

/* A fragment can be compiled once the encoder has numbered its sites, and if no fetch of it straddles a line.
 */
static bool takes(const struct fragment *fragment) {
    const struct pattern *pattern = fragment->path.user;
    if (fragment->elements && !fragment->elements->path.user)
        return false;
    return !fragment->has_step ||
           (pattern && pattern->bias % SMALL_PAGE == 0 && fragment->path.writes <= FRAGMENT_WRITE_LIMIT);
}

/* A routine for stubs to call, with the address in RAX and the probe in RCX. */
static const uint8_t *emit_exit(struct buffer *out, probe_function *function) {
    const uint8_t *start = buffer_end(out);
    for (size_t i = 0; i < COUNT_OF(unpreserved); i++)
        emit_push(out, unpreserved[i]);
    emit(out, WIDE | LOAD, RDX, in_register(RAX));
    emit(out, WIDE | LOAD, R8, in_register(RCX));
    emit(out, WIDE | LOAD, RCX, in_register(CORE));
    emit(out, LOAD, R9, in_register(TICK));
    emit_add(out, in_register(RSP), -ROOM_FOR_CALLEE);
    emit_constant(out, RAX, (uintptr_t)function);
    emit_call_through(out, in_register(RAX));
    emit_add(out, in_register(RSP), ROOM_FOR_CALLEE);
    emit(out, LOAD, TICK, in_register(RAX));
    for (size_t i = COUNT_OF(unpreserved); i-- > 0;)
        emit_pop(out, unpreserved[i]);
    emit_return(out);
    return start;
}

struct vector_probe {
    struct probe probe; /* first, since take_vector is given only that */
    struct probes *owner;
    struct pattern *pattern;
};

__attribute__((target("popcnt"))) PROBE_CALL static uint32_t
take_vector(struct core *core, uint64_t address, const struct probe *probe, uint32_t tick) {
    const struct vector_probe *vector = (const struct vector_probe *)probe;
    struct probes *probes = vector->owner;
    uint64_t mask = probes->mask, count = (uint64_t)__builtin_popcountll(mask);
    vector->pattern->runs += count;
    probes->element_reads += request_reads(probe->what) ? count : 0;
    probes->element_writes += request_kind(probe->what) == REQUEST_WRITE ? count : 0;
    return probe_elements(core, address, probe, tick, mask);
}

static void emit_transfer(struct plugin *plugin, struct emitters *emitters, enum opcode direction) {
    struct probes *probes = (struct probes *)plugin;
    struct buffer *out = &emitters->main;
    emit_constant(out, RAX, (uintptr_t)probes);
    emit(out, WIDE | direction, CORE, at(RAX, offsetof(struct probes, core)));
    emit(out, WIDE | direction, ACCESSES, at(RAX, offsetof(struct probes, accesses)));
    emit(out, WIDE | LOAD, RAX, at(RAX, offsetof(struct probes, machine)));
    struct location clock = at(RAX, offsetof(struct machine, clock));
    if (direction == STORE) {
        emit_add(out, in_register(TICK), -1);
        emit(out, STORE, TICK, clock);
        return;
    }
    emit(out, LOAD, TICK, clock);
    emit_increment_32(out, in_register(TICK));
    emit(out, WIDE | LOAD_ADDRESS, HINT_BITS, at(CORE, WRITE_KEY_BASE));
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        probes->exits[kind] = emit_exit(&emitters->stubs, probe_function_for(probes->core, kind));
    probes->vector_exit = emit_exit(&emitters->stubs, take_vector);
}

const struct probe *keep_probes(struct buffer *stubs, const void *list, size_t size) {
    emit_padding(stubs, _Alignof(struct probe));
    return memcpy(buffer_extend(stubs, size), list, size);
}

void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept) {
    emit_address_near(&out->stubs, RCX, kept);
    emit_call_to(&out->stubs, exit);
    emit_jump_to(&out->stubs, ALWAYS, buffer_end(&out->main));
}

static void emit_step_begin(struct plugin *plugin, struct emitters *out, const struct fragment *fragment,
                            const struct chain *chain) {
    struct probes *probes = (struct probes *)plugin;
    struct pattern *pattern = fragment->path.user;
    emit_fetches(probes, out, fragment, chain);
    out->lag.of[ACCESS_COUNTER] +=
        (int32_t)(fragment->path.reads + (fragment->path.writes << READ_COUNT_BITS));
    if (probes->counts_runs) {
        emit_constant(&out->main, RAX, (uintptr_t)&pattern->runs);
        emit_add(&out->main, at(RAX, 0), 1);
    }
}

static void emit_elements(struct plugin *plugin, struct emitters *out, const struct elements *elements) {
    struct probes *probes = (struct probes *)plugin;
    struct pattern *pattern = elements->path.user;
    struct vector_probe vector = {
        {pattern->operands[0] & ~REQUEST_PLACE_MASK, pattern->first_site, 0}, probes, pattern};
    emit_constant(&out->main, RCX, (uintptr_t)&probes->mask);
    emit(&out->main, WIDE | STORE, RDX, at(RCX, 0));
    emit_address_near(&out->main, RCX, keep_probes(&out->stubs, &vector, sizeof vector));
    emit_call_to(&out->main, probes->vector_exit);
}

static void emit_marking(const struct plugin *plugin, struct buffer *out) {
    if (!((const struct probes *)plugin)->marks_stamps)
        return;
    emit_constant(out, RAX, (uintptr_t) & ((const struct probes *)plugin)->next_mark);
    emit(out, WIDE | LOAD, RCX, at(RAX, 0));
    emit(out, WIDE | STORE, INSTRUCTIONS, at(RCX, offsetof(struct mark, instructions)));
    emit(out, STORE, TICK, at(RCX, offsetof(struct mark, tick)));
    emit(out, WIDE | LOAD_ADDRESS, RCX, at(RCX, sizeof(struct mark)));
    emit(out, WIDE | STORE, RCX, at(RAX, 0));
}

void attach_probe_backend(struct probes *probes) {
    static const struct backend backend = {takes,
                                           emit_transfer,
                                           emit_step_begin,
                                           NULL,
                                           needs_fetch_on_arrival,
                                           emit_fetch_on_arrival,
                                           emit_key_checks,
                                           emit_elements,
                                           emit_marking,
                                           .counters = {ACCESSES, NO_REGISTER},
                                           .spare = {NO_REGISTER},
                                           .spares_vectors = true};
    probes->plugin.backend = &backend;
}
