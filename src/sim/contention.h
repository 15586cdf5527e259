/* Who did what to each line that cores fought over. */
#pragma once

#include "cachesim/machine.h"
#include "names/names.h"

/* The accesses of one instruction, in one thread, to one object in the line. */
struct line_use {
    uint32_t thread; /* 0 gathers the object's accesses that did not fit in a line's list */
    code_handle code;
    object_handle object;
    uint64_t line_offset; /* of the line's first byte, in the object; it wraps if the object starts later */
    uint64_t read_mask, write_mask;
    uint64_t reads, writes;
    uint64_t true_misses, false_misses;
    uint64_t
        transfers; /* accesses to bytes that another core had changed: the misses that padding would leave */
};

struct stale_bytes {
    uint64_t mask;
    uint32_t core;
};

struct contended_line {
    uint64_t address, misses;
    struct line_use *uses; /* stb_ds arrays */
    struct stale_bytes *stale;
};

enum { GUESS_BITS = 14 };

struct contention {
    unsigned line_bits;
    size_t use_count;
    struct contended_line *lines;      /* an stb_ds array */
    uint16_t guesses[1 << GUESS_BITS]; /* indices of uses, by a hash of line, thread and code */
};

struct culprit {
    uint32_t thread, core;
    code_handle code;
    struct data_place place;
};

/* For a contended outcome, with the number that the machine gave its line. */
void contention_add(struct contention *contention, const struct outcome *outcome, uint64_t number,
                    const struct culprit *culprit);

/* Fetches what is kept of the lines with these numbers, which may be 0. */
void contention_expect(const struct contention *contention, uint64_t soon, uint64_t later);

void contention_restart(struct contention *contention);
void contention_free(struct contention *contention);

/* A line, for as long as it held one set of objects. */
struct finding {
    uint64_t address;
    uint64_t true_misses, false_misses, misses_if_padded;
    struct line_use *uses; /* stb_ds arrays, the worst first */
    object_handle *objects;
};

/* An stb_ds array, the worst first. */
struct finding *contention_findings(const struct contention *contention);
void findings_free(struct finding *findings);
