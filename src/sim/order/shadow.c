#include "sim/order/shadow.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* In bytes. Below this, a working set is kept rather than made again and again. */
enum { SMALLEST_SWEEP = 16 << 20 };

enum { YOUNGEST_FILTER = 32, PAGES_PER_AGE = 64 };

enum { CELLS_SIZE = PAGE_WORDS * sizeof(uint32_t), WORDS_SIZE = PAGE_WORDS * sizeof(struct sync_word *) };

#define SHARED_KEY (UINT64_C(1) << 63)

static void forget_entries(struct shadow *shadow) {
    memset(shadow->entries, 0, sizeof shadow->entries);
}

struct shared_space {
    struct shadow *shadow;
    uint32_t space;
};

/* Others may write a shared page through any view. */
static void filter_shared(const struct range *range, void *context) {
    const struct shared_space *shared = context;
    for (uint64_t i = 0; i < FILTER_SIZE && i << SHADOW_PAGE_BITS < range->end - range->start; i++)
        shared->shadow
            ->filter[filter_index(filter_salt(shared->space), range->start + (i << SHADOW_PAGE_BITS))] |=
            COMMON_BIT;
}

static void note_remap(void *shadow, uint32_t space, uint64_t start, uint64_t end) {
    filter_shared(&(struct range){start, end}, &(struct shared_space){shadow, space});
    forget_entries(shadow);
}

void shadow_add_writer(struct shadow *shadow, uint32_t thread) {
    uint32_t free_bits = ~shadow->used_bits | COMMON_BIT;
    shadow->used_bits |= shadow->writers[thread].bit = free_bits & -free_bits;
}

void shadow_remove_writer(struct shadow *shadow, uint32_t thread) {
    shadow->used_bits &= ~shadow->writers[thread].bit;
    shadow->writers[thread] = (struct writer){UINT64_MAX};
}

void shadow_init(struct shadow *shadow) {
    shadow->maps = (struct shared_maps){note_remap, .context = shadow};
}

/* The same for all views of a shared mapping. */
static uint64_t real_key(struct shadow *shadow, uint32_t space, uint64_t address) {
    uint32_t backing;
    uint64_t offset;
    return shared_maps_locate(&shadow->maps, space, address, &backing, &offset)
               ? page_key(backing, offset) | SHARED_KEY
               : page_key(space, address) & ~SHARED_KEY;
}

static struct shadow_page *add_page(struct shadow *shadow, uint64_t key) {
    struct shadow_page *page = allocate(1, sizeof *page);
    page->is_shared = key & SHARED_KEY;
    int_map_put(&shadow->pages, key, (uintptr_t)page);
    shadow->size += 2 * sizeof *page;
    return page;
}

static void describe_page(struct page_entry *entry, struct shadow_page *page) {
    *entry = (struct page_entry){entry->key, page, .has_sync_words = page && page->words};
}

void shadow_fill_entry(struct shadow *shadow, struct page_entry *entry, uint32_t space, uint64_t address) {
    uint64_t key = real_key(shadow, space, address);
    struct shadow_page *page = (struct shadow_page *)int_map_get(&shadow->pages, key);
    entry->key = page_key(space, address);
    /* A shared page has an entry for each view, and no entry hears of changes through the others. */
    describe_page(entry, !page && key & SHARED_KEY ? add_page(shadow, key) : page);
}

static void free_layer(struct shadow *shadow, struct layer *layer) {
    shadow->size -= sizeof *layer + (layer->cells ? CELLS_SIZE : 0);
    free(layer->cells);
    free(layer);
}

static void prune_layers(struct shadow *shadow, struct shadow_page *page, bool drops_all) {
    for (struct layer **link = &page->layers, *layer; (layer = *link);) {
        if (drops_all || layer->latest <= shadow->writers[layer->thread].simulated) {
            *link = layer->next;
            free_layer(shadow, layer);
        } else {
            link = &layer->next;
        }
    }
}

void shadow_prune(struct shadow *shadow, struct page_entry *entry) {
    prune_layers(shadow, entry->page, false);
    describe_page(entry, entry->page);
}

static struct page_entry *entry_with_page(struct shadow *shadow, uint32_t space, uint64_t address) {
    struct page_entry *entry = shadow_entry(shadow, space, address);
    if (!entry->page)
        entry->page = add_page(shadow, real_key(shadow, space, address));
    return entry;
}

struct layer *shadow_layer(struct shadow *shadow, uint32_t space, uint64_t address, uint32_t thread,
                           bool is_weak) {
    struct page_entry *entry = entry_with_page(shadow, space, address);
    struct layer *layer = entry->page->layers;
    while (layer && (layer->thread != thread || layer->is_weak != is_weak))
        layer = layer->next;
    if (!layer) {
        prune_layers(shadow, entry->page, false);
        layer = allocate(1, sizeof *layer);
        *layer = (struct layer){entry->page->layers, thread, is_weak};
        entry->page->layers = layer;
        shadow->size += sizeof *layer;
        describe_page(entry, entry->page);
    }
    entry->page->filter_index = (uint32_t)filter_index(filter_salt(space), address);
    shadow->filter[entry->page->filter_index] |= shadow->writers[thread].bit;
    if (!is_weak && layer->cells && !entry->page->is_shared) {
        entry->thread = thread;
        entry->layer = layer;
    }
    return layer;
}

void layer_write(struct shadow *shadow, struct layer *layer, size_t first, size_t last, uint64_t position) {
    layer->latest = position;
    if (last - first == PAGE_WORDS - 1) {
        layer->whole = position;
        return;
    }
    if (!layer->cells) {
        layer->cells = allocate(1, CELLS_SIZE);
        shadow->size += CELLS_SIZE;
    }
    for (size_t i = first; i <= last; i++)
        layer->cells[i] = cell_for(position);
}

/* A cell that is older than 2^32 positions seems younger, which only keeps more of the observed order. */
uint64_t layer_read(const struct layer *layer, size_t first, size_t last) {
    uint64_t position = layer->whole;
    for (size_t i = first; layer->cells && i <= last; i++) {
        uint64_t written = layer->latest - (uint32_t)((uint32_t)layer->latest - layer->cells[i]);
        position = layer->cells[i] && written > position ? written : position;
    }
    return position;
}

struct sync_word *shadow_sync_word(struct shadow *shadow, uint32_t space, uint64_t address) {
    struct page_entry *entry = entry_with_page(shadow, space, address);
    struct shadow_page *page = entry->page;
    entry->has_sync_words = true;
    if (!page->words) {
        page->words = allocate(1, WORDS_SIZE);
        shadow->size += WORDS_SIZE;
    }
    struct sync_word **word = &page->words[word_index(address)];
    if (!*word) {
        *word = allocate(1, sizeof **word);
        (*word)->number = ++shadow->word_count;
        shadow->size += sizeof **word;
    }
    (*word)->was_used = true;
    return *word;
}

static void prune_words(struct shadow *shadow, struct shadow_page *page, bool drops_all) {
    bool keeps_any = false;
    for (struct sync_word **word = page->words; word < page->words + PAGE_WORDS; word++) {
        if (*word && !drops_all && ((*word)->was_used || (*word)->users || arrlenu((*word)->holders))) {
            (*word)->was_used = false;
            keeps_any = true;
        } else if (*word) {
            shadow->size -= sizeof **word;
            arrfree((*word)->holders);
            free(*word);
            *word = NULL;
        }
    }
    if (!keeps_any) {
        shadow->size -= WORDS_SIZE;
        free(page->words);
        page->words = NULL;
    }
}

static void sweep(struct shadow *shadow, bool drops_all) {
    struct int_map all = shadow->pages;
    shadow->pages = (struct int_map){0};
    for (const struct int_slot *slot = all.slots; slot < all.slots + all.capacity; slot++) {
        struct shadow_page *page = (struct shadow_page *)slot->value;
        if (!page)
            continue;
        prune_layers(shadow, page, drops_all);
        if (page->words)
            prune_words(shadow, page, drops_all);
        if (page->layers || page->words) {
            int_map_put(&shadow->pages, slot->key, slot->value);
        } else {
            shadow->size -= 2 * sizeof *page;
            free(page);
        }
    }
    int_map_free(&all);
    forget_entries(shadow);
    shadow->size_after_sweep = shadow->size;
}

static void rebuild_filter(struct shadow *shadow) {
    memset(shadow->filter, 0, sizeof shadow->filter);
    for (const struct int_slot *slot = shadow->pages.slots;
         slot < shadow->pages.slots + shadow->pages.capacity; slot++) {
        const struct shadow_page *page = (struct shadow_page *)slot->value;
        for (const struct layer *layer = page ? page->layers : NULL; layer; layer = layer->next)
            if (layer->latest > shadow->writers[layer->thread].simulated)
                shadow->filter[page->filter_index] |= shadow->writers[layer->thread].bit;
    }
    for (size_t i = 0; i < hmlenu(shadow->maps.spaces); i++)
        ranges_visit(&shadow->maps.spaces[i].value, filter_shared,
                     &(struct shared_space){shadow, shadow->maps.spaces[i].key});
    forget_entries(shadow); /* so that each next write sets its bit again */
    shadow->filter_age = 0;
}

void shadow_tidy(struct shadow *shadow) {
    if (shadow->size > shadow->size_after_sweep + shadow->size_after_sweep / 2 + SMALLEST_SWEEP)
        sweep(shadow, false);
    if (++shadow->filter_age > YOUNGEST_FILTER + shadow->pages.count / PAGES_PER_AGE)
        rebuild_filter(shadow);
}

void shadow_free(struct shadow *shadow) {
    sweep(shadow, true);
    shared_maps_free(&shadow->maps);
    arrfree(shadow->writers);
}
