/*
 * One limit on the log guards the batch too: a byte of log pays for a step and SITES_PER_BYTE addresses, and
 * a fragment that gives more addresses lowers the limit, as does each element of a vector.
 */
#include "arch/x86_64/trace/backend.h"

#define STEP RBP
#define ADDRESS RBX

enum { SITES_PER_BYTE = 4, STEP_COUNTER = COUNTER_FIRST_OWN, ADDRESS_COUNTER = COUNTER_SECOND_OWN };

static void emit_transfer(struct plugin *plugin, struct emitters *out, enum opcode direction) {
    (void)plugin;
    emit(&out->main, WIDE | direction, STEP, FIELD(step));
    emit(&out->main, WIDE | direction, ADDRESS, FIELD(address));
}

unsigned emit_address_of(struct buffer *out, const struct access_run *run, uint32_t index) {
    struct location place = run->place;
    place.displacement = run->offsets[index];
    if (place.index == NO_REGISTER && !place.displacement)
        return place.base;
    emit(out, WIDE | LOAD_ADDRESS, RAX, place);
    return RAX;
}

void emit_charge_for_sites(struct buffer *out, const struct fragment *fragment) {
    int32_t unpaid = ((int32_t)fragment->path.site_count + SITES_PER_BYTE - 1) / SITES_PER_BYTE - 1 -
                     (int32_t)fragment->log_size;
    emit_add(out, FIELD(log_limit), unpaid > 0 ? -unpaid : 0);
}

ptrdiff_t log_room_for(ptrdiff_t sites) {
    return (sites - UNCHECKED_FRAGMENTS * FRAGMENT_SITE_LIMIT) / SITES_PER_BYTE - LOG_LAG_LIMIT;
}

static void emit_accesses(struct plugin *plugin, struct emitters *out, const struct access_run *run) {
    (void)plugin;
    for (uint32_t i = 0; i < run->count; i++)
        emit(&out->main, WIDE | STORE, emit_address_of(&out->main, run, i),
             at(ADDRESS, out->lag.of[ADDRESS_COUNTER] + 8 * (int32_t)(run->first_site + i)));
}

/* It uses RCX. */
static void emit_step(struct emitters *emitters, const struct memtick_path *path) {
    struct buffer *out = &emitters->main;
    int32_t step = emitters->lag.of[STEP_COUNTER];
    emit_constant(out, RCX, (uintptr_t)path);
    emit(out, WIDE | STORE, RCX, at(STEP, step + (int32_t)offsetof(struct memtick_step, path)));
    emit(out, WIDE | STORE, BIAS, at(STEP, step + (int32_t)offsetof(struct memtick_step, bias)));
}

static void emit_step_end(struct plugin *plugin, struct emitters *emitters, const struct fragment *fragment) {
    (void)plugin;
    emit_charge_for_sites(&emitters->main, fragment);
    emit_step(emitters, &fragment->path);
    emitters->lag.of[STEP_COUNTER] += (int32_t)sizeof(struct memtick_step);
    emitters->lag.of[ADDRESS_COUNTER] += 8 * (int32_t)fragment->path.site_count;
}

static void emit_elements(struct plugin *plugin, struct emitters *emitters, const struct elements *elements) {
    (void)plugin;
    struct buffer *out = &emitters->main;
    emit(out, WIDE | AND_TO_REGISTER, RDX, in_register(RDX));
    uint8_t *loop = emit_jump_to(out, IF_EQUAL, buffer_end(out));
    emit(out, WIDE | LOWEST_BIT, RCX, in_register(RDX));
    emit(out, WIDE | LOAD_ADDRESS, RCX,
         indexed(RAX, RCX, (uint8_t)__builtin_ctz(elements->operation.size), 0));
    emit(out, WIDE | STORE, RCX, at(ADDRESS, emitters->lag.of[ADDRESS_COUNTER]));
    emit_step(emitters, &elements->path);
    emit_add(out, in_register(ADDRESS), sizeof(uint64_t));
    emit_add(out, in_register(STEP), sizeof(struct memtick_step));
    emit_add(out, FIELD(log_limit), -1);
    emit(out, WIDE | LOAD_ADDRESS, RCX, at(RDX, -1));
    emit(out, WIDE | AND_TO_REGISTER, RDX, in_register(RCX));
    emit_jump_to(out, IF_NOT_EQUAL, loop);
    aim_jump(loop, buffer_end(out));
}

const struct backend batch_backend = {
    .emit_transfer = emit_transfer,
    .emit_step_end = emit_step_end,
    .emit_accesses = emit_accesses,
    .emit_elements = emit_elements,
    .counters = {STEP, ADDRESS},
    .spare = {RDI, R15, NO_REGISTER},
};

ptrdiff_t batch_room(const struct decoder *decoder) {
    ptrdiff_t for_steps = decoder->steps_end - decoder->step - UNCHECKED_STEPS - LOG_LAG_LIMIT;
    ptrdiff_t for_addresses = log_room_for(decoder->addresses_end - decoder->address);
    return for_steps < for_addresses ? for_steps : for_addresses;
}
