/*
 * Blocks are sorted into levels by size. Each level divides memory into cells no smaller than its blocks, so
 * a block that holds an address starts in that address's cell or the one before. A cell is a short sorted
 * array, which keeps neighbours together in the cache as the allocator does.
 */
#include "names/blocks.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct cell {
    uint32_t count, capacity;
    uint32_t users;      /* a process and its forks */
    uint32_t generation; /* of the one that last changed it; to later ones, all of its blocks are inherited */
    struct block blocks[];
};

static unsigned cell_shift(unsigned level) {
    return 10 + 6 * level;
}

static unsigned level_of(const struct block *block) {
    unsigned level = 0;
    while (level + 1 < BLOCK_LEVELS && block->size > UINT64_C(1) << cell_shift(level))
        level++;
    return level;
}

static uint64_t cell_key(unsigned level, uint64_t address) {
    return (address >> cell_shift(level)) * BLOCK_LEVELS + level;
}

static struct cell *cell_at(const struct blocks *blocks, uint64_t key) {
    return (struct cell *)int_map_get(&blocks->cells, key);
}

static bool level_may_hold(const struct blocks *blocks, unsigned level, uint64_t address) {
    return address >= blocks->levels[level].start && address < blocks->levels[level].end;
}

/* How many of the cell's blocks start at or before `address`. */
static uint32_t rank(const struct cell *cell, uint64_t address) {
    uint32_t low = 0;
    for (uint32_t left = cell->count; left;) {
        uint32_t half = left / 2;
        bool above = cell->blocks[low + half].start <= address;
        low += above ? left - half : 0;
        left = half;
    }
    return low;
}

static struct block as_inherited(struct block block) {
    block.is_inherited = true;
    block.note = 0;
    return block;
}

/* The cell, ready to be changed; or NULL. */
static struct cell *own_cell(struct blocks *blocks, uint64_t key) {
    struct cell *cell = cell_at(blocks, key);
    if (cell && cell->users > 1) {
        size_t size = sizeof *cell + cell->capacity * sizeof *cell->blocks;
        cell->users--;
        cell = memcpy(reallocate(NULL, 1, size), cell, size);
        cell->users = 1;
        int_map_slot(&blocks->cells, key)->value = (uintptr_t)cell;
    }
    if (cell && cell->generation != blocks->generation) {
        cell->generation = blocks->generation;
        for (uint32_t i = 0; i < cell->count; i++)
            cell->blocks[i] = as_inherited(cell->blocks[i]);
    }
    return cell;
}

static struct cell *cell_with_room(struct blocks *blocks, uint64_t key) {
    struct cell *cell = own_cell(blocks, key);
    uint32_t count = cell ? cell->count : 0;
    if (cell && count < cell->capacity)
        return cell;
    uint32_t capacity = count ? 2 * count : 4;
    cell = reallocate(cell, 1, sizeof *cell + capacity * sizeof *cell->blocks);
    *cell = (struct cell){count, capacity, 1, blocks->generation};
    int_map_put(&blocks->cells, key, (uintptr_t)cell);
    return cell;
}

struct block *blocks_add(struct blocks *blocks, const struct block *block) {
    unsigned level = level_of(block);
    if (!blocks->levels[level].end || block->start < blocks->levels[level].start)
        blocks->levels[level].start = block->start;
    if (block->start + block->size >= blocks->levels[level].end)
        blocks->levels[level].end = block->start + block->size + 1;

    page_hints_forget(&blocks->hints, block->start, block->size);
    struct cell *cell = cell_with_room(blocks, cell_key(level, block->start));
    uint32_t index = rank(cell, block->start);
    memmove(&cell->blocks[index + 1], &cell->blocks[index], (cell->count - index) * sizeof *block);
    cell->count++;
    blocks->count++;
    cell->blocks[index] = *block;
    return &cell->blocks[index];
}

static struct block *last_up_to(struct cell *cell, uint64_t address) {
    uint32_t index = cell ? rank(cell, address) : 0;
    return index ? &cell->blocks[index - 1] : NULL;
}

static const struct block *find(const struct blocks *blocks, uint64_t address) {
    for (unsigned level = 0; blocks->count && level < BLOCK_LEVELS; level++) {
        if (!level_may_hold(blocks, level, address))
            continue;
        uint64_t key = cell_key(level, address);
        struct block *block = last_up_to(cell_at(blocks, key), address);
        if (!block)
            block = last_up_to(cell_at(blocks, key - BLOCK_LEVELS), address);
        if (block && address - block->start < block->size)
            return block;
    }
    return NULL;
}

struct block *blocks_find(struct blocks *blocks, uint64_t address) {
    const struct block *block = find(blocks, address);
    return block ? last_up_to(own_cell(blocks, cell_key(level_of(block), block->start)), address) : NULL;
}

/* Whether no other block hides any of this one's part of the page. Blocks can nest, as when `operator new`
 * cuts up what it got from malloc. */
static bool is_alone(const struct blocks *blocks, const struct block *block, uint64_t address) {
    uint64_t page = address & -(uint64_t)HINT_PAGE, start = block->start > page ? block->start : page;
    uint64_t end =
        block->start + block->size < page + HINT_PAGE ? block->start + block->size : page + HINT_PAGE;
    for (unsigned level = 0; level <= level_of(block); level++) {
        uint64_t first = cell_key(level, start) - BLOCK_LEVELS,
                 stop = cell_key(level, end - 1) + BLOCK_LEVELS;
        for (uint64_t key = first; blocks->levels[level].end && key != stop; key += BLOCK_LEVELS) {
            const struct block *last = last_up_to(cell_at(blocks, key), end - 1);
            if (last && last != block && (last->start >= start || last->start + last->size > start))
                return false;
        }
    }
    return true;
}

struct block_extent blocks_extent_at(struct blocks *blocks, uint64_t address) {
    struct block_extent extent = page_hints_find(&blocks->hints, address);
    const struct block *block = extent.size ? NULL : find(blocks, address);
    if (!block)
        return extent;
    extent = (struct block_extent){block->start, block->size, block->stack};
    if (suits_page_hints(block->size) && is_alone(blocks, block, address))
        page_hints_add(&blocks->hints, address, extent);
    return extent;
}

void blocks_narrow_gap(const struct blocks *blocks, uint64_t address, uint64_t *start, uint64_t *end) {
    for (unsigned level = 0; blocks->count && level < BLOCK_LEVELS; level++) {
        uint64_t low = 0, high = blocks->levels[level].start;
        if (address >= blocks->levels[level].end) {
            low = blocks->levels[level].end, high = UINT64_MAX;
        } else if (address >= high) {
            uint64_t key = cell_key(level, address), span = UINT64_C(1) << cell_shift(level);
            struct cell *cell = cell_at(blocks, key);
            uint32_t next = cell ? rank(cell, address) : 0;
            const struct block *before =
                next ? &cell->blocks[next - 1] : last_up_to(cell_at(blocks, key - BLOCK_LEVELS), address);
            low = before ? before->start + before->size : address & -span;
            high = cell && next < cell->count ? cell->blocks[next].start : (address & -span) + span;
        }
        *start = low > *start ? low : *start;
        *end = high < *end ? high : *end;
    }
}

enum removal blocks_remove(struct blocks *blocks, uint64_t start, uint64_t tsc, struct block *removed) {
    for (unsigned level = 0; level < BLOCK_LEVELS; level++) {
        if (!level_may_hold(blocks, level, start))
            continue;
        struct cell *cell = own_cell(blocks, cell_key(level, start));
        struct block *block = last_up_to(cell, start);
        if (block && block->start == start) {
            if (block->born > tsc)
                return REMOVAL_TOO_YOUNG;
            page_hints_forget(&blocks->hints, start, block->size);
            *removed = *block;
            cell->count--;
            blocks->count--;
            memmove(block, block + 1, (size_t)(&cell->blocks[cell->count] - block) * sizeof *block);
            return REMOVAL_DONE;
        }
    }
    return REMOVAL_NONE;
}

static void sweep(struct blocks *blocks, uint64_t key, uint64_t start, uint64_t end, block_visitor *removed,
                  void *context) {
    struct cell *cell = own_cell(blocks, key);
    if (!cell)
        return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < cell->count; i++) {
        struct block *block = &cell->blocks[i];
        if (block->start >= start && block->start < end) {
            page_hints_forget(&blocks->hints, block->start, block->size);
            removed(block, context);
        } else {
            cell->blocks[kept++] = *block;
        }
    }
    blocks->count -= cell->count - kept;
    cell->count = kept;
}

void blocks_remove_range(struct blocks *blocks, uint64_t start, uint64_t end, block_visitor *removed,
                         void *context) {
    if (!blocks->count || start >= end)
        return;
    if ((end - start) >> cell_shift(0) > blocks->cells.capacity) {
        for (size_t i = 0; i < blocks->cells.capacity; i++)
            if (blocks->cells.slots[i].value)
                sweep(blocks, blocks->cells.slots[i].key, start, end, removed, context);
        return;
    }
    for (unsigned level = 0; level < BLOCK_LEVELS && blocks->count; level++) {
        if (!blocks->levels[level].end)
            continue;
        for (uint64_t key = cell_key(level, start); key <= cell_key(level, end - 1); key += BLOCK_LEVELS)
            sweep(blocks, key, start, end, removed, context);
    }
}

void blocks_inherit(struct blocks *child, const struct blocks *parent) {
    *child = *parent;
    child->hints = (struct page_hints){0};
    child->generation++;
    if (!parent->cells.capacity)
        return;
    size_t size = parent->cells.capacity * sizeof *parent->cells.slots;
    child->cells.slots = memcpy(reallocate(NULL, 1, size), parent->cells.slots, size);
    for (size_t i = 0; i < child->cells.capacity; i++)
        if (child->cells.slots[i].value)
            ((struct cell *)child->cells.slots[i].value)->users++;
}

void blocks_visit(const struct blocks *blocks, block_visitor *visit, void *context) {
    for (size_t i = 0; i < blocks->cells.capacity; i++) {
        const struct cell *cell = (struct cell *)blocks->cells.slots[i].value;
        for (uint32_t j = 0; cell && j < cell->count; j++) {
            struct block block =
                cell->generation == blocks->generation ? cell->blocks[j] : as_inherited(cell->blocks[j]);
            visit(&block, context);
        }
    }
}

void blocks_free(struct blocks *blocks) {
    for (size_t i = 0; i < blocks->cells.capacity; i++) {
        struct cell *cell = (struct cell *)blocks->cells.slots[i].value;
        if (cell && --cell->users == 0)
            free(cell);
    }
    int_map_free(&blocks->cells);
    page_hints_free(&blocks->hints);
    *blocks = (struct blocks){0};
}
