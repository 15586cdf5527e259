/*
 * A block is reachable if a chain of pointers to starts leads to it from a root, and possibly lost if every
 * chain has a pointer to an interior. Of the rest, those that other lost blocks point to are indirectly lost;
 * in a cycle, one block counts as definitely lost.
 */
#include "engine/runtime/check/leaks.h"

#include "engine/runtime/check/pools.h"
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/stacks.h"

/* The first three are in rising order. */
enum reach {
    REACH_NONE,
    REACH_POSSIBLE,
    REACH_CERTAIN,
    REACH_FROM_LOST,
    REACH_CLAIMED, /* counted with a definite leak, whose stack is in `freed` */
    REACH_CARVED,  /* a pool has cut blocks from it, and those count in its place */
};

struct group {
    uint32_t stack;
    bool hides_indirect;
    struct check_amount amounts[LEAK_KINDS];
    uint64_t indirect_bytes;
};

static const struct leak_search *search;
static size_t pending, group_count, pool_block_count;
static uint64_t lowest, extent; /* of all blocks */
static struct block *scanned;   /* NULL for a root */
static struct block *leader;    /* the lost block whose followers are sought */
static void (*follow)(struct block *block, uint64_t pointer);
static struct check_totals *totals;

#define WORK ((struct block **)area_start(AREA_WORK))
#define POOL_BLOCKS ((struct block **)area_start(AREA_SORTED))
#define GROUPS ((struct group *)area_start(AREA_GROUPS))

static bool holds(const struct block *block, uint64_t address) {
    return address - block->start < block->size || address == block->start;
}

static struct block *pool_block_holding(uint64_t address) {
    size_t low = PARTITION_POINT(i, pool_block_count, POOL_BLOCKS[i]->start <= address);
    return low && holds(POOL_BLOCKS[low - 1], address) ? POOL_BLOCKS[low - 1] : NULL;
}

static struct block *block_holding(uint64_t address) {
    struct block *block = pool_block_holding(address);
    if (block)
        return block;
    block = heap_block_at(address);
    return is_live(block) && holds(block, address) ? block : NULL;
}

static void scan_words(uint64_t start, uint64_t end) {
    for (uint64_t at = (start + 7) & ~UINT64_C(7); at + 8 <= end; at += 8) {
        uint64_t value = *(const volatile uint64_t *)at;
        struct block *block = value - lowest < extent ? block_holding(value) : NULL;
        if (!block || !search->may_hold_pointer(at))
            continue;
        struct block *owner = pool_block_holding(at);
        if (!owner || owner == scanned)
            follow(block, value);
    }
}

static void scan_pending(void) {
    while (pending) {
        scanned = WORK[--pending];
        search->visit_memory(scanned->start, scanned->start + scanned->size, scan_words);
    }
    scanned = NULL;
}

static uint64_t header[2];

static void read_header(uint64_t start, uint64_t end) {
    for (size_t i = 0; i < 2 && start + 8 * i + 8 <= end; i++)
        header[i] = ((const any_word *)start)[i];
}

static uint64_t word_at(uint64_t address, size_t index) {
    header[0] = header[1] = 0;
    search->visit_memory(address, address + 8 * index + 8, read_header);
    return header[index];
}

/* Some libraries hand out a pointer past a header of their own. */
static bool stands_for_start(const struct block *block, uint64_t pointer) {
    unsigned heuristics = search->settings->heuristics;
    uint64_t offset = pointer - block->start, rest = block->size - offset;
    uint64_t first = offset && offset % 8 == 0 ? word_at(block->start, 0) : 0;
    if (offset == 8 && (heuristics & HEURISTIC_LENGTH_64) && first == rest)
        return true;
    if (offset == 8 && (heuristics & HEURISTIC_NEW_ARRAY) && first && rest % first == 0)
        return true;
    if (offset == 24 && (heuristics & HEURISTIC_STD_STRING) && word_at(block->start, 1) == rest - 1 &&
        first < rest)
        return true;
    return offset == 0 || (first && (heuristics & HEURISTIC_BASE_CLASS) && search->is_vtable(first) &&
                           search->is_vtable(word_at(pointer, 0)));
}

static void follow_reachable(struct block *block, uint64_t pointer) {
    if (block->reach >= REACH_CERTAIN)
        return;
    bool is_certain = (!scanned || scanned->reach >= REACH_CERTAIN) && stands_for_start(block, pointer);
    if (is_certain || block->reach == REACH_NONE) {
        block->reach = is_certain ? REACH_CERTAIN : REACH_POSSIBLE;
        WORK[pending++] = block;
    }
}

static void forget_reach(struct block *block) {
    block->reach = REACH_NONE;
}

static void list_pool_block(struct block *block) {
    uint64_t end = lowest + extent;
    end = block->start + block->size >= end ? block->start + block->size + 1 : end;
    lowest = block->start < lowest ? block->start : lowest;
    extent = end - lowest;
    block->reach = REACH_NONE;
    POOL_BLOCKS[pool_block_count++] = block;
}

/* A block comes after one that it was cut from. */
static bool precedes(const struct block *one, const struct block *other) {
    return one->start != other->start ? one->start < other->start : one->size > other->size;
}

static void sift_down(struct block **blocks, size_t at, size_t count) {
    struct block *moving = blocks[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(blocks[child], blocks[child + 1]);
        if (!precedes(moving, blocks[child]))
            break;
        blocks[at] = blocks[child];
    }
    blocks[at] = moving;
}

static void sort_blocks(struct block **blocks, size_t count) {
    for (size_t i = count / 2; i-- > 0;)
        sift_down(blocks, i, count);
    while (count-- > 1) {
        struct block *largest = blocks[0];
        blocks[0] = blocks[count];
        blocks[count] = largest;
        sift_down(blocks, 0, count);
    }
}

static void set_carved_aside(struct block *block) {
    if (block->reach != REACH_CARVED)
        WORK[pending++] = block;
    block->reach = REACH_CARVED;
}

static void list_pool_blocks(void) {
    pool_visit_live(list_pool_block);
    sort_blocks(POOL_BLOCKS, pool_block_count);
    size_t kept = 0;
    for (size_t i = 0; i < pool_block_count; i++) {
        struct block *block = POOL_BLOCKS[i], *outer = heap_block_at(block->start);
        if (is_live(outer))
            set_carved_aside(outer);
        if (i + 1 < pool_block_count && holds(block, POOL_BLOCKS[i + 1]->start))
            set_carved_aside(block);
        else
            POOL_BLOCKS[kept++] = block;
    }
    pool_block_count = kept;
}

void leaks_begin(const struct leak_search *chosen) {
    search = chosen;
    pending = group_count = pool_block_count = 0;
    lowest = slots_start();
    extent = RESERVATION_SIZE - SLOTS_OFFSET;
    follow = follow_reachable;
    heap_visit_live(forget_reach);
    list_pool_blocks();
}

void leaks_add_root(uint64_t value) {
    struct block *block = block_holding(value);
    if (block)
        follow(block, value);
}

void leaks_add_root_memory(uint64_t start, uint64_t end) {
    scan_words(start, end);
}

static struct group *group_of(uint32_t stack) {
    uint64_t *number = &stack_at(stack)->note;
    if (*number >= group_count || GROUPS[*number].stack != stack) {
        *number = group_count++;
        GROUPS[*number] = (struct group){.stack = stack};
    }
    return &GROUPS[*number];
}

static void follow_lost(struct block *block, uint64_t pointer) {
    (void)pointer;
    if (block->reach == REACH_NONE && block != leader) {
        block->reach = REACH_FROM_LOST;
        WORK[pending++] = block;
    }
}

static void follow_to_claim(struct block *block, uint64_t pointer) {
    (void)pointer;
    if (block->reach == REACH_FROM_LOST) {
        block->reach = REACH_CLAIMED;
        block->freed = leader->allocated;
        group_of(leader->allocated)->indirect_bytes += block->size;
        WORK[pending++] = block;
    }
}

static void lead_if_lost(struct block *block) {
    if (block->reach != REACH_NONE)
        return;
    WORK[pending++] = leader = block;
    scan_pending();
}

static void add_block(struct check_amount *amount, const struct block *block) {
    amount->bytes += block->size;
    amount->blocks++;
}

static void count_direct(struct block *block) {
    static const uint8_t kinds[] = {LEAK_DEFINITE, LEAK_POSSIBLE, LEAK_REACHABLE};
    if (block->reach > REACH_CERTAIN)
        return;
    unsigned kind = kinds[block->reach];
    add_block(search->listed & 1U << kind ? &group_of(block->allocated)->amounts[kind] : &totals->leaks[kind],
              block);
}

/* Suppressing a leak covers what it alone keeps lost. */
static void count_indirect(struct block *block) {
    if (block->reach != REACH_CLAIMED)
        return;
    if (group_of(block->freed)->hides_indirect)
        add_block(&totals->suppressed, block);
    else
        add_block(&group_of(block->allocated)->amounts[LEAK_INDIRECT], block);
}

static void report_groups(enum leak_kind kind) {
    for (struct group *group = GROUPS; group < GROUPS + group_count; group++) {
        struct check_amount amount = group->amounts[kind];
        bool suppressed =
            amount.blocks && (search->listed & 1U << kind) &&
            search->report(kind, group->stack, amount, kind == LEAK_DEFINITE ? group->indirect_bytes : 0);
        struct check_amount *total = suppressed ? &totals->suppressed : &totals->leaks[kind];
        total->bytes += amount.bytes;
        total->blocks += amount.blocks;
        group->hides_indirect |= search->settings->suppresses_indirect && suppressed && kind == LEAK_DEFINITE;
    }
}

static void visit_blocks(void (*visit)(struct block *block)) {
    heap_visit_live(visit);
    pool_visit_live(visit);
}

void leaks_finish(struct check_totals *sums) {
    totals = sums;
    totals->suppressed = (struct check_amount){0};
    for (size_t kind = 0; kind < LEAK_KINDS; kind++)
        totals->leaks[kind] = (struct check_amount){0};
    scan_pending();
    follow = follow_lost;
    visit_blocks(lead_if_lost);
    follow = follow_to_claim;
    visit_blocks(lead_if_lost);
    visit_blocks(count_direct);
    report_groups(LEAK_DEFINITE);
    visit_blocks(count_indirect);
    for (enum leak_kind kind = LEAK_INDIRECT; kind < LEAK_KINDS; kind++)
        report_groups(kind);
}
