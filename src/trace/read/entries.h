/* One address space's entry IDs. A fork shares its parent's pages until either binds more. */
#pragma once

#include "trace/read/code.h"

enum { ENTRY_PAGE_BITS = 8, ENTRY_PAGE_SIZE = 1 << ENTRY_PAGE_BITS };

struct bound_entry {
    struct entry *entry; /* NULL if unbound */
    uint64_t bias;
};

struct entry_page {
    struct bound_entry slots[ENTRY_PAGE_SIZE];
    uint32_t users;
};

struct entry_table {
    struct entry_page **pages; /* NULL where none is bound */
    uint64_t page_count;
    size_t *pages_in_use; /* by all tables, to bound a hostile file */
};

/* False if the IDs are out of range, or need too much memory. */
bool entries_bind(struct entry_table *table, struct unit *unit, uint32_t first, uint64_t bias);
/* For an ID that another table has. */
const struct bound_entry *entries_put(struct entry_table *table, uint32_t id, struct bound_entry bound);
void entries_inherit(struct entry_table *table, const struct entry_table *parent, uint32_t count);
void entries_free(struct entry_table *table);

static inline const struct bound_entry *entries_find(const struct entry_table *table, uint32_t id) {
    const struct entry_page *page =
        id >> ENTRY_PAGE_BITS < table->page_count ? table->pages[id >> ENTRY_PAGE_BITS] : NULL;
    const struct bound_entry *slot = page ? &page->slots[id % ENTRY_PAGE_SIZE] : NULL;
    return slot && slot->entry ? slot : NULL;
}
