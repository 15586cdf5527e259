/* The blocks lately found in each page, so that finding one again reads a single cache line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HINT_PAGE = 4096, HINT_SETS = 8192, HINT_WAYS = 4 };

struct block_extent {
    uint64_t start, size;
    uint32_t stack;
};

struct page_hint {
    uint64_t start;
    uint32_t size, stack; /* size 0: unused */
};

/* All zero is an empty table. */
struct page_hints {
    struct page_hint (*sets)[HINT_WAYS];
    uint64_t offers;
};

/* Smaller blocks would crowd a set, and two pages of a larger one could share one. */
static inline bool suits_page_hints(uint64_t size) {
    return size > HINT_PAGE / HINT_WAYS && size <= (uint64_t)HINT_PAGE * (HINT_SETS - 1);
}

/* Of size 0 if there is no hint. Which way holds it cannot be predicted, so no branch asks. */
static inline struct block_extent page_hints_find(const struct page_hints *hints, uint64_t address) {
    if (!hints->sets)
        return (struct block_extent){0};
    const struct page_hint *set = hints->sets[address / HINT_PAGE % HINT_SETS];
    unsigned holders = 0;
#pragma GCC unroll 4
    for (unsigned way = 0; way < HINT_WAYS; way++)
        holders |= (unsigned)(address - set[way].start < set[way].size) << way;
    if (!holders)
        return (struct block_extent){0};
    const struct page_hint *hint = &set[__builtin_ctz(holders)];
    return (struct block_extent){hint->start, hint->size, hint->stack};
}

/* The block must be the answer for all of its bytes in the page of `address`. */
void page_hints_add(struct page_hints *hints, uint64_t address, struct block_extent block);

/* For a block that comes or goes. */
void page_hints_forget(struct page_hints *hints, uint64_t start, uint64_t size);

void page_hints_free(struct page_hints *hints);
