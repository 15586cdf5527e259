/* Who did what to each line that cores fought over. */
#pragma once

#include "analysis/cache/model/machine.h"
#include "names/names.h"

/* The accesses of one instruction, in one thread, to one object in the line. */
struct line_use {
    uint32_t thread;  /* 0 gathers threads that did little there */
    code_handle code; /* 0 gathers the object's accesses that did not fit in the line's list */
    object_handle object;
    uint32_t owner;       /* the thread whose stack or TLS the object is; or 0 */
    uint64_t line_offset; /* of the line's first byte, in the object; it wraps if the object starts later */
    uint64_t object_size;
    uint64_t read_mask, write_mask;
    uint64_t reads, writes;
    uint64_t true_misses, false_misses;
    /* Accesses to bytes that another core had changed: the misses that padding would leave. */
    uint64_t transfers;
};

static inline uint64_t use_misses(const struct line_use *use) {
    return use->true_misses + use->false_misses;
}

void use_add(struct line_use *sum, const struct line_use *more);

struct stale_bytes {
    uint64_t mask;
    uint32_t core;
};

struct contended_line {
    uint64_t address, misses;
    struct line_use *uses; /* stb_ds arrays */
    struct stale_bytes *stale;
    size_t next_folding; /* the count of uses at which those of ended threads are gathered */
};

enum { GUESS_BITS = 14 };

struct contention {
    unsigned line_bits;
    object_handle ended_stacks; /* stands for ended threads' own memory */
    size_t use_count;
    struct contended_line *lines;      /* stb_ds arrays */
    bool *has_ended;                   /* by thread */
    uint16_t guesses[1 << GUESS_BITS]; /* indices of uses, by a hash of line, thread and code */
};

struct accessor {
    uint32_t thread, core;
    code_handle code;
    struct data_place place;
    uint32_t owner; /* as in a use */
};

/* For a contended result, with the number that the machine gave its line. */
void contention_add(struct contention *contention, const struct access_result *result, uint64_t number,
                    const struct accessor *accessor);

/* Fetches what is kept of the lines with these numbers, which may be 0. */
void contention_expect(const struct contention *contention, uint64_t soon, uint64_t later);

void contention_end_thread(struct contention *contention, uint32_t thread);
void contention_restart(struct contention *contention);
void contention_free(struct contention *contention);
