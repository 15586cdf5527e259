/*
 * For each word of memory, the position of each thread's last write to it. A write that has been simulated
 * constrains nothing any more, and is forgotten.
 */
#pragma once

#include "base/int_map.h"
#include "sim/shared_maps.h"

enum { SHADOW_PAGE_BITS = 12, WORD_BITS = 2, PAGE_WORDS = 1 << (SHADOW_PAGE_BITS - WORD_BITS) };

struct analysed_thread;

/* A word that atomic instructions or futex calls use. */
struct sync_word {
    uint64_t number; /* never reused */
    uint64_t lock;   /* the number of the lock whose owner field it is; or 0 */
    uint32_t users;  /* threads that hold a pointer to it */
    bool was_used;   /* since the last sweep */
    bool is_lock;    /* see atomics.c for these */
    bool is_counter;
    bool is_taken_by_subtracting;
    uint8_t streak, owner_trials;
    uint32_t latest_thread;                    /* whose streak it is */
    const struct memtick_instruction *attempt; /* with which that thread has taken it; or NULL */
    struct analysed_thread **holders;          /* an stb_ds array */
    int64_t wakes;                             /* of futex waiters that have not returned yet */
    uint32_t wakers;                           /* threads that are in a call to wake some */
};

/* One thread's writes to a page. Weak ones are those that commute with each other: see atomics.c. */
struct layer {
    struct layer *next;
    uint32_t thread;
    bool is_weak;
    uint64_t latest, whole; /* the positions of its last write, and of the last to the whole page */
    uint32_t *cells;        /* by word: the low half of a position, or 0; NULL until needed */
};

struct shadow_page {
    struct layer *layers;
    struct sync_word **words; /* by word; or NULL */
    bool is_shared;           /* between address spaces */
};

#define SEVERAL_WRITERS UINT32_MAX

/* What was last found of a virtual page. */
struct page_entry {
    uint64_t key;
    uint32_t sole_writer; /* 0 if there is none */
    uint32_t thread;      /* whose strong layer this is, with cells; or 0 */
    struct layer *layer;
    struct shadow_page *page; /* or NULL */
};

enum { PAGE_ENTRY_BITS = 13 };

struct shadow {
    struct shared_maps maps;
    uint64_t *simulated; /* an stb_ds array: by thread, the position that the scheduler has reached */
    struct int_map pages;
    size_t size, size_after_sweep; /* in bytes, roughly */
    uint64_t word_count;
    struct page_entry entries[1 << PAGE_ENTRY_BITS];
};

void shadow_init(struct shadow *shadow);
void shadow_free(struct shadow *shadow);

/* Frees what is of no use any more, if it has grown enough since the last time. */
void shadow_sweep(struct shadow *shadow);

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

/* Drops the page's layers that have been simulated. */
void shadow_prune(struct shadow *shadow, struct page_entry *entry);

/* The first gives NULL where the second would make one. */
static inline struct sync_word *sync_word_in(const struct shadow_page *page, uint64_t address) {
    return page && page->words ? page->words[word_index(address)] : NULL;
}
struct sync_word *shadow_sync_word(struct shadow *shadow, uint32_t space, uint64_t address);
