/*
 * One limit on the log guards the batch too: a byte of log pays for a step and SITES_PER_BYTE addresses, and
 * a fragment that gives more addresses lowers the limit, as does each element of a vector.
 */
#include "trace/read/jit/backend.h"

#define STEP RBP
#define ADDRESS RBX

enum { SITES_PER_BYTE = 4, STEP_COUNTER = COUNTER_FIRST_OWN, ADDRESS_COUNTER = COUNTER_SECOND_OWN };

static void emit_transfer(struct backend *backend, struct emitters *out, enum opcode direction) {
    (void)backend;
    x64_do(&out->main, WIDE | direction, STEP, FIELD(step));
    x64_do(&out->main, WIDE | direction, ADDRESS, FIELD(address));
}

enum x64_register emit_address_of(struct emitter *out, const struct access_run *run, uint32_t index) {
    struct operand place = run->place;
    place.offset = run->offsets[index];
    if (place.index == NO_X64_REGISTER && !place.offset)
        return place.base;
    x64_do(out, WIDE | LOAD_ADDRESS, RAX, place);
    return RAX;
}

void emit_charge_for_sites(struct emitter *out, const struct fragment *fragment) {
    int32_t unpaid = ((int32_t)fragment->path.site_count + SITES_PER_BYTE - 1) / SITES_PER_BYTE - 1 -
                     (int32_t)fragment->log_size;
    x64_add(out, FIELD(log_limit), unpaid > 0 ? -unpaid : 0);
}

ptrdiff_t log_room_for(ptrdiff_t sites) {
    return (sites - UNCHECKED_FRAGMENTS * FRAGMENT_SITE_LIMIT) / SITES_PER_BYTE - LOG_DEBT_LIMIT;
}

static void emit_accesses(struct backend *backend, struct emitters *out, const struct access_run *run) {
    (void)backend;
    for (uint32_t i = 0; i < run->count; i++)
        x64_do(&out->main, WIDE | STORE, emit_address_of(&out->main, run, i),
               in_memory(ADDRESS, out->debts.of[ADDRESS_COUNTER] + 8 * (int32_t)(run->first_site + i)));
}

/* It uses RCX. */
static void emit_step(struct emitters *emitters, const struct memtick_path *path) {
    struct emitter *out = &emitters->main;
    int32_t step = emitters->debts.of[STEP_COUNTER];
    x64_constant(out, RCX, (uintptr_t)path);
    x64_do(out, WIDE | STORE, RCX, in_memory(STEP, step + (int32_t)offsetof(struct memtick_step, path)));
    x64_do(out, WIDE | STORE, BIAS, in_memory(STEP, step + (int32_t)offsetof(struct memtick_step, bias)));
}

static void emit_step_end(struct backend *backend, struct emitters *emitters,
                          const struct fragment *fragment) {
    (void)backend;
    emit_charge_for_sites(&emitters->main, fragment);
    emit_step(emitters, &fragment->path);
    emitters->debts.of[STEP_COUNTER] += (int32_t)sizeof(struct memtick_step);
    emitters->debts.of[ADDRESS_COUNTER] += 8 * (int32_t)fragment->path.site_count;
}

static void emit_elements(struct backend *backend, struct emitters *emitters,
                          const struct elements *elements) {
    (void)backend;
    struct emitter *out = &emitters->main;
    x64_do(out, WIDE | AND_TO_REGISTER, RDX, in_register(RDX));
    uint8_t *loop = x64_jump(out, IF_EQUAL, out->at);
    x64_do(out, WIDE | LOWEST_BIT, RCX, in_register(RDX));
    x64_do(out, WIDE | LOAD_ADDRESS, RCX,
           indexed(RAX, RCX, (uint8_t)__builtin_ctz(elements->operation.size), 0));
    x64_do(out, WIDE | STORE, RCX, in_memory(ADDRESS, emitters->debts.of[ADDRESS_COUNTER]));
    emit_step(emitters, &elements->path);
    x64_add(out, in_register(ADDRESS), sizeof(uint64_t));
    x64_add(out, in_register(STEP), sizeof(struct memtick_step));
    x64_add(out, FIELD(log_limit), -1);
    x64_do(out, WIDE | LOAD_ADDRESS, RCX, in_memory(RDX, -1));
    x64_do(out, WIDE | AND_TO_REGISTER, RDX, in_register(RCX));
    x64_jump(out, IF_UNEQUAL, loop);
    x64_aim_jump(loop, out->at);
}

struct backend batch_backend = {
    .emit_transfer = emit_transfer,
    .emit_step_end = emit_step_end,
    .emit_accesses = emit_accesses,
    .emit_elements = emit_elements,
    .counters = {STEP, ADDRESS},
    .spare = {RDI, R15, NO_X64_REGISTER},
};

ptrdiff_t batch_room(const struct decoder *decoder) {
    ptrdiff_t for_steps = decoder->steps_end - decoder->step - UNCHECKED_STEPS - LOG_DEBT_LIMIT;
    ptrdiff_t for_addresses = log_room_for(decoder->addresses_end - decoder->address);
    return for_steps < for_addresses ? for_steps : for_addresses;
}
