/*
 * The units of a run, and the exit paths through their blocks, worked out when a log first takes them.
 *
 * An exit path is a chain of fragments. Each fragment reads a fixed number of log bytes and gives at most one
 * step. A fragment ends where the exit path does, or at whatever does not fit that form: a stamp, a string or
 * a vector.
 */
#pragma once

#include "format/descriptor.h"
#include "memtick/batches.h"

/* OP_VALUE, OP_ACCESS or a computation. */
struct action {
    uint8_t code;
    uint8_t target;
    uint8_t size; /* bytes of the log for a value; of the result for a computation */
    uint8_t a, b, shift;
    int64_t constant;
};

/* Code is generated separately for each: see jit.h. */
enum backend_kind { BACKEND_BATCH, BACKEND_PLUGIN, BACKEND_KINDS };

struct fragment {
    struct memtick_path path;
    const struct action *actions;
    uint32_t action_count, log_size;
    uint32_t uses[BACKEND_KINDS]; /* by the interpreter */
    bool has_step, is_compiled[BACKEND_KINDS];
    uint8_t ending;        /* OP_EXIT, OP_STAMP, OP_STRING or OP_VECTOR */
    struct fragment *next; /* unless it ends in OP_EXIT */
    struct block *block;   /* after OP_EXIT; NULL for outside */
    struct elements *elements;
};

/* The accesses of a string or a vector. */
struct elements {
    struct memtick_path path;
    struct memtick_site sites[2];
    struct operation operation;
};

struct block {
    struct unit *unit;
    uint64_t address;
    const uint8_t *operations;
    uint8_t exit_count, instruction_count;
    struct fragment **exits, **cuts;     /* each made at first use, like its members */
    struct chain *chains[BACKEND_KINDS]; /* NULL until it has code */
};

struct entry {
    const uint8_t *code[BACKEND_KINDS]; /* generated, or NULL */
    struct unit *unit;
    struct fragment *fragment; /* made at first use */
    uint32_t edge;             /* its offset in the descriptor */
};

struct unit {
    const uint8_t *descriptor, *end;
    uint32_t block_count, entry_count;
    uint32_t version; /* of the descriptor's format */
    bool is_damaged;
    struct block *blocks;
    struct entry entries[];
};

/* All zero is an empty one. */
struct code {
    char **segments,
        *unused; /* an stb array of all that code_allocate hands out, and what is left of the last */
    size_t unused_size;
    struct unit **units; /* stb array by number; NULL where one was lost */
    uint32_t path_count, site_count;
    uint8_t stack_pointer;                     /* the traced machine's register */
    uint32_t hot_uses;                         /* after which a fragment is compiled; 0 for never */
    struct compiler *compilers[BACKEND_KINDS]; /* NULL until one is */
};

static inline struct descriptor_scanner scanner_at(const struct unit *unit, const uint8_t *place) {
    return (struct descriptor_scanner){{place, unit->end}, unit->block_count, unit->version};
}

void code_free(struct code *code);
void *code_allocate(struct code *code, size_t size); /* zeroed */
void *code_copy(struct code *code, const void *bytes, size_t size);

bool code_add_unit(struct code *code, uint32_t number, const void *descriptor, size_t size, uint32_t version);
struct unit *code_unit(const struct code *code, uint32_t number); /* or NULL */

/* Gives another code's unit afresh, with no number. It looks only at what never changes in that. */
struct unit *code_copy_unit(struct code *code, const struct unit *original);

/* Each returns NULL if the descriptor or the tag is not sound. */
struct fragment *code_enter(struct code *code, struct entry *entry);
struct fragment *code_exit_path(struct code *code, struct block *block, uint8_t tag);
