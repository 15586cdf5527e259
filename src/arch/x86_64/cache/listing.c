/* Generates the listing of a batch's stores and loads into the decoder. */
#include "analysis/cache/order/listing.h"

#include "analysis/cache/order/paths.h"
#include "arch/x86_64/trace/backend.h"

#define NEXT_STORE RBX
#define NEXT_LOAD RBP
#define POSITION R15

enum { STORE_COUNTER = COUNTER_FIRST_OWN, LOAD_COUNTER = COUNTER_SECOND_OWN };

static bool takes(const struct fragment *fragment) {
    const struct path_facts *facts = fragment->path.user;
    return !fragment->elements && (!fragment->has_step || (facts && facts->is_quick));
}

static ptrdiff_t log_room(const struct plugin *plugin) {
    return log_room_for(free_entries((const struct listing *)plugin));
}

static void emit_transfer(struct plugin *plugin, struct emitters *out, enum opcode direction) {
    emit_constant(&out->main, RAX, (uintptr_t)plugin);
    emit(&out->main, WIDE | direction, POSITION, at(RAX, offsetof(struct listing, position)));
    emit(&out->main, WIDE | direction, NEXT_STORE, at(RAX, offsetof(struct listing, next_store)));
    emit(&out->main, WIDE | direction, NEXT_LOAD, at(RAX, offsetof(struct listing, next_load)));
}

static void emit_step_begin(struct plugin *plugin, struct emitters *out, const struct fragment *fragment,
                            const struct chain *chain) {
    (void)plugin, (void)chain;
    emit_add(&out->main, in_register(POSITION),
             (int32_t)((const struct path_facts *)fragment->path.user)->references);
    emit_charge_for_sites(&out->main, fragment);
}

static void emit_place(struct buffer *out, struct location entry, unsigned address, uint32_t size) {
    emit(out, WIDE | STORE, address, entry);
    entry.displacement += PLACE_SIZE_SHIFT / 8;
    emit_store_constant(out, 2, entry, (uint16_t)size);
}

static const struct site_facts *find_site(const struct site_facts *operands, size_t count, uint32_t site) {
    for (size_t i = 0; i < count; i++)
        if (operands[i].site == site)
            return &operands[i];
    return NULL;
}

static void emit_accesses(struct plugin *plugin, struct emitters *out, const struct access_run *run) {
    (void)plugin;
    struct path_facts *facts = run->fragment->path.user;
    int32_t *lag = out->lag.of;
    for (uint32_t i = 0; i < run->count; i++) {
        const struct site_facts *store = find_site(facts->operands, facts->store_count, run->first_site + i);
        const struct site_facts *load = find_site(loads_of(facts), facts->load_count, run->first_site + i);
        load = load && load->kind != LOAD_NEUTRAL ? load : NULL;
        unsigned address = store || load ? emit_address_of(&out->main, run, i) : NO_REGISTER;
        if (store) {
            emit_place(&out->main, at(NEXT_STORE, lag[STORE_COUNTER]), address, store->size);
            emit(&out->main, WIDE | STORE, POSITION,
                 at(NEXT_STORE, lag[STORE_COUNTER] + (int32_t)offsetof(struct deferred_write, position)));
            lag[STORE_COUNTER] += (int32_t)sizeof(struct deferred_write);
        }
        if (load) {
            emit_place(&out->main, at(NEXT_LOAD, lag[LOAD_COUNTER]), address, load->size);
            lag[LOAD_COUNTER] += (int32_t)sizeof(uint64_t);
        }
    }
}

void attach_listing_backend(struct listing *listing) {
    static const struct backend backend = {takes,
                                           emit_transfer,
                                           emit_step_begin,
                                           .emit_accesses = emit_accesses,
                                           .log_room = log_room,
                                           .counters = {NEXT_STORE, NEXT_LOAD},
                                           .spare = {RDI, NO_REGISTER}};
    listing->plugin.backend = &backend;
}
