/* What the lender and the borrower of lent_code.h share. */
#pragma once

#include "base/int_map.h"
#include "cachesim/core.h"
#include "cachesim/lent_code.h"

/* A known fetch's note has the number of its line, from 1, and above it the index of its site in that. A line
 * with more sites gets another number. */
enum { NUMBER_BITS = 16, NUMBER_LIMIT = 1 << NUMBER_BITS, LINE_SITES = 61 };

struct known_line {
    uint64_t address;
    uint32_t site_count; /* for the lender */
    uint32_t sites[LINE_SITES];
};

struct __attribute__((packed)) spelt_fetch {
    request what;
    uint64_t real_line;
    uint32_t site;
};

enum { SPELT_NOTES = sizeof(struct spelt_fetch) / sizeof(uint32_t) };

/*
 * A slot of the cache may be *linked* to a number. Its rank then lies under that number, and a hit only stores
 * there. Its page was last used at the highest of its own rank and its linked slots'. Other numbers have rank 0.
 */
struct code_side {
    /* The lender's. */
    uint32_t space, line_count;
    struct int_map numbers; /* by address */
    struct known_line *lines;

    /* The borrower's. */
    _Alignas(64) struct cache cache, tlb; /* with the core's tags, and the ranks below */
    uint64_t first_line, tlb_misses;
    uint32_t clock;
    _Alignas(64) uint32_t ranks[NUMBER_LIMIT + HINTED_SLOT_LIMIT]; /* by number, then the cache's, then the TLB's */
    _Alignas(64) uint32_t rank_places[EXPRESS_SLOTS];              /* by slot */
    _Alignas(64) uint32_t pages[EXPRESS_SLOTS];                    /* by slot: the TLB's, when it was last linked */
    uint64_t linked_sets[HINTED_SLOT_LIMIT];                       /* by TLB slot: where it may have linked slots */
    uint16_t page_guesses[PAGE_GUESSES];                           /* slots of the TLB */
    const struct known_line *known; /* the same as `lines` */
    struct outcome *added, *merged;
    uint32_t *insertions;
};

void code_side_free(struct code_side *side);

/* Brings a slot's rank back to it, and hands it on to its page. */
static inline void unlink_slot(struct code_side *side, uint32_t slot) {
    uint32_t *place = &side->ranks[side->rank_places[slot]], rank = *place;
    uint32_t *page_rank = &side->tlb.ranks[side->pages[slot]];
    *page_rank = side->rank_places[slot] < NUMBER_LIMIT && rank > *page_rank ? rank : *page_rank;
    *place = 0;
    side->cache.ranks[slot] = rank;
    side->rank_places[slot] = NUMBER_LIMIT + slot;
}

static inline void unlink_all(struct code_side *side) {
    for (uint32_t slot = 0; slot < EXPRESS_SLOTS; slot++)
        unlink_slot(side, slot);
}

/* In note_fetches.c: for while the code side is lent. */
stepper step_around_fetches;
