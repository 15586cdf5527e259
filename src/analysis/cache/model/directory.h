/* What is known of each line that was ever touched: four bytes, and more once a second core has used it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 is an untouched line, N + 1 one that only core N has used, and the rest index the shared lines. */
typedef uint32_t line_state;
enum { LINE_UNTOUCHED = 0, FIRST_SHARED_STATE = 512 };

enum { NO_CORE = 0xffff };

enum copy_state {
    COPY_HELD, /* unless it has been evicted since: evictions are silent */
    COPY_GONE,
    COPY_LOST, /* to another core's write */
};

struct copy {
    uint64_t written; /* by other cores, since it was lost */
    uint16_t core;
    enum copy_state state;
};

struct shared_line {
    uint64_t number;      /* among the lines that have had a coherence miss, from 1; or 0 */
    uint32_t watch;       /* how many more accesses are watched */
    uint16_t owner;       /* the core that has it Exclusive or Modified, or NO_CORE */
    uint16_t last_writer; /* or NO_CORE */
    uint16_t last_taker;  /* the core that took it from another last, or NO_CORE */
    uint32_t taken_at;    /* the low half of the time at which it did */
    uint16_t copy_count;  /* one for each core that has ever used it */
    struct copy copies[];
};

enum { DIRECTORY_BLOCK_LINES = 512, DIRECTORY_RECENT_BLOCKS = 1 << 15 };

struct directory_block {
    uint64_t key; /* line / DIRECTORY_BLOCK_LINES */
    line_state *value;
};

/* Large heaps' states do not fit the real machine's cache, but a bit for each may. */
struct recent_block {
    uint64_t key;
    line_state *states;
    uint64_t touched[DIRECTORY_BLOCK_LINES / 64]; /* some of those that are */
};

struct directory {
    unsigned space_shift; /* a line's bits from here up tell its address space, and are never all 0 */
    struct directory_space *spaces;
    struct shared_line **shared; /* an stb_ds array, with NULL at the indices in `vacant` */
    uint32_t *vacant;
    struct recent_block *recent;
};

/* Blocks within a gigabyte do not compete, nor those that lie a higher power of two apart. */
static inline size_t recent_block_index(uint64_t key) {
    return (key + key / DIRECTORY_RECENT_BLOCKS * 0x9e3779b1U) % DIRECTORY_RECENT_BLOCKS;
}

void directory_init(struct directory *directory, unsigned space_shift);
void directory_load_block(struct directory *directory, uint64_t key);

static inline struct recent_block *directory_block(struct directory *directory, uint64_t line) {
    uint64_t key = line / DIRECTORY_BLOCK_LINES;
    struct recent_block *block = &directory->recent[recent_block_index(key)];
    if (__builtin_expect(block->key != key, 0))
        directory_load_block(directory, key);
    return block;
}

static inline line_state *directory_state(struct directory *directory, uint64_t line) {
    return &directory_block(directory, line)->states[line % DIRECTORY_BLOCK_LINES];
}

/* For a line that no other core has used. Returns whether it was untouched. */
static inline bool directory_claim(struct directory *directory, uint64_t line, uint16_t core) {
    struct recent_block *block = directory_block(directory, line);
    uint64_t *touched = &block->touched[line % DIRECTORY_BLOCK_LINES / 64], bit = UINT64_C(1) << line % 64;
    if (__builtin_expect((*touched & bit) != 0, 1))
        return false;
    line_state *state = &block->states[line % DIRECTORY_BLOCK_LINES], before = *state;
    *touched |= bit;
    *state = core + 1U;
    return before == LINE_UNTOUCHED;
}

/* NULL unless several cores have used the line. */
static inline struct shared_line *directory_shared(const struct directory *directory, line_state state) {
    return state >= FIRST_SHARED_STATE ? directory->shared[state - FIRST_SHARED_STATE] : NULL;
}

/* Adds a held copy for a core that is new to a line that others have used. The shared line may move. */
struct shared_line *directory_add_copy(struct directory *directory, line_state *state, uint16_t core);

void directory_forget(struct directory *directory, uint64_t space);
void directory_free(struct directory *directory);
