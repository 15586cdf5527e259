/* Blocks that the program's own allocators announce through client requests. The caller holds a lock. */
#pragma once

#include "engine/runtime/check/heap.h"

enum pool_flags { POOL_FREES_CONTENTS = 1 }; /* as VALGRIND_MEMPOOL_AUTO_FREE */

struct pool_block;

struct pool {
    uint64_t anchor; /* the program's name for it */
    uint64_t red_zone, flags;
    bool is_zeroed; /* so its new blocks are defined */
    struct pool *next;
    struct pool_block *blocks; /* live ones */
};

/* A freed one is kept for a while, for reports. */
struct pool_block {
    struct block block;
    struct pool *pool; /* the loose pool, for blocks that are like malloc's */
    struct pool_block *next_in_bucket, *next, **link;
};

struct pool *pool_loose(void);
struct pool *pool_create(uint64_t anchor, uint64_t red_zone, uint64_t flags);
struct pool *pool_find(uint64_t anchor);
void pool_rename(struct pool *pool, uint64_t anchor);
void pool_destroy(struct pool *pool); /* once it is empty */

void pool_add(struct pool *pool, uint64_t start, uint64_t size, uint32_t stack);
struct pool_block *pool_block_at(const struct pool *pool, uint64_t start); /* live */
void pool_remove(struct pool_block *block, uint32_t stack);
void pool_move(struct pool_block *block, uint64_t start, uint64_t size);

/* Like heap_block_near, within red zones. Slow. */
struct block *pool_block_near(uint64_t address);

void pool_visit_live(void (*visit)(struct block *block));
