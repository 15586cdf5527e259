#include "analysis/cache/order/listing.h"

#include "analysis/cache/encoder.h"
#include "analysis/cache/order/paths.h"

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

void listing_init(struct listing *listing) {
    listing->plugin = (struct plugin){.take_steps = take_steps};
    attach_listing_backend(listing);
}

const struct memtick_batch *list_batch(struct listing *listing, struct cursor *cursor, uint64_t position,
                                       uint64_t *loads) {
    listing->position = position;
    listing->is_whole = true;
    listing->next_store = listing->stores;
    listing->next_load = listing->loads = loads;
    return cursor_read(cursor, &listing->plugin);
}
