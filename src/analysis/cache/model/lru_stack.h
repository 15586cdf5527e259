/* An unbounded LRU stack, which tells how many other lines were touched since a line's last touch. */
#pragma once

#include "base/int_map.h"

#include <stdbool.h>

#define NEVER_TOUCHED UINT64_MAX

struct lru_entry {
    uint64_t line;
    uint64_t note; /* the caller's; 0 at first */
    uint32_t position;
};

/* All zero is an empty stack. */
struct lru_stack {
    struct lru_entry *entries; /* an stb_ds array */
    struct int_map numbers;    /* of the entries, from 1, by line */
    uint64_t *occupied;        /* a bit for each position that is some line's latest touch */
    uint32_t *tree;            /* a Fenwick tree of the counts of those bits, by finished word */
    uint32_t word_count, next_position;
};

/* Moves the line to the top. Returns its entry, valid until the next call, and its depth or NEVER_TOUCHED. */
struct lru_entry *lru_stack_touch(struct lru_stack *stack, uint64_t line, uint64_t *depth);

/* Exchanges the depths of two entries. */
static inline void lru_stack_swap(struct lru_entry *one, struct lru_entry *other) {
    uint32_t position = one->position;
    one->position = other->position;
    other->position = position;
}

/* Drops the lines for which `keep` is false. */
void lru_stack_filter(struct lru_stack *stack, bool (*keep)(uint64_t line, const void *context),
                      const void *context);

void lru_stack_free(struct lru_stack *stack);
