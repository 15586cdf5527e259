#include "sim/probe_code.h"

#include "base/memory.h"

#include <string.h>

enum {
    HINT_BITS_CONTROL = 16 << 8 | 6,
    LEG_WRITE_LIMIT = (DEBT_LIMIT >> READ_COUNT_BITS) - 1,
    LOG_BETWEEN_DRAINS = 2048,
    /* A route takes at least a byte of log. */
    QUEUE_ROOM = (LOG_BETWEEN_DRAINS + LOG_DEBT_LIMIT + UNCHECKED_LEGS) * LEG_SITE_LIMIT,
};

_Static_assert(HINT_COUNT == 1 << 16, "HINT_BITS_CONTROL");
_Static_assert((uint64_t)LOG_PIECE_LIMIT *REQUEST_PLACE_LIMIT <= 1 << READ_COUNT_BITS, "the count of reads");

/* With the return addresses and the gate's registers, these keep the stack aligned. */
static const enum host unpreserved[] = {RDX, RSI, R8, R9, R10, R11};

/* Its sites have their numbers, and its fetches end where lines do. */
static bool takes(struct outlet *outlet, const struct leg *leg) {
    (void)outlet;
    const struct pattern *pattern = leg->path.user;
    if (leg->elements && !leg->elements->path.user)
        return false;
    return !leg->has_step ||
           (pattern && pattern->bias % SMALL_PAGE == 0 && leg->path.writes <= LEG_WRITE_LIMIT);
}

static bool can_be_queued(struct outlet *outlet, const struct leg *leg) {
    const struct pattern *pattern = leg->path.user, *vector = leg->elements ? leg->elements->path.user : NULL;
    return takes(outlet, leg) && (!vector || vector->first_site < QUEUED_SITE_LIMIT) &&
           (!leg->has_step || pattern->first_site + REQUEST_PLACE_LIMIT <= QUEUED_SITE_LIMIT);
}

static bool can_be_noted(struct outlet *outlet, const struct leg *leg) {
    enum { FETCHES_TO_SPARE = 1 << 10 }; /* for the rest of the route, and its arrivals */
    struct probes *probes = (struct probes *)outlet;
    bool can = can_know_fetches(probes->machine, leg->path.address + outlet->bias, leg->path.code_size,
                                FETCHES_TO_SPARE);
    probes->tap.is_outgrown |= !can;
    return can && takes(outlet, leg);
}

/* Does as note_position, with RDX and RSI. */
static void emit_position(const struct probes *probes, struct emitter *out) {
    _Static_assert(sizeof(struct outcome) == 4 * sizeof(uint32_t), "the shift below");
    x64_constant(out, RDX, (uintptr_t)probes->machine);
    x64_do(out, WIDE | STORE, QUEUE, in_memory(RDX, offsetof(struct machine, next_note)));
    x64_do(out, WIDE | LOAD, RSI, in_memory(RDX, offsetof(struct machine, next_outcome)));
    x64_do(out, WIDE | SUBTRACT_FROM_REGISTER, RSI, in_memory(RDX, offsetof(struct machine, page)));
    x64_shift(out, SHIFT_RIGHT, RSI, 2);
    x64_do(out, WIDE | LOAD, RDX, in_memory(RDX, offsetof(struct machine, fetch_page)));
    x64_add(out, in_register(QUEUE), 1);
    x64_do(out, STORE, QUEUE, indexed(RDX, RSI, 0, offsetof(struct fetch_page, positions)));
}

/* Before C code runs. It uses RDX and RSI. */
static void emit_queue_saving(const struct probes *probes, struct emitter *out) {
    if (probes->notes_fetches) {
        emit_position(probes, out);
    } else if (probes->bulk) {
        x64_constant(out, RDX, (uintptr_t)&probes->bulk->next);
        x64_do(out, WIDE | STORE, QUEUE, in_memory(RDX, 0));
    }
}

/* After C code has run. */
static void emit_restoring(const struct probes *probes, struct emitter *out) {
    x64_constant(out, HINT_BITS, HINT_BITS_CONTROL);
    if (probes->notes_fetches || probes->bulk) {
        x64_constant(out, QUEUE,
                     probes->bulk ? (uintptr_t)&probes->bulk->next : (uintptr_t)&probes->machine->next_note);
        x64_do(out, WIDE | LOAD, QUEUE, in_memory(QUEUE, 0));
    }
}

/* A routine for stubs to call, with the address in RAX and the probe in RCX. */
static const uint8_t *emit_exit(const struct probes *probes, struct emitter *out, probe_function *function) {
    const uint8_t *start = out->at;
    for (size_t i = 0; i < COUNT_OF(unpreserved); i++)
        x64_push(out, unpreserved[i]);
    emit_queue_saving(probes, out);
    x64_do(out, WIDE | LOAD, RDI, in_register(CORE));
    x64_do(out, WIDE | LOAD, RSI, in_register(RAX));
    x64_do(out, WIDE | LOAD, RDX, in_register(RCX));
    x64_do(out, LOAD, RCX, in_register(TICK));
    x64_constant(out, RAX, (uintptr_t)function);
    x64_call_through(out, in_register(RAX));
    x64_do(out, LOAD, TICK, in_register(RAX));
    for (size_t i = COUNT_OF(unpreserved); i-- > 0;)
        x64_pop(out, unpreserved[i]);
    emit_restoring(probes, out);
    x64_return(out);
    return start;
}

struct vector_probe {
    struct probe probe; /* first, since take_vector is given only that */
    struct probes *owner;
    struct pattern *pattern;
};

__attribute__((target("popcnt"))) static uint32_t take_vector(struct core *core, uint64_t address,
                                                              const struct probe *probe, uint32_t tick) {
    const struct vector_probe *vector = (const struct vector_probe *)probe;
    struct probes *probes = vector->owner;
    uint64_t mask = probes->mask, count = (uint64_t)__builtin_popcountll(mask);
    vector->pattern->runs += count;
    probes->element_reads += request_reads(probe->what) ? count : 0;
    probes->element_writes += request_kind(probe->what) == REQUEST_WRITE ? count : 0;
    if (!probes->bulk)
        return probe_elements(core, address, probe, tick, mask);
    bulk_add_elements(probes->bulk, probe->what + request_address(address), probe->site, mask);
    return tick;
}

static void emit_transfer(struct outlet *outlet, struct emitters *emitters, enum opcode direction) {
    struct probes *probes = (struct probes *)outlet;
    struct emitter *out = &emitters->main;
    x64_constant(out, RAX, (uintptr_t)probes);
    x64_do(out, WIDE | direction, CORE, in_memory(RAX, offsetof(struct probes, core)));
    x64_do(out, WIDE | direction, ACCESSES, in_memory(RAX, offsetof(struct probes, accesses)));
    x64_constant(out, RAX, (uintptr_t)&probes->machine->clock);
    if (direction == STORE) {
        x64_add(out, in_register(TICK), -1);
        x64_do(out, STORE, TICK, in_memory(RAX, 0));
        emit_queue_saving(probes, out);
        return;
    }
    emit_restoring(probes, out);
    x64_do(out, LOAD, TICK, in_memory(RAX, 0));
    x64_increment_32(out, TICK);
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        probes->exits[kind] = emit_exit(probes, &emitters->stubs, probe_function_for(probes->machine, kind, probes->bulk));
    probes->vector_exit = emit_exit(probes, &emitters->stubs, take_vector);
}

const struct probe *keep_probes(struct emitter *stubs, const void *list, size_t size) {
    stubs->at += -(uintptr_t)stubs->at % _Alignof(struct probe);
    const struct probe *kept = memcpy(stubs->at, list, size);
    stubs->at += size;
    return kept;
}

static void emit_leaving(struct emitter *out, const struct debts *debts, const uint8_t *exit,
                         const struct probe *kept) {
    x64_code_address(out, RCX, kept);
    x64_add(out, in_register(QUEUE), debts->of[QUEUE_COUNTER]);
    x64_call(out, exit);
    x64_add(out, in_register(QUEUE), -debts->of[QUEUE_COUNTER]);
}

void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept) {
    emit_leaving(&out->stubs, &out->debts, exit, kept);
    x64_jump(&out->stubs, ALWAYS, out->main.at);
}

struct probe probe_of(const struct access_run *run, uint32_t index) {
    const struct pattern *pattern = run->leg->path.user;
    uint32_t site = run->first_site + index;
    return (struct probe){pattern->operands[site] & ~REQUEST_PLACE_MASK,
                          pattern->first_site + pattern->fetch_count + site, run->offsets[index]};
}

static void emit_step_begin(struct outlet *outlet, struct emitters *out, const struct leg *leg,
                            const struct chain *chain) {
    const struct probes *probes = (struct probes *)outlet;
    struct pattern *pattern = leg->path.user;
    emit_fetches(probes, out, leg, chain);
    out->debts.of[ACCESS_COUNTER] += (int32_t)(leg->path.reads + (leg->path.writes << READ_COUNT_BITS));
    if (probes->counts_runs) {
        x64_constant(&out->main, RAX, (uintptr_t)&pattern->runs);
        x64_add(&out->main, in_memory(RAX, 0), 1);
    }
}

static void emit_queueing(struct outlet *outlet, struct emitters *out, const struct access_run *run) {
    (void)outlet;
    for (uint32_t i = 0; i < run->count; i++) {
        struct probe probe = probe_of(run, i);
        struct operand place = run->place;
        place.offset = probe.detail;
        bool is_ready = place.index == NO_HOST && !place.offset;
        int32_t queued = out->debts.of[QUEUE_COUNTER];
        if (!is_ready)
            x64_do(&out->main, WIDE | LOAD_ADDRESS, RAX, place);
        x64_do(&out->main, WIDE | STORE, is_ready ? place.base : RAX, in_memory(QUEUE, queued));
        x64_store_32(&out->main, in_memory(QUEUE, queued + (int32_t)offsetof(struct queued, note)),
                     queued_note(probe.what, probe.site));
        out->debts.of[QUEUE_COUNTER] += (int32_t)sizeof(struct queued);
    }
}

static void emit_elements(struct outlet *outlet, struct emitters *out, const struct elements *elements) {
    struct probes *probes = (struct probes *)outlet;
    struct pattern *pattern = elements->path.user;
    struct vector_probe vector = {
        {pattern->operands[0] & ~REQUEST_PLACE_MASK, pattern->first_site, 0}, probes, pattern};
    x64_constant(&out->main, RCX, (uintptr_t)&probes->mask);
    x64_do(&out->main, WIDE | STORE, RDX, in_memory(RCX, 0));
    emit_leaving(&out->main, &out->debts, probes->vector_exit,
                 keep_probes(&out->stubs, &vector, sizeof vector));
}

void probes_init(struct probes *probes, struct machine *machine, bool counts_runs) {
    *probes = (struct probes){
        .tap.outlet = {takes, emit_transfer, emit_step_begin, NULL, needs_fetch_on_arrival,
                       emit_fetch_on_arrival, emit_key_checks, emit_elements, .counters = {ACCESSES, QUEUE},
                       .spare = {QUEUE, NO_HOST}},
        .tap.kind = OUTLET_TAP,
        .machine = machine,
        .counts_runs = counts_runs,
    };
}

static ptrdiff_t make_room_in_page(struct tap *tap) {
    make_room_for_notes(((struct probes *)tap)->machine);
    /* A byte of log pays for a leg's fetches, and for that of an arrival. */
    return NOTE_ROOM / (QUICK_FETCHES + 1) - LOG_DEBT_LIMIT - 2 * UNCHECKED_LEGS;
}

/* The page was last read by another core. */
static void emit_claiming(struct emitter *out) {
    enum { USUAL_NOTE_BYTES = 640 }; /* from one stamp to the next */
    for (int32_t ahead = 2 * USUAL_NOTE_BYTES; ahead < 3 * USUAL_NOTE_BYTES; ahead += LINE)
        x64_prefetch_for_writing(out, in_memory(QUEUE, ahead));
}

void probes_init_for_lent_code(struct probes *probes, struct machine *machine, bool counts_runs) {
    probes_init(probes, machine, counts_runs);
    probes->notes_fetches = true;
    probes->tap.emit_at_stamp = emit_claiming;
    probes->tap.kind = OUTLET_BOUND_TAP;
    probes->tap.make_room = make_room_in_page;
    probes->tap.outlet.takes = can_be_noted;
    probes->tap.outlet.spare[0] = NO_HOST;
}

static ptrdiff_t make_room_in_queue(struct tap *tap) {
    bulk_make_room(((struct probes *)tap)->bulk);
    return LOG_BETWEEN_DRAINS;
}

void probes_init_for_bulk(struct probes *probes, struct machine *machine, bool counts_runs) {
    probes_init(probes, machine, counts_runs);
    probes->bulk = bulk_create(machine, QUEUE_ROOM);
    probes->tap.kind = OUTLET_SECOND_TAP;
    probes->tap.make_room = make_room_in_queue;
    probes->tap.outlet.spare[0] = NO_HOST;
    probes->tap.outlet.takes = can_be_queued;
    probes->tap.outlet.emit_accesses = emit_queueing;
}
