/* What a finished simulation found, with its verdicts and remedies. Arrays are stb_ds's. */
#pragma once

#include "analysis/cache/remedies.h"
#include "analysis/cache/tables.h"

struct result_request {
    size_t rows, findings; /* how many to list, of each table */
    bool with_work;        /* count instructions and accesses by function and line */
    const char **also;     /* what each further geometry changes */
    const char **padded;   /* objects whose padding is asked about */
};

struct machine_result {
    const struct geometry *geometry;
    const char *changes; /* NULL for the first */
    uint32_t cores;
    struct machine_counts counts;
    uint64_t accesses[LEVEL_COUNT], misses[LEVEL_COUNT];
    uint64_t true_misses, false_misses;
};

struct use_result {
    struct line_use use;
    const char *part;
    const struct source_frame *frame;
};

struct sharing_result {
    bool is_false;
    bool is_own_false; /* notable, false, and in data that the user can change */
    struct sharing_counts counts;
    uint64_t address, line_count; /* the first is the worst line's */
    char *objects;                /* their names */
    const struct object_name *worst;
    struct remedy remedy;
    struct use_result *uses;
    uint64_t uses_omitted;
    struct line_use *threads;
};

struct padding_result {
    const char *object;
    uint64_t lines, misses_before, misses_after;
    uint64_t coherence_misses; /* that would remain in the whole run */
};

struct field_result {
    const char *key; /* its name */
    uint64_t misses, offset;
};

struct object_result {
    const struct object_name *name;
    uint64_t size;
    struct field_result *fields; /* the worst first */
};

enum result_table { TABLE_OF_FUNCTIONS, TABLE_OF_LINES, TABLE_OF_OBJECTS, TABLE_OF_THREADS, RESULT_TABLES };

/* Of a fully associative cache with 1 << `bits` lines. */
struct curve_point {
    unsigned bits;
    uint64_t misses;
};

struct sim_result {
    const struct simulation *simulation;
    struct result_request request;
    struct memtick_summary summary;
    bool is_partial;
    struct work work;
    struct machine_result *machines;

    struct sharing_result *sharing; /* the worst first; the worst that is_own_false is always among them */
    uint64_t sharing_omitted, own_false_misses;
    bool sharing_leads; /* it costs more than any object's other misses */
    struct padding_result *paddings;

    struct row *rows[RESULT_TABLES];
    uint64_t rows_omitted[RESULT_TABLES];
    struct object_result *objects; /* for the rows of that table */
    struct curve_point *curve;
};

/* The simulation must outlast it. */
struct sim_result sim_result_of(struct simulation *simulation, const struct memtick_summary *summary,
                                struct result_request wanted);
void sim_result_free(struct sim_result *result);

static inline uint32_t tid_of(const struct sim_result *result, uint32_t thread) {
    return result->simulation->attribution.threads[thread].tid;
}
