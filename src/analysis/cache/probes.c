#include "analysis/cache/probe_code.h"

#include "base/memory.h"

#include <string.h>

enum { ACCESS_COUNTER = COUNTER_FIRST_OWN, FRAGMENT_WRITE_LIMIT = (DEBT_LIMIT >> READ_COUNT_BITS) - 1 };

_Static_assert(HINT_COUNT == 1 << 16, "HINT_BITS_CONTROL");
_Static_assert((uint64_t)LOG_PIECE_LIMIT *REQUEST_PLACE_LIMIT <= 1 << READ_COUNT_BITS, "the count of reads");

/* By a PROBE_CALL, which also wants room above its return address. With the gate's registers, these keep the
 * stack aligned. */
static const enum x64_register unpreserved[] = {RDX, R8, R9, R10, R11};
enum { ROOM_FOR_CALLEE = 40 };

/* Its sites have their numbers, and its fetches end where lines do. */
static bool takes(const struct fragment *fragment) {
    const struct pattern *pattern = fragment->path.user;
    if (fragment->elements && !fragment->elements->path.user)
        return false;
    return !fragment->has_step ||
           (pattern && pattern->bias % SMALL_PAGE == 0 && fragment->path.writes <= FRAGMENT_WRITE_LIMIT);
}

/* A routine for stubs to call, with the address in RAX and the probe in RCX. */
static const uint8_t *emit_exit(struct emitter *out, probe_function *function) {
    const uint8_t *start = out->at;
    for (size_t i = 0; i < COUNT_OF(unpreserved); i++)
        x64_push(out, unpreserved[i]);
    x64_do(out, WIDE | LOAD, RDX, in_register(RAX));
    x64_do(out, WIDE | LOAD, R8, in_register(RCX));
    x64_do(out, WIDE | LOAD, RCX, in_register(CORE));
    x64_do(out, LOAD, R9, in_register(TICK));
    x64_add(out, in_register(RSP), -ROOM_FOR_CALLEE);
    x64_constant(out, RAX, (uintptr_t)function);
    x64_call_through(out, in_register(RAX));
    x64_add(out, in_register(RSP), ROOM_FOR_CALLEE);
    x64_do(out, LOAD, TICK, in_register(RAX));
    for (size_t i = COUNT_OF(unpreserved); i-- > 0;)
        x64_pop(out, unpreserved[i]);
    x64_return(out);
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

static void emit_transfer(struct backend *backend, struct emitters *emitters, enum opcode direction) {
    struct probes *probes = (struct probes *)backend;
    struct emitter *out = &emitters->main;
    x64_constant(out, RAX, (uintptr_t)probes);
    x64_do(out, WIDE | direction, CORE, in_memory(RAX, offsetof(struct probes, core)));
    x64_do(out, WIDE | direction, ACCESSES, in_memory(RAX, offsetof(struct probes, accesses)));
    x64_do(out, WIDE | LOAD, RAX, in_memory(RAX, offsetof(struct probes, machine)));
    struct operand clock = in_memory(RAX, offsetof(struct machine, clock));
    if (direction == STORE) {
        x64_add(out, in_register(TICK), -1);
        x64_do(out, STORE, TICK, clock);
        return;
    }
    x64_do(out, LOAD, TICK, clock);
    x64_increment_32(out, in_register(TICK));
    x64_do(out, WIDE | LOAD_ADDRESS, HINT_BITS, in_memory(CORE, WRITE_KEY_BASE));
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        probes->exits[kind] = emit_exit(&emitters->stubs, probe_function_for(probes->core, kind));
    probes->vector_exit = emit_exit(&emitters->stubs, take_vector);
}

const struct probe *keep_probes(struct emitter *stubs, const void *list, size_t size) {
    stubs->at += -(uintptr_t)stubs->at % _Alignof(struct probe);
    const struct probe *kept = memcpy(stubs->at, list, size);
    stubs->at += size;
    return kept;
}

void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept) {
    x64_code_address(&out->stubs, RCX, kept);
    x64_call(&out->stubs, exit);
    x64_jump(&out->stubs, ALWAYS, out->main.at);
}

static void emit_step_begin(struct backend *backend, struct emitters *out, const struct fragment *fragment,
                            const struct chain *chain) {
    struct probes *probes = (struct probes *)backend;
    struct pattern *pattern = fragment->path.user;
    emit_fetches(probes, out, fragment, chain);
    out->debts.of[ACCESS_COUNTER] +=
        (int32_t)(fragment->path.reads + (fragment->path.writes << READ_COUNT_BITS));
    if (probes->counts_runs) {
        x64_constant(&out->main, RAX, (uintptr_t)&pattern->runs);
        x64_add(&out->main, in_memory(RAX, 0), 1);
    }
}

static void emit_elements(struct backend *backend, struct emitters *out, const struct elements *elements) {
    struct probes *probes = (struct probes *)backend;
    struct pattern *pattern = elements->path.user;
    struct vector_probe vector = {
        {pattern->operands[0] & ~REQUEST_PLACE_MASK, pattern->first_site, 0}, probes, pattern};
    x64_constant(&out->main, RCX, (uintptr_t)&probes->mask);
    x64_do(&out->main, WIDE | STORE, RDX, in_memory(RCX, 0));
    x64_code_address(&out->main, RCX, keep_probes(&out->stubs, &vector, sizeof vector));
    x64_call(&out->main, probes->vector_exit);
}

void probes_init(struct probes *probes, struct machine *machine, bool counts_runs) {
    *probes = (struct probes){
        .plugin.backend = {takes, emit_transfer, emit_step_begin, NULL, needs_fetch_on_arrival,
                           emit_fetch_on_arrival, emit_key_checks, emit_elements,
                           .counters = {ACCESSES, NO_X64_REGISTER}, .spare = {NO_X64_REGISTER},
                           .spares_vectors = true},
        .machine = machine,
        .counts_runs = counts_runs,
    };
}

void probes_free(struct probes *probes) {
    int_map_free(&probes->inline_caches);
}

static void emit_marking(const struct plugin *plugin, struct emitter *out) {
    x64_constant(out, RAX, (uintptr_t) & ((const struct probes *)plugin)->next_mark);
    x64_do(out, WIDE | LOAD, RCX, in_memory(RAX, 0));
    x64_do(out, WIDE | STORE, INSTRUCTIONS, in_memory(RCX, offsetof(struct mark, instructions)));
    x64_do(out, STORE, TICK, in_memory(RCX, offsetof(struct mark, tick)));
    x64_do(out, WIDE | LOAD_ADDRESS, RCX, in_memory(RCX, sizeof(struct mark)));
    x64_do(out, WIDE | STORE, RCX, in_memory(RAX, 0));
}

void probes_mark_stamps(struct probes *probes) {
    probes->plugin.emit_at_stamp = emit_marking;
}
