/*
 * The machine's insides.
 *
 * Nearly every request hits both the first-level cache and the TLB, and changes nothing but two ranks. So
 * each core keeps hints: a direct-mapped table, by kind of request and virtual line, that says where those
 * two ranks are. A request that finds its hint stores the clock in both, and is done. Hints are only a short
 * cut, and any may be dropped. One must be dropped when its line or its page is evicted, when the core may no
 * longer write to the line unnoticed, or when the line comes to be watched.
 */
#pragma once

#include "cachesim/cache.h"
#include "cachesim/directory.h"
#include "cachesim/machine.h"

enum { HINT_COUNT = 4096, PAGE_GUESSES = 512, STREAM_COUNT = 256, LOCATION_COUNT = 256 };

/* A line is known by its number with its address space above it, which makes it unlike EMPTY_TAG. */
enum { SPACE_BITS = 18 };

struct hint {
    uint64_t line;                 /* virtual */
    uint32_t cache_rank, tlb_rank; /* indices of the core's ranks */
};

/* The instruction or the data side of a core. */
struct side {
    struct cache cache, tlb;
    uint32_t first_cache_rank, first_tlb_rank;
    uint32_t cache_rank_mask, tlb_rank_mask; /* 0 if hits change nothing: they then go to the spare rank 0 */
    uint64_t *hinted_line;                   /* by cache slot: the virtual line of its hints */
    uint32_t *hinted_page;                   /* by cache slot: the TLB slot that they rely on */
    uint64_t *hinted_sets;                   /* by TLB slot: a bit for each group of sets with such hints */
    unsigned set_group_shift;                /* from a cache slot to its bit there */
    uint32_t page_guesses[PAGE_GUESSES];     /* TLB slots, by the page's low bits */
};

/* What the stride prefetcher knows of one site. */
struct stream {
    uint64_t line;
    int64_t stride;
};

/* A remembered answer of `locate`. */
struct location {
    uint64_t page, shift; /* add `shift` to a virtual line for the real one */
};

struct core {
    struct hint hints[REQUEST_KINDS][HINT_COUNT];
    uint32_t *ranks; /* of all its caches and TLBs */
    struct side sides[2];
    struct cache second, second_tlb;
    uint16_t number;
    bool *prefetched; /* by L1D slot: not used yet; NULL without a prefetcher */
    struct stream streams[STREAM_COUNT];
    struct location locations[LOCATION_COUNT];
};

enum { SIDE_CODE, SIDE_DATA };

typedef size_t stepper(struct machine *machine, struct core *core, const struct strand *strand, size_t due,
                       size_t count);

struct machine {
    struct geometry geometry;
    struct machine_observer observer;
    struct machine_counts counts;
    stepper *step;
    unsigned line_bits, page_bits;
    uint32_t clock;
    bool gives_hints; /* false if some hit must do more than store the clock */
    bool has_shared_lines, has_shared_mappings;
    struct cache last;
    struct core *cores[CORE_LIMIT]; /* NULL until used */
    struct directory directory;
};

/* step.c, built for any processor and for AVX2. */
stepper step_plain, step_avx2;

static inline uint64_t space_number(uint32_t space) {
    return space % ((1 << SPACE_BITS) - 1) + 1;
}

static inline uint64_t first_line_of(const struct machine *machine, uint32_t space) {
    return space_number(space) << machine->directory.space_shift;
}

static inline void drop_hint(struct core *core, enum request_kind kind, uint64_t line) {
    struct hint *hint = &core->hints[kind][line % HINT_COUNT];
    hint->line &= -(uint64_t)(hint->line != line);
}

static inline void drop_hints(struct core *core, unsigned side, uint32_t slot) {
    uint64_t line = core->sides[side].hinted_line[slot];
    if (side == SIDE_CODE) {
        drop_hint(core, REQUEST_FETCH, line);
    } else {
        drop_hint(core, REQUEST_READ, line);
        drop_hint(core, REQUEST_WRITE, line);
    }
}

/* The line that a virtual one stands for, when there are shared mappings. */
uint64_t machine_locate(struct machine *machine, struct core *core, uint32_t space, uint64_t line);
