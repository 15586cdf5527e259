/*
 * Most batches are plain work, and all that the analysis needs of them is their stores and loads. The
 * decoder's generated code lists those itself, which takes half the time of going through the steps. A batch
 * that turns out to hold more is decoded again.
 */
#pragma once

#include "analysis/cache/order/shadow.h"
#include "trace/read/worker_decoder.h"

enum { LISTED_STORE_LIMIT = 1 << 14, LISTED_LOAD_LIMIT = 1 << 15, LISTED_LOAD_PADDING = 8 };

struct listing {
    struct plugin plugin; /* first, since its callbacks are given only that */
    uint64_t position;
    bool is_whole;               /* every step was quick, and fitted */
    uint64_t *next_load, *loads; /* from place_of */
    struct deferred_write *next_store, stores[LISTED_STORE_LIMIT];
};

static inline ptrdiff_t free_entries(const struct listing *listing) {
    ptrdiff_t stores = listing->stores + LISTED_STORE_LIMIT - listing->next_store;
    ptrdiff_t loads = listing->loads + LISTED_LOAD_LIMIT - listing->next_load;
    return stores < loads ? stores : loads;
}

void listing_init(struct listing *listing);
void attach_listing_backend(struct listing *listing); /* the architecture's, if it has one */

/* The cursor is at code, and `loads` has room for the limit and the padding. Loads that are known to be
 * neutral may be left out. The batch has no steps. */
const struct memtick_batch *list_batch(struct listing *listing, struct cursor *cursor, uint64_t position,
                                       uint64_t *loads);
