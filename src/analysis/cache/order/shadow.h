/*
 * For each word of memory, the position of each thread's last write to it. A write that has been simulated
 * constrains nothing any more, and is forgotten.
 *
 * Most writes get there before any other thread looks at their page. So a write is only listed, unless the
 * page is eager: that is, it has been looked up, and the lists have been searched for it.
 */
#pragma once

#include "analysis/cache/shared_maps.h"
#include "base/arrays.h"
#include "base/int_map.h"

#include <stb_ds.h>

enum { SHADOW_PAGE_BITS = 12, SHADOW_PAGE_SIZE = 1 << SHADOW_PAGE_BITS };
enum { WORD_BITS = 2, PAGE_WORDS = 1 << (SHADOW_PAGE_BITS - WORD_BITS) };

struct analysed_thread;

/* A word that atomic instructions or futex calls use. */
struct sync_word {
    uint64_t number; /* never reused */
    uint64_t lock;   /* the number of the lock whose owner field it is; or 0 */
    uint32_t users;  /* threads that hold a pointer to it */
    bool was_used;   /* since the last sweep */
    bool is_lock;    /* see atomics.c for these */
    bool is_counter, is_taken_back;
    bool is_set_by_holders; /* the holders of a lock beside it write it before they read it */
    bool is_taken_by_subtracting;
    bool is_polled; /* by a thread whose attempt had failed */
    uint8_t streak, owner_trials;
    uint32_t latest_thread;           /* the thread whose operations `streak` counts */
    uint64_t attempt_pc;              /* with which that thread has taken it; or 0 */
    uint64_t sections, section_pc;    /* how many in a row were begun by that instruction, in any thread */
    struct analysed_thread **holders; /* an stb_ds array */
    int64_t wakes;                    /* of futex waiters that have not returned yet */
    uint64_t emptied_tsc;             /* of the latest wake that left no waiter asleep */
    uint32_t wakers;                  /* threads that are in a call to wake some */
};

/* One thread's writes to a page. Weak ones are those that commute with each other: see atomics.c. */
struct layer {
    uint32_t thread;
    bool is_weak;
    uint64_t latest, whole; /* the positions of its last write, and of the last to the whole page */
    uint32_t *cells;        /* by word: the low half of a position, or 0; NULL until needed */
};

struct shadow_page {
    struct layer *layers;     /* an stb_ds array */
    struct sync_word **words; /* by word; or NULL */
    uint32_t filter_index;
    bool is_eager;
    bool is_shared; /* it is mapped in several address spaces */
};

/* What was last found of a virtual page. */
struct page_entry {
    uint64_t key;
    struct shadow_page *page;
    struct layer *layer; /* a strong one with cells, if `thread` is set */
    uint32_t thread;     /* whose it is; or 0 */
};

enum { PAGE_ENTRY_BITS = 13, FILTER_SIZE = 1 << 17 };

/* The filter has a bit for each writer. Those that get none of their own share the second, and defer nothing.
 */
#define EAGER_BIT (UINT32_C(1) << 30)
#define COMMON_BIT (UINT32_C(1) << 31)

struct bytes {
    uint64_t address, size;
};

enum { PLACE_SIZE_SHIFT = 48 };

/* The address, with the size above it. */
static inline uint64_t place_of(uint64_t address, uint64_t size) {
    return address % (UINT64_C(1) << PLACE_SIZE_SHIFT) | size << PLACE_SIZE_SHIFT;
}

static inline struct bytes bytes_at(uint64_t place) {
    return (struct bytes){place % (UINT64_C(1) << PLACE_SIZE_SHIFT), place >> PLACE_SIZE_SHIFT};
}

struct deferred_write {
    uint64_t place; /* within one page; 0 once it has been carried out */
    uint64_t position;
};

/* What the shadow knows of a thread. */
struct writer {
    uint64_t simulated; /* the position that the scheduler has reached */
    uint32_t bit, space;
    struct deferred_write *deferred; /* an stb_ds array; those before `first_deferred` have been simulated */
    size_t first_deferred;
    int64_t search_cost; /* how many have been searched, less a multiple of those that were never needed */
};

enum { WRITER_BITS = 30 };

struct shadow {
    struct shared_maps maps;
    struct writer *writers; /* an stb_ds array, by thread */
    uint32_t used_bits;
    uint32_t bit_owners[WRITER_BITS];
    struct int_map pages;
    size_t size, size_after_sweep; /* in bytes, roughly */
    size_t filter_age;             /* in calls of shadow_tidy */
    uint64_t word_count;
    struct page_entry entries[1 << PAGE_ENTRY_BITS];
    /* By a hash of the virtual page: who may have written there. Most loads need nothing more. */
    uint32_t filter[FILTER_SIZE];
};

void shadow_init(struct shadow *shadow);
void shadow_free(struct shadow *shadow);

/* Call now and then. Frees what is of no use any more, once that is worth the time. */
void shadow_tidy(struct shadow *shadow);

/* The second is for once the thread has been simulated to its end. */
void shadow_add_writer(struct shadow *shadow, uint32_t thread, uint32_t space);
void shadow_remove_writer(struct shadow *shadow, uint32_t thread);

static inline uint32_t filter_salt(uint32_t space) {
    return space * 0x9e3779b1U;
}

static inline size_t filter_index(uint32_t salt, uint64_t address) {
    return ((uint32_t)(address >> SHADOW_PAGE_BITS) + salt) % FILTER_SIZE;
}

/* For a write within one page. False, with nothing done, if it must be carried out now. */
static inline bool defer_write(uint32_t *filter, struct writer *writer, uint64_t address, uint64_t size,
                               uint64_t position) {
    uint32_t *bits = &filter[filter_index(filter_salt(writer->space), address)];
    if ((*bits | writer->bit) & (EAGER_BIT | COMMON_BIT))
        return false;
    *bits |= writer->bit;
    arrput(writer->deferred, ((struct deferred_write){place_of(address, size), position}));
    return true;
}

/* Defers writes for as long as each lies within a page that is not eager, and has the writer's bit already.
 * Returns how many it took. */
size_t defer_writes(const uint32_t *filter, struct writer *writer, const struct deferred_write *writes,
                    size_t count);

static inline uint64_t page_key(uint32_t space, uint64_t address) {
    enum { NUMBER_BITS = 48 - SHADOW_PAGE_BITS };
    return ((uint64_t)space + 1) << NUMBER_BITS |
           (address >> SHADOW_PAGE_BITS) % (UINT64_C(1) << NUMBER_BITS);
}

void shadow_fill_entry(struct shadow *shadow, struct page_entry *entry, uint32_t space, uint64_t address);

static inline struct page_entry *shadow_entry(struct shadow *shadow, uint32_t space, uint64_t address) {
    uint64_t key = page_key(space, address);
    struct page_entry *entry = &shadow->entries[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PAGE_ENTRY_BITS)];
    if (__builtin_expect(entry->key != key, 0))
        shadow_fill_entry(shadow, entry, space, address);
    return entry;
}

static inline size_t word_index(uint64_t address) {
    return (address >> WORD_BITS) % PAGE_WORDS;
}

static inline uint32_t cell_for(uint64_t position) {
    return (uint32_t)position ?: UINT32_MAX;
}

/* Makes the page and the layer if need be. */
struct layer *shadow_layer(struct shadow *shadow, uint32_t space, uint64_t address, uint32_t thread,
                           bool is_weak);

/* Both are for the words from `first` to `last`. The second gives 0 if none of them was written. */
void layer_write(struct shadow *shadow, struct layer *layer, size_t first, size_t last, uint64_t position);
uint64_t layer_read(const struct layer *layer, size_t first, size_t last);

static inline struct layer *layers_end(const struct shadow_page *page) {
    return array_end(page->layers);
}

/* The thread's layer of strong writes, or NULL. */
static inline const struct layer *own_layer(const struct shadow_page *page, uint32_t thread) {
    for (const struct layer *layer = page->layers; layer < layers_end(page); layer++)
        if (layer->thread == thread && !layer->is_weak)
            return layer;
    return NULL;
}

/* Drops the page's layers that have been simulated. */
void shadow_prune(struct shadow *shadow, struct page_entry *entry);

/* The first gives NULL where the second would make one. */
static inline struct sync_word *sync_word_in(const struct shadow_page *page, uint64_t address) {
    return page->words ? page->words[word_index(address)] : NULL;
}
struct sync_word *shadow_sync_word(struct shadow *shadow, uint32_t space, uint64_t address);
