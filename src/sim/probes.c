#include "sim/probes.h"

#include "base/memory.h"
#include "sim/patterns.h"

#include <string.h>

#define CORE RBX
#define TICK RBP
#define HINT_BITS RDI
#define ACCESSES R15

enum {
    LINE = 64,
    HINT_BITS_CONTROL = 16 << 8 | 6,
    SMALL_PAGE = 4096,
    ACCESS_COUNTER = COUNTER_FIRST_OWN,
    LEG_WRITE_LIMIT = (DEBT_LIMIT >> READ_COUNT_BITS) - 1
};

_Static_assert(HINT_COUNT == 1 << 16, "HINT_BITS_CONTROL");
_Static_assert((uint64_t)LOG_PIECE_LIMIT *REQUEST_PLACE_LIMIT <= 1 << READ_COUNT_BITS, "the count of reads");

/* With the return addresses and the gate's registers, these keep the stack aligned. */
static const enum host unpreserved[] = {RDX, RSI, R8, R9, R10, R11};

/* Its sites have their numbers, and its fetches end where lines do. */
static bool takes(const struct leg *leg) {
    const struct pattern *pattern = leg->path.user;
    if (leg->elements && !leg->elements->path.user)
        return false;
    return !leg->has_step ||
           (pattern && pattern->bias % SMALL_PAGE == 0 && leg->path.writes <= LEG_WRITE_LIMIT);
}

/* A routine for stubs to call, with the address in RAX and the probe in RCX. */
static const uint8_t *emit_exit(struct emitter *out, probe_function *function) {
    const uint8_t *start = out->at;
    for (size_t i = 0; i < COUNT_OF(unpreserved); i++)
        x64_push(out, unpreserved[i]);
    x64_do(out, WIDE | LOAD, RDI, in_register(CORE));
    x64_do(out, WIDE | LOAD, RSI, in_register(RAX));
    x64_do(out, WIDE | LOAD, RDX, in_register(RCX));
    x64_do(out, LOAD, RCX, in_register(TICK));
    x64_constant(out, RAX, (uintptr_t)function);
    x64_call_through(out, in_register(RAX));
    x64_do(out, LOAD, TICK, in_register(RAX));
    x64_constant(out, HINT_BITS, HINT_BITS_CONTROL);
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

__attribute__((target("popcnt"))) static uint32_t take_vector(struct core *core, uint64_t address,
                                                              const struct probe *probe, uint32_t tick) {
    const struct vector_probe *vector = (const struct vector_probe *)probe;
    struct probes *probes = vector->owner;
    uint64_t mask = probes->mask, count = (uint64_t)__builtin_popcountll(mask);
    vector->pattern->runs += count;
    probes->element_reads += request_reads(probe->what) ? count : 0;
    probes->element_writes += request_kind(probe->what) == REQUEST_WRITE ? count : 0;
    return probe_elements(core, address, probe, tick, mask);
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
        return;
    }
    x64_do(out, LOAD, TICK, in_memory(RAX, 0));
    x64_increment_32(out, TICK);
    x64_constant(out, HINT_BITS, HINT_BITS_CONTROL);
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        probes->exits[kind] = emit_exit(&emitters->stubs, probe_function_for(probes->machine, kind));
    probes->vector_exit = emit_exit(&emitters->stubs, take_vector);
}

/* With the hint in RCX. */
static struct operand key_for(enum request_kind kind) {
    return indexed(CORE, RCX, 3, (int32_t)((kind - REQUEST_READ) * sizeof((struct core *)0)->keys[0]));
}

/* With the hint in RCX. */
static void emit_ranking(struct emitter *out, bool ranks_page) {
    enum { TO_PAGES = offsetof(struct core, pages) - offsetof(struct core, ranks) };
    x64_do(out, STORE, TICK, indexed(CORE, RCX, 2, 0));
    if (!ranks_page)
        return;
    x64_do(out, LOAD, RAX, indexed(CORE, RCX, 2, TO_PAGES));
    x64_do(out, STORE, TICK, indexed(CORE, RAX, 2, 0));
}

static const struct probe *keep_probes(struct emitter *stubs, const void *list, size_t size) {
    stubs->at += -(uintptr_t)stubs->at % _Alignof(struct probe);
    const struct probe *kept = memcpy(stubs->at, list, size);
    stubs->at += size;
    return kept;
}

/* The stub has put the address in RAX. It comes back to where the main code has got to. */
static void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept) {
    x64_code_address(&out->stubs, RCX, kept);
    x64_call(&out->stubs, exit);
    x64_jump(&out->stubs, ALWAYS, out->main.at);
}

/* The hint is the one that the line had where it first ran. It serves as well wherever it is loaded. */
static void emit_fetch(const struct probes *probes, struct emitters *out, const struct leg *leg,
                       uint32_t index, bool ranks_page, bool ticks) {
    const struct pattern *pattern = leg->path.user;
    uint64_t line = (leg->path.address / LINE + index) * LINE;
    int32_t hint = (int32_t)((line + pattern->bias) / LINE % HINT_COUNT);
    struct probe probe = {(pattern->fetches[index] - line) & ~REQUEST_PLACE_MASK, pattern->first_site + index,
                          hint};
    const struct probe *kept = keep_probes(&out->stubs, &probe, sizeof probe);
    x64_do(&out->main, LOAD_HALF, RCX, in_memory(CORE, hint * (int32_t)sizeof(uint16_t)));
    if (line <= INT32_MAX) {
        x64_do(&out->main, WIDE | LOAD_ADDRESS, RAX, in_memory(BIAS, (int32_t)line));
    } else {
        x64_constant(&out->main, RAX, line);
        x64_do(&out->main, WIDE | ADD_TO_REGISTER, RAX, in_register(BIAS));
    }
    x64_do(&out->main, WIDE | COMPARE, RAX, key_for(REQUEST_FETCH));
    x64_jump(&out->main, IF_UNEQUAL, out->stubs.at);
    emit_ranking(&out->main, ranks_page);
    if (ticks)
        x64_increment_32(&out->main, TICK);
    end_stub(out, probes->exits[PROBE_FETCH], kept);
}

/* How near a block's start is to the last fetch of a leg that leads to it. To use again the line or the page
 * that was used last changes nothing. */
enum nearness { FAR, SAME_PAGE, SAME_LINE };

static enum nearness nearness(const struct probes *probes, const struct chain *chain,
                              const struct leg *source) {
    if (!source || !source->path.code_size || !chain->first_leg || !chain->first_leg->path.code_size)
        return FAR;
    uint64_t difference =
        (source->path.address + source->path.code_size - 1) ^ chain->first_leg->path.address;
    /* Where a level is inclusive, data can push the line out. */
    return difference < LINE && probes->machine->puts_off_second_level ? SAME_LINE
           : difference < SMALL_PAGE                                   ? SAME_PAGE
                                                                       : FAR;
}

/* What the block's legs count on. Most ways into a block are from within its page. */
static enum nearness assumed_nearness(const struct probes *probes, const struct chain *chain) {
    return !chain->first_source && chain->first_leg && chain->first_leg->path.code_size
               ? SAME_PAGE
               : nearness(probes, chain, chain->first_source);
}

static bool needs_arrival(struct outlet *outlet, const struct chain *chain, const struct leg *source) {
    const struct probes *probes = (struct probes *)outlet;
    return nearness(probes, chain, source) < assumed_nearness(probes, chain);
}

static void emit_arrival(struct outlet *outlet, struct emitters *out, const struct chain *chain) {
    emit_fetch((struct probes *)outlet, out, chain->first_leg, 0, true, true);
}

static void emit_step_begin(struct outlet *outlet, struct emitters *out, const struct leg *leg,
                            const struct chain *chain) {
    const struct probes *probes = (struct probes *)outlet;
    struct pattern *pattern = leg->path.user;
    enum nearness start = assumed_nearness(probes, chain);
    for (uint32_t i = start == SAME_LINE; i < pattern->fetch_count; i++) {
        bool is_new_page = i ? (leg->path.address / LINE + i) * LINE % SMALL_PAGE == 0 : start == FAR;
        /* Code and data are never ranked against each other, so they can share a tick. */
        emit_fetch(probes, out, leg, i, is_new_page, i + 1 < pattern->fetch_count || !pattern->operand_count);
    }
    out->debts.of[ACCESS_COUNTER] += (int32_t)(leg->path.reads + (leg->path.writes << READ_COUNT_BITS));
    if (probes->counts_runs) {
        x64_constant(&out->main, RAX, (uintptr_t)&pattern->runs);
        x64_add(&out->main, in_memory(RAX, 0), 1);
    }
}

/* Bytes at a distance from a run's place. */
struct span {
    int64_t start, end;
};

/* On failure it leaves the hint in RCX, and the address less the key in RAX. */
static void emit_check(const struct probes *probes, struct emitter *out, struct operand place,
                       struct span span, enum request_kind kind, const uint8_t *stub) {
    place.offset = (int32_t)span.start;
    x64_do(out, WIDE | LOAD_ADDRESS, RAX, place);
    x64_extract_bits(out, RCX, RAX, HINT_BITS);
    x64_do(out, LOAD_HALF, RCX, indexed(CORE, RCX, 1, 0));
    x64_do(out, WIDE | SUBTRACT_FROM_REGISTER, RAX, key_for(kind));
    x64_compare(out, RAX, (int32_t)(LINE - (span.end - span.start)));
    x64_jump(out, IF_ABOVE, stub);
    emit_ranking(out, !machine_ranks_pages_lazily(probes->machine));
    x64_increment_32(out, TICK);
}

static struct probe probe_of(const struct access_run *run, uint32_t index) {
    const struct pattern *pattern = run->leg->path.user;
    uint32_t site = run->first_site + index;
    return (struct probe){pattern->operands[site] & ~REQUEST_PLACE_MASK,
                          pattern->first_site + pattern->fetch_count + site, run->offsets[index]};
}

static struct span span_of(struct probe probe) {
    return (struct span){probe.detail, (int64_t)probe.detail + request_size(probe.what)};
}

static void emit_single(const struct probes *probes, struct emitters *out, const struct access_run *run,
                        uint32_t index) {
    struct probe probe = probe_of(run, index);
    const struct probe *kept = keep_probes(&out->stubs, &probe, sizeof probe);
    emit_check(probes, &out->main, run->place, span_of(probe), request_kind(probe.what), out->stubs.at);
    x64_do(&out->stubs, WIDE | ADD_TO_REGISTER, RAX, key_for(request_kind(probe.what)));
    end_stub(out, probes->exits[PROBE_DATA], kept);
}

/* Accesses in a row that begin within a line's length of each other. If the lowest and the highest each lie
 * in a line with a key, all of them do. One of the two must come last, so that the lines end up ranked as by
 * all, and the other first, so that nothing has happened out of turn if the second check fails. */
struct group {
    uint32_t count;
    struct span low, high;
    bool ends_low, writes;
};

static void widen(struct span *span, struct span other, bool replaces) {
    if (replaces || (other.start == span->start && other.end > span->end))
        *span = other;
}

/* The longest that saves a check, or else one of a single access. */
static struct group group_from(const struct access_run *run, uint32_t first) {
    struct group best = {1}, group = {.low = {INT64_MAX}, .high = {INT64_MIN}};
    int64_t end = INT64_MIN;
    while (first + group.count < run->count) {
        struct probe probe = probe_of(run, first + group.count++);
        struct span span = span_of(probe);
        widen(&group.low, span, span.start < group.low.start);
        widen(&group.high, span, span.start > group.high.start);
        end = span.end > end ? span.end : end;
        group.writes |= request_kind(probe.what) == REQUEST_WRITE;
        group.ends_low = span.start == group.low.start;
        if (group.high.start - group.low.start > LINE)
            break;
        uint32_t checks = group.low.start == group.high.start ? 1 : 2;
        int64_t opposite = group.ends_low ? group.high.start : group.low.start;
        if (group.count > checks && end == group.high.end &&
            (group.ends_low || span.start == group.high.start) && run->offsets[first] == opposite)
            best = group;
    }
    return best;
}

static void emit_group(const struct probes *probes, struct emitters *out, const struct access_run *run,
                       uint32_t first, const struct group *group) {
    struct probe list[LEG_SITE_LIMIT + 1];
    for (uint32_t i = 0; i < group->count; i++)
        list[i] = probe_of(run, first + i);
    list[group->count] = (struct probe){0};
    const struct probe *kept = keep_probes(&out->stubs, list, (group->count + 1) * sizeof *list);
    enum request_kind kind = group->writes ? REQUEST_WRITE : REQUEST_READ;
    if (group->low.start != group->high.start)
        emit_check(probes, &out->main, run->place, group->ends_low ? group->high : group->low, kind,
                   out->stubs.at);
    emit_check(probes, &out->main, run->place, group->ends_low ? group->low : group->high, kind,
               out->stubs.at);
    x64_do(&out->stubs, WIDE | LOAD_ADDRESS, RAX, run->place);
    end_stub(out, probes->exits[PROBE_GROUP], kept);
}

static void emit_accesses(struct outlet *outlet, struct emitters *out, const struct access_run *run) {
    for (uint32_t first = 0; first < run->count;) {
        struct group group = group_from(run, first);
        if (group.count > 1)
            emit_group((struct probes *)outlet, out, run, first, &group);
        else
            emit_single((struct probes *)outlet, out, run, first);
        first += group.count;
    }
}

static void emit_elements(struct outlet *outlet, struct emitters *out, const struct elements *elements) {
    struct probes *probes = (struct probes *)outlet;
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
        .tap.outlet = {takes, emit_transfer, emit_step_begin, NULL, needs_arrival, emit_arrival,
                       emit_accesses, emit_elements, .counters = {ACCESSES, NO_HOST}, .spare = {NO_HOST}},
        .machine = machine,
        .counts_runs = counts_runs,
    };
}

static void emit_marking(const struct tap *tap, struct emitter *out) {
    x64_constant(out, RAX, (uintptr_t) & ((const struct probes *)tap)->next_mark);
    x64_do(out, WIDE | LOAD, RCX, in_memory(RAX, 0));
    x64_do(out, WIDE | STORE, INSTRUCTIONS, in_memory(RCX, offsetof(struct mark, instructions)));
    x64_do(out, STORE, TICK, in_memory(RCX, offsetof(struct mark, tick)));
    x64_do(out, WIDE | LOAD_ADDRESS, RCX, in_memory(RCX, sizeof(struct mark)));
    x64_do(out, WIDE | STORE, RCX, in_memory(RAX, 0));
}

void probes_mark_stamps(struct probes *probes) {
    probes->tap.emit_at_stamp = emit_marking;
}
