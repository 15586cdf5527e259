/* Charges each miss to its thread, its instruction and its data, by the names that hold at that moment. */
#pragma once

#include "analysis/cache/contention.h"
#include "analysis/cache/encoder.h"
#include "analysis/cache/timeline.h"

struct misses {
    uint64_t at[LEVEL_COUNT];
    uint64_t by[CAUSE_COUNT]; /* of the first level's, data or code; capacity is left to misses_by */
};

uint64_t misses_by(const struct misses *misses, enum cause cause);
void misses_add(struct misses *sum, const struct misses *more);

/* Where a site last missed, in some thread. */
struct recent_place {
    struct data_place place;
    uint64_t stamp;
};

enum { RECENT_PLACES = 4096 };

/* A site's plain misses in one object are added up here, and charged together. */
struct subtotal {
    uint64_t start, size;       /* it takes these addresses */
    uint64_t stamp, stamp_bits; /* for as long as these bits of the stamp hold; the low half is its thread */
    uint64_t counts;            /* a field for each level */
    uint32_t site;
    object_handle object;
};

/* Misses are counted by offset in the first so many bytes of a variable. */
enum { FIELD_BYTES = 4096 };

struct field_tally {
    uint64_t misses;
    uint32_t size; /* of the latest access */
};

struct object_tally {
    struct misses misses;
    uint64_t size;              /* of the largest instance that missed */
    uint32_t owner;             /* names_owner's */
    struct field_tally *fields; /* an stb_ds array, by offset; for variables only */
};

struct thread_tally {
    uint32_t pid, tid;
    uint32_t counted_as; /* itself, or the thread that it was before an execve */
    struct misses misses;
};

struct traced_path {
    const struct memtick_path *path;
    uint32_t first_instruction, first_operand; /* indices of `instruction_codes` and `site_codes` */
};

/* All arrays are stb_ds's. */
struct attribution {
    struct names *names;
    const struct data_epochs *epochs;

    struct timeline *timeline; /* or NULL */
    code_handle *site_codes, *instruction_codes;
    struct traced_path *paths;      /* in the order of their patterns */
    struct misses **codes;          /* by handle; NULL until it misses */
    struct misses **site_tallies;   /* the same, by site */
    struct object_tally *objects;   /* by handle */
    struct thread_tally *threads;   /* by number */
    struct misses of_no_object;     /* fetches */
    struct access_result requester; /* the latest marker of that kind */
    uint64_t line_number;
    struct contention contention;
    struct recent_place recent[RECENT_PLACES];
    struct subtotal subtotals[RECENT_PLACES];
};

void attribution_define_path(struct attribution *attribution, const struct path_definition *definition);
void attribution_start_thread(struct attribution *attribution, const struct memtick_record *start);

/* The results must have been through machine_complete. */
void attribute_results(struct attribution *attribution, const struct access_result *results, size_t count);

/* Call this before reading the tallies. */
void attribution_close_subtotals(struct attribution *attribution);

void attribution_restart(struct attribution *attribution);
void attribution_free(struct attribution *attribution);
