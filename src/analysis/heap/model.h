/*
 * Totals for each call stack that allocates. Time is counted in allocations, so that a profile does not
 * depend on how fast the program ran. Arrays are stb_ds's.
 */
#pragma once

#include "names/allocations.h"

enum {
    SHORT_LIFE = 8,       /* a block freed within this many further allocations is short-lived */
    OFFSETS_LIMIT = 1024, /* accesses are counted by offset in blocks up to this size */
};

enum heap_count {
    COUNT_ALLOCATIONS, /* reallocations among them */
    COUNT_BYTES,
    COUNT_REALLOCATIONS,
    COUNT_REALLOCATED_BYTES,
    COUNT_FREES, /* of these blocks, wherever they were freed */
    COUNT_PEAK_BLOCKS,
    COUNT_PEAK_BYTES, /* live at the peak of the whole run */
    COUNT_SHORT_LIVED,
    COUNT_LEAKED_BLOCKS,
    COUNT_LEAKED_BYTES,
    COUNT_READ_BYTES, /* from here on, only if accesses were followed */
    COUNT_WRITTEN_BYTES,
    COUNT_UNREAD_BLOCKS,
    COUNT_UNREAD_BYTES,
    COUNT_FREES_MADE, /* from here on, only if the input says where blocks were freed */
    COUNT_BYTES_RELEASED,
    HEAP_COUNTS,
};

struct gauge {
    uint64_t bytes, blocks;
};

/* What one call stack did. */
struct origin {
    stack_handle stack;
    enum block_kind kind;
    struct gauge live, most;
    uint64_t peak_number; /* of the peak that its counts were last brought up to */
    uint64_t lifetimes;
    uint64_t counts[HEAP_COUNTS];
    uint64_t block_size; /* while all its blocks have one size */
    uint64_t *offsets;   /* accesses to each byte; until the end, as differences between neighbours */
};

/* How often a call from one origin took a block of another. */
struct succession {
    uint32_t taker, owner; /* indices of origins */
    bool is_free;          /* else a reallocation */
    uint64_t count;
};

/* Mappings are kept apart from blocks, which mostly lie in them. */
struct heap_totals {
    struct gauge live, peak;
    uint64_t peak_number, peak_time;
    uint64_t counts[HEAP_COUNTS];
};

struct heap_model {
    struct block_observer observer;
    struct names *names;
    bool knows_frees;
    struct access_table *accesses; /* NULL unless they are followed */
    uint64_t clock;
    uint32_t pid;
    char *command, *program; /* NULL if the input does not say */
    struct heap_totals blocks, mappings;
    struct origin *origins;
    uint32_t *origin_by_stack; /* index + 1 */
    struct succession *successions;
    struct int_map succession_by_pair;
};

/* It owns a resolver, and observes it. */
struct heap_model *heap_model_create(const struct names_options *options);
void heap_model_destroy(struct heap_model *model);

/* For input that places frees. `block` is NULL if it is older than the profile. */
void heap_model_free_made(struct heap_model *model, stack_handle stack, uint64_t size,
                          const struct block *block);

/* Completes the counts, once every block has ended. */
void heap_model_finish(struct heap_model *model);
