#include "analysis/cache/order/shadow.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <stdlib.h>

/* In bytes. Below this, a working set is kept rather than made again and again. */
enum { SMALLEST_SWEEP = 16 << 20 };

enum { YOUNGEST_FILTER = 4, PAGES_PER_AGE = 512 };

enum {
    DEFERRED_LIMIT = 1 << 21, /* for each thread */
    SEARCHES_PER_WRITE = 4,   /* more cost as much as carrying all out */
};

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

void shadow_add_writer(struct shadow *shadow, uint32_t thread, uint32_t space) {
    uint32_t free_bits = ~(shadow->used_bits | EAGER_BIT) | COMMON_BIT, bit = free_bits & -free_bits;
    shadow->writers[thread] = (struct writer){.bit = bit, space};
    shadow->used_bits |= bit;
    if (bit != COMMON_BIT)
        shadow->bit_owners[__builtin_ctz(bit)] = thread;
}

void shadow_remove_writer(struct shadow *shadow, uint32_t thread) {
    shadow->used_bits &= ~shadow->writers[thread].bit;
    arrfree(shadow->writers[thread].deferred);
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
    *entry = (struct page_entry){entry->key, page};
}

static void prune_layers(struct shadow *shadow, struct shadow_page *page, bool drops_all) {
    size_t kept = 0;
    for (const struct layer *layer = page->layers; layer < layers_end(page); layer++) {
        if (drops_all || layer->latest <= shadow->writers[layer->thread].simulated) {
            shadow->size -= sizeof *layer + (layer->cells ? CELLS_SIZE : 0);
            free(layer->cells);
        } else {
            page->layers[kept++] = *layer;
        }
    }
    if (kept)
        arrsetlen(page->layers, kept);
    else
        arrfree(page->layers);
}

void shadow_prune(struct shadow *shadow, struct page_entry *entry) {
    prune_layers(shadow, entry->page, false);
    describe_page(entry, entry->page);
}

static struct layer *layer_in(struct shadow *shadow, struct shadow_page *page, uint32_t thread,
                              bool is_weak) {
    for (struct layer *layer = page->layers; layer < layers_end(page); layer++)
        if (layer->thread == thread && layer->is_weak == is_weak)
            return layer;
    prune_layers(shadow, page, false);
    shadow->size += sizeof *page->layers;
    arrput(page->layers, ((struct layer){thread, is_weak}));
    return &arrlast(page->layers);
}

size_t defer_writes(const uint32_t *filter, struct writer *writer, const struct deferred_write *writes,
                    size_t count) {
    uint32_t salt = filter_salt(writer->space), bit = writer->bit;
    size_t taken = 0;
    if (bit == COMMON_BIT)
        return 0;
    while (taken < count &&
           (filter[filter_index(salt, writes[taken].place)] & (bit | EAGER_BIT | COMMON_BIT)) == bit &&
           writes[taken].place % SHADOW_PAGE_SIZE + (writes[taken].place >> PLACE_SIZE_SHIFT) <=
               SHADOW_PAGE_SIZE)
        taken++;
    if (taken)
        memcpy(arraddnptr(writer->deferred, taken), writes, taken * sizeof *writes);
    return taken;
}

static size_t filter_index_of(const struct writer *writer, const struct deferred_write *write) {
    return filter_index(filter_salt(writer->space), write->place);
}

static void carry_out(struct shadow *shadow, uint32_t thread, struct deferred_write *write) {
    const struct writer *writer = &shadow->writers[thread];
    uint64_t key = page_key(writer->space, write->place) & ~SHARED_KEY,
             size = write->place >> PLACE_SIZE_SHIFT;
    if (!size)
        return;
    struct shadow_page *page =
        (struct shadow_page *)int_map_get(&shadow->pages, key) ?: add_page(shadow, key);
    page->filter_index = (uint32_t)filter_index_of(writer, write);
    layer_write(shadow, layer_in(shadow, page, thread, false), word_index(write->place),
                word_index(write->place + size - 1), write->position);
    write->place = 0;
}

static void carry_out_first(struct shadow *shadow, uint32_t thread, size_t count) {
    struct writer *writer = &shadow->writers[thread];
    for (size_t end = writer->first_deferred + count; writer->first_deferred < end; writer->first_deferred++)
        carry_out(shadow, thread, &writer->deferred[writer->first_deferred]);
}

static void make_eager(struct shadow *shadow, size_t index) {
    uint32_t bits = shadow->filter[index];
    shadow->filter[index] |= EAGER_BIT;
    for (bits = bits & EAGER_BIT ? 0 : bits & shadow->used_bits & ~COMMON_BIT; bits; bits &= bits - 1) {
        uint32_t thread = shadow->bit_owners[__builtin_ctz(bits)];
        struct writer *writer = &shadow->writers[thread];
        size_t count = arrlenu(writer->deferred) - writer->first_deferred;
        if ((writer->search_cost += (int64_t)count) > SEARCHES_PER_WRITE * (int64_t)count) {
            carry_out_first(shadow, thread, count);
            writer->search_cost = 0;
        }
        for (size_t i = writer->first_deferred; i < arrlenu(writer->deferred); i++)
            if (filter_index_of(writer, &writer->deferred[i]) == index)
                carry_out(shadow, thread, &writer->deferred[i]);
    }
}

void shadow_fill_entry(struct shadow *shadow, struct page_entry *entry, uint32_t space, uint64_t address) {
    size_t index = filter_index(filter_salt(space), address);
    make_eager(shadow, index);
    uint64_t key = real_key(shadow, space, address);
    struct shadow_page *page =
        (struct shadow_page *)int_map_get(&shadow->pages, key) ?: add_page(shadow, key);
    page->is_eager = true;
    page->filter_index = (uint32_t)index;
    entry->key = page_key(space, address);
    describe_page(entry, page);
}

struct layer *shadow_layer(struct shadow *shadow, uint32_t space, uint64_t address, uint32_t thread,
                           bool is_weak) {
    struct page_entry *entry = shadow_entry(shadow, space, address);
    struct layer *layer = layer_in(shadow, entry->page, thread, is_weak);
    shadow->filter[filter_index(filter_salt(space), address)] |= shadow->writers[thread].bit;
    /* A shared page has an entry for each view, and no entry hears of changes through the others. */
    entry->thread = !is_weak && layer->cells && !entry->page->is_shared ? thread : 0;
    entry->layer = layer;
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
    struct page_entry *entry = shadow_entry(shadow, space, address);
    struct shadow_page *page = entry->page;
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
    for (size_t i = 0; i < all.capacity; i++) {
        const struct int_slot *slot = &all.slots[i];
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
    for (size_t i = 0; i < shadow->pages.capacity; i++) {
        const struct shadow_page *page = (struct shadow_page *)shadow->pages.slots[i].value;
        if (page && page->is_eager)
            shadow->filter[page->filter_index] |= EAGER_BIT;
        for (const struct layer *layer = page ? page->layers : NULL; page && layer < layers_end(page);
             layer++)
            if (layer->latest > shadow->writers[layer->thread].simulated)
                shadow->filter[page->filter_index] |= shadow->writers[layer->thread].bit;
    }
    for (uint32_t bits = shadow->used_bits & ~COMMON_BIT; bits; bits &= bits - 1) {
        const struct writer *writer = &shadow->writers[shadow->bit_owners[__builtin_ctz(bits)]];
        for (size_t i = writer->first_deferred; i < arrlenu(writer->deferred); i++)
            shadow->filter[filter_index_of(writer, &writer->deferred[i])] |= writer->bit;
    }
    for (size_t i = 0; i < hmlenu(shadow->maps.spaces); i++)
        ranges_visit(&shadow->maps.spaces[i].value, filter_shared,
                     &(struct shared_space){shadow, shadow->maps.spaces[i].key});
    forget_entries(shadow); /* so that each next write sets its bit again */
    shadow->filter_age = 0;
}

static void trim_deferred(struct shadow *shadow, uint32_t thread) {
    struct writer *writer = &shadow->writers[thread];
    size_t first = writer->first_deferred, end = arrlenu(writer->deferred);
    for (size_t left = end - first, half; (half = left / 2, left);) {
        bool is_simulated = writer->deferred[writer->first_deferred + half].position <= writer->simulated;
        writer->first_deferred += is_simulated ? half + 1 : 0;
        left = is_simulated ? left - half - 1 : half;
    }
    writer->search_cost -= SEARCHES_PER_WRITE * (int64_t)(writer->first_deferred - first);
    writer->search_cost = writer->search_cost > 0 ? writer->search_cost : 0;
    if (end - writer->first_deferred > DEFERRED_LIMIT)
        carry_out_first(shadow, thread, end - writer->first_deferred - DEFERRED_LIMIT);
    compact_queue(writer->deferred, writer->first_deferred);
}

void shadow_tidy(struct shadow *shadow) {
    for (uint32_t bits = shadow->used_bits & ~COMMON_BIT; bits; bits &= bits - 1)
        trim_deferred(shadow, shadow->bit_owners[__builtin_ctz(bits)]);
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
