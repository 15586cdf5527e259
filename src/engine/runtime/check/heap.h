/* The allocator: red zones around each block, and a quarantine that delays the reuse of freed ones. */
#pragma once

#include "abi/check.h"
#include "engine/runtime/check/layout.h"
#include "format/heap_events.h"

enum block_state { BLOCK_UNUSED, BLOCK_LIVE, BLOCK_FREED };

enum { FAMILY_ANY = FAMILY_POOL }; /* any function may free it */

/* It goes on describing a freed block until the slot is used again. */
struct block {
    uint64_t start;
    struct block *next;
    uint32_t allocated, freed; /* stacks */
    uint64_t size : 40;
    uint8_t family : 2;    /* enum allocator_family */
    uint8_t alignment : 6; /* that was asked for: its logarithm + 1, or 0 */
    uint8_t reach;         /* for the leak search */
    uint8_t state;         /* enum block_state; atomic */
};

struct block_queue {
    struct block *first, *last;
    uint64_t bytes;
};

/* A thread's share of the heap, which it uses without a lock. All zero to begin with. */
struct heap_cache {
    struct block *available[CLASS_COUNT];
    struct block_queue freed;
    struct check_amount allocated, freed_total;
};

/* The reservation and the shadow of its slots are mapped already. Keeps the pointer. */
void heap_start(uint64_t address, const struct check_settings *chosen);

struct block_request {
    uint64_t size, alignment; /* a power of two, or 0 */
    uint32_t stack;
    uint8_t family;
    bool zeroed;
};

/* NULL if it is too large. */
struct block *heap_allocate(struct heap_cache *cache, struct block_request request);

/* For realloc: gives a huge block the pages of another. False if they have to be copied. */
bool heap_move_pages(const struct block *to, const struct block *from);

/* How many of the bytes may be marked: none of a huge block that has been freed. */
uint64_t heap_markable_size(uint64_t address, uint64_t size);

/* Starts to fetch what freeing the address will touch, so that other work can hide the wait. */
void heap_expect_free(uint64_t address);

/* False unless the block was live. Of threads that race to free it, one succeeds. */
bool heap_free(struct heap_cache *cache, struct block *block, uint32_t stack);

/* Hands back what the cache holds, but for its counts. */
void heap_flush(struct heap_cache *cache);

/* The block, live or freed, whose slot holds the address; or NULL. */
struct block *heap_block_at(uint64_t address);

/* The block that an access to the address was most likely meant for, or NULL. */
struct block *heap_block_near(uint64_t address);

/* In order of address. */
void heap_visit_live(void (*visit)(struct block *block));

void heap_include_in_core(void);

/* Around a fork, so that the child finds the lists whole. */
void heap_lock(void);
void heap_unlock(void);

static inline uint64_t alignment_asked_for(const struct block *block) {
    return UINT64_C(1) << block->alignment >> 1;
}

static inline bool is_live(const struct block *block) {
    return block && __atomic_load_n(&block->state, __ATOMIC_ACQUIRE) == BLOCK_LIVE;
}
