#include "engine/runtime/check/pools.h"

#include "format/heap_events.h"

enum { BUCKET_BITS = 18, REMEMBERED_FREES = 1 << 16, LOOSE_RED_ZONE = 64 };

/* Pools and blocks come from one array. A pool's record is never taken for a live block's. */
union record {
    struct pool_block block;
    struct {
        struct block never_used;
        struct pool pool;
    };
};

struct tables {
    struct pool *pools[1 << BUCKET_BITS];
    struct pool_block *blocks[1 << BUCKET_BITS];
    union record records[];
};

static struct pool loose = {.red_zone = LOOSE_RED_ZONE};
static struct pool *spare_pools;
static struct pool_block *oldest_freed, *newest_freed;
static size_t record_count, freed_count;

static struct tables *tables(void) {
    return area_start(AREA_POOLS);
}

static size_t bucket_of(uint64_t address) {
    return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS);
}

struct pool *pool_loose(void) {
    return &loose;
}

static struct pool **link_to_pool(uint64_t anchor) {
    struct pool **link = &tables()->pools[bucket_of(anchor)];
    while (*link && (*link)->anchor != anchor)
        link = &(*link)->next;
    return link;
}

struct pool *pool_find(uint64_t anchor) {
    return *link_to_pool(anchor);
}

static void enter_pool(struct pool *pool) {
    struct pool **bucket = &tables()->pools[bucket_of(pool->anchor)];
    pool->next = *bucket;
    *bucket = pool;
}

struct pool *pool_create(uint64_t anchor, uint64_t red_zone, uint64_t flags) {
    struct pool *pool = spare_pools ? spare_pools : &tables()->records[record_count++].pool;
    spare_pools = pool->next;
    *pool = (struct pool){.anchor = anchor, .red_zone = red_zone, .flags = flags};
    enter_pool(pool);
    return pool;
}

void pool_rename(struct pool *pool, uint64_t anchor) {
    *link_to_pool(pool->anchor) = pool->next;
    pool->anchor = anchor;
    enter_pool(pool);
}

void pool_destroy(struct pool *pool) {
    *link_to_pool(pool->anchor) = pool->next;
    pool->next = spare_pools;
    spare_pools = pool;
}

static void enter_block(struct pool_block *block, uint64_t start, uint64_t size) {
    struct pool_block **bucket = &tables()->blocks[bucket_of(start)];
    block->block.start = start;
    block->block.size = size & (TEBIBYTE - 1);
    block->next_in_bucket = *bucket;
    *bucket = block;
}

static void withdraw_block(struct pool_block *block) {
    struct pool_block **link = &tables()->blocks[bucket_of(block->block.start)];
    while (*link != block)
        link = &(*link)->next_in_bucket;
    *link = block->next_in_bucket;
}

static struct pool_block *new_block(void) {
    if (freed_count < REMEMBERED_FREES)
        return &tables()->records[record_count++].block;
    struct pool_block *block = oldest_freed;
    oldest_freed = block->next;
    freed_count--;
    return block;
}

void pool_add(struct pool *pool, uint64_t start, uint64_t size, uint32_t stack) {
    struct pool_block *block = new_block();
    *block = (struct pool_block){.block = {.allocated = stack, .family = FAMILY_POOL, .state = BLOCK_LIVE},
                                 .pool = pool,
                                 .next = pool->blocks,
                                 .link = &pool->blocks};
    if (block->next)
        block->next->link = &block->next;
    pool->blocks = block;
    enter_block(block, start, size);
}

struct pool_block *pool_block_at(const struct pool *pool, uint64_t start) {
    struct pool_block *block = tables()->blocks[bucket_of(start)];
    while (block && (block->block.start != start || block->pool != pool))
        block = block->next_in_bucket;
    return block;
}

void pool_remove(struct pool_block *block, uint32_t stack) {
    withdraw_block(block);
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    block->block.state = BLOCK_FREED;
    block->block.freed = stack;
    block->next = NULL;
    *(freed_count++ ? &newest_freed->next : &oldest_freed) = block;
    newest_freed = block;
}

void pool_move(struct pool_block *block, uint64_t start, uint64_t size) {
    withdraw_block(block);
    enter_block(block, start, size);
}

static bool is_within(const struct block *block, uint64_t address, uint64_t margin) {
    return address + margin - block->start < block->size + 2 * margin;
}

/* The latest free wins over a red zone, and the smallest live block over one that it was cut from. */
struct block *pool_block_near(uint64_t address) {
    struct block *freed = NULL, *beside = NULL;
    for (struct pool_block *block = freed_count ? oldest_freed : NULL; block; block = block->next)
        freed = is_within(&block->block, address, 0) ? &block->block : freed;
    for (size_t i = 0; i < record_count; i++) {
        struct pool_block *block = &tables()->records[i].block;
        if (is_live(&block->block) && is_within(&block->block, address, block->pool->red_zone + 1) &&
            (!beside || block->block.size < beside->size))
            beside = &block->block;
    }
    return freed && !(beside && address == beside->start + beside->size && address != freed->start) ? freed
                                                                                                    : beside;
}

void pool_visit_live(void (*visit)(struct block *block)) {
    for (size_t i = 0; i < record_count; i++)
        if (is_live(&tables()->records[i].block.block))
            visit(&tables()->records[i].block.block);
}
