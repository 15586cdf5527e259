#include "trace/read/entries.h"

#include "base/memory.h"
#include "trace/read/numbered.h"

#include <stdlib.h>
#include <string.h>

enum { PAGES_IN_USE_LIMIT = 1 << 20 };

static void drop_page(struct entry_table *table, struct entry_page *page) {
    if (page && --page->users == 0) {
        free(page);
        --*table->pages_in_use;
    }
}

static struct entry_page *own_page(struct entry_table *table, size_t index) {
    struct entry_page *shared = table->pages[index];
    if (shared && shared->users == 1)
        return shared;
    struct entry_page *page = allocate(1, sizeof *page);
    if (shared)
        *page = *shared;
    page->users = 1;
    ++*table->pages_in_use;
    drop_page(table, shared);
    return table->pages[index] = page;
}

static void grow(struct entry_table *table, uint64_t entry_count) {
    uint64_t page_count = (entry_count + ENTRY_PAGE_SIZE - 1) / ENTRY_PAGE_SIZE;
    if (page_count <= table->page_count)
        return;
    table->pages = reallocate(table->pages, page_count, sizeof *table->pages);
    while (table->page_count < page_count)
        table->pages[table->page_count++] = NULL;
}

const struct bound_entry *entries_put(struct entry_table *table, uint32_t id, struct bound_entry bound) {
    grow(table, (uint64_t)id + 1);
    struct bound_entry *slot = &own_page(table, id >> ENTRY_PAGE_BITS)->slots[id % ENTRY_PAGE_SIZE];
    *slot = bound;
    return slot;
}

bool entries_bind(struct entry_table *table, struct unit *unit, uint32_t first, uint64_t bias) {
    uint64_t end = (uint64_t)first + unit->entry_count;
    if (end > NUMBER_LIMIT || first > table->page_count * ENTRY_PAGE_SIZE + NUMBER_LEAP_LIMIT ||
        *table->pages_in_use > PAGES_IN_USE_LIMIT)
        return false;
    grow(table, end);
    for (uint32_t id = first; id < end; id++)
        own_page(table, id >> ENTRY_PAGE_BITS)->slots[id % ENTRY_PAGE_SIZE] =
            (struct bound_entry){&unit->entries[id - first], bias};
    return true;
}

void entries_inherit(struct entry_table *table, const struct entry_table *parent, uint32_t count) {
    uint64_t known = parent->page_count * ENTRY_PAGE_SIZE, inherited = count < known ? count : known;
    grow(table, inherited);
    for (size_t i = 0; i < table->page_count; i++)
        if ((table->pages[i] = parent->pages[i]))
            table->pages[i]->users++;
    size_t kept = inherited % ENTRY_PAGE_SIZE;
    if (kept)
        memset(own_page(table, table->page_count - 1)->slots + kept, 0,
               (ENTRY_PAGE_SIZE - kept) * sizeof(struct bound_entry));
}

void entries_free(struct entry_table *table) {
    for (size_t i = 0; i < table->page_count; i++)
        drop_page(table, table->pages[i]);
    free(table->pages);
}
