#include "analysis/cache/order/listing.h"

#include "analysis/cache/encoder.h"
#include "analysis/cache/order/paths.h"

#define NEXT_STORE RBX
#define NEXT_LOAD RBP
#define POSITION R15

enum { STORE_COUNTER = COUNTER_FIRST_OWN, LOAD_COUNTER = COUNTER_SECOND_OWN };

static ptrdiff_t free_entries(const struct listing *listing) {
    ptrdiff_t stores = listing->stores + LISTED_STORE_LIMIT - listing->next_store;
    ptrdiff_t loads = listing->loads + LISTED_LOAD_LIMIT - listing->next_load;
    return stores < loads ? stores : loads;
}

/* ---- Steps that were interpreted ---- */

static void list_step(struct listing *listing, struct path_facts *facts, const uint64_t *addresses) {
    listing->position += facts->references;
    for (const struct site_facts *store = facts->operands; store < loads_of(facts); store++)
        *listing->next_store++ =
            (struct deferred_write){place_of(addresses[store->site], store->size), listing->position};
    for (const struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++)
        if (load->kind != LOAD_NEUTRAL)
            *listing->next_load++ = place_of(addresses[load->site], load->size);
}

static void take_steps(struct plugin *plugin, const struct memtick_batch *batch) {
    struct listing *listing = (struct listing *)plugin;
    for (struct steps steps = steps_of(batch); listing->is_whole && steps.next < steps.end;
         steps_advance(&steps)) {
        struct path_facts *facts = steps.next->path->user;
        listing->is_whole = facts && facts->is_quick && facts->address_count <= free_entries(listing);
        if (listing->is_whole)
            list_step(listing, facts, steps.addresses);
    }
}

/* ---- Generated code ---- */

static bool takes(const struct fragment *fragment) {
    const struct path_facts *facts = fragment->path.user;
    return !fragment->elements && (!fragment->has_step || (facts && facts->is_quick));
}

static ptrdiff_t log_room(const struct plugin *plugin) {
    return log_room_for(free_entries((const struct listing *)plugin));
}

static void emit_transfer(struct backend *backend, struct emitters *out, enum opcode direction) {
    x64_constant(&out->main, RAX, (uintptr_t)backend);
    x64_do(&out->main, WIDE | direction, POSITION, in_memory(RAX, offsetof(struct listing, position)));
    x64_do(&out->main, WIDE | direction, NEXT_STORE, in_memory(RAX, offsetof(struct listing, next_store)));
    x64_do(&out->main, WIDE | direction, NEXT_LOAD, in_memory(RAX, offsetof(struct listing, next_load)));
}

static void emit_step_begin(struct backend *backend, struct emitters *out, const struct fragment *fragment,
                            const struct chain *chain) {
    (void)backend, (void)chain;
    x64_add(&out->main, in_register(POSITION),
            (int32_t)((const struct path_facts *)fragment->path.user)->references);
    emit_charge_for_sites(&out->main, fragment);
}

static void emit_place(struct emitter *out, struct operand entry, enum x64_register address, uint32_t size) {
    x64_do(out, WIDE | STORE, address, entry);
    entry.offset += PLACE_SIZE_SHIFT / 8;
    x64_store_half(out, entry, (uint16_t)size);
}

static const struct site_facts *find_site(const struct site_facts *operands, size_t count, uint32_t site) {
    for (size_t i = 0; i < count; i++)
        if (operands[i].site == site)
            return &operands[i];
    return NULL;
}

static void emit_accesses(struct backend *backend, struct emitters *out, const struct access_run *run) {
    (void)backend;
    struct path_facts *facts = run->fragment->path.user;
    int32_t *debts = out->debts.of;
    for (uint32_t i = 0; i < run->count; i++) {
        const struct site_facts *store = find_site(facts->operands, facts->store_count, run->first_site + i);
        const struct site_facts *load = find_site(loads_of(facts), facts->load_count, run->first_site + i);
        load = load && load->kind != LOAD_NEUTRAL ? load : NULL;
        enum x64_register address = store || load ? emit_address_of(&out->main, run, i) : NO_X64_REGISTER;
        if (store) {
            emit_place(&out->main, in_memory(NEXT_STORE, debts[STORE_COUNTER]), address, store->size);
            x64_do(&out->main, WIDE | STORE, POSITION,
                   in_memory(NEXT_STORE,
                             debts[STORE_COUNTER] + (int32_t)offsetof(struct deferred_write, position)));
            debts[STORE_COUNTER] += (int32_t)sizeof(struct deferred_write);
        }
        if (load) {
            emit_place(&out->main, in_memory(NEXT_LOAD, debts[LOAD_COUNTER]), address, load->size);
            debts[LOAD_COUNTER] += (int32_t)sizeof(uint64_t);
        }
    }
}

void listing_init(struct listing *listing) {
    listing->plugin = (struct plugin){{takes, emit_transfer, emit_step_begin, .emit_accesses = emit_accesses,
                                       .counters = {NEXT_STORE, NEXT_LOAD}, .spare = {RDI, NO_X64_REGISTER}},
                                      take_steps,
                                      .log_room = log_room};
}

const struct memtick_batch *list_batch(struct listing *listing, struct cursor *cursor, uint64_t position,
                                       uint64_t *loads) {
    listing->position = position;
    listing->is_whole = true;
    listing->next_store = listing->stores;
    listing->next_load = listing->loads = loads;
    return cursor_read(cursor, &listing->plugin);
}
