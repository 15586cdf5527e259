/* The live blocks of one allocator, found by their start or by any address inside them. */
#pragma once

#include "base/int_map.h"
#include "names/page_hints.h"

#include <stdbool.h>

/* Keeps sums of addresses and sizes from wrapping, whatever a damaged trace holds. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

enum block_kind { BLOCK_HEAP, BLOCK_POOL, BLOCK_MAPPING, BLOCK_KINDS };

struct block {
    uint64_t start, size;
    uint64_t born;  /* tsc */
    uint64_t note;  /* the observer's own; 0 at first */
    uint32_t stack; /* a stack_handle */
    uint8_t kind;   /* enum block_kind */
    bool is_backing, is_inherited;
    bool is_part; /* of a mapping that has other parts left */
};

enum { BLOCK_LEVELS = 8 };

struct blocks {
    struct int_map cells;
    struct page_hints hints;
    size_t count;
    uint32_t generation; /* how many forks it is from its first ancestor */
    struct {
        uint64_t start, end; /* around every block that the level has held */
    } levels[BLOCK_LEVELS];
};

typedef void block_visitor(struct block *block, void *context);

/* Pointers to blocks last until the next addition or removal. No block may have the same start. */
struct block *blocks_add(struct blocks *blocks, const struct block *block);
struct block *blocks_find(struct blocks *blocks, uint64_t address);
/* The same block's extent, of size 0 if there is none. It takes and leaves hints. */
struct block_extent blocks_extent_at(struct blocks *blocks, uint64_t address);
/* Leaves a block that was born after `tsc`. */
enum removal { REMOVAL_NONE, REMOVAL_DONE, REMOVAL_TOO_YOUNG };
enum removal blocks_remove(struct blocks *blocks, uint64_t start, uint64_t tsc, struct block *removed);

/* Narrows [start, end) to a part around `address`, which no block holds, that no block touches. */
void blocks_narrow_gap(const struct blocks *blocks, uint64_t address, uint64_t *start, uint64_t *end);

/* Removes those that start in [start, end), and shows each to `removed`. */
void blocks_remove_range(struct blocks *blocks, uint64_t start, uint64_t end, block_visitor *removed,
                         void *context);

/* Gives an empty one all of another's, as inherited. The two share their memory until either changes. */
void blocks_inherit(struct blocks *child, const struct blocks *parent);

void blocks_visit(const struct blocks *blocks, block_visitor *visit, void *context);
void blocks_free(struct blocks *blocks);
