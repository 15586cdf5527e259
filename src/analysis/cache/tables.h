/* A finished simulation's counts, added up by function, line, object or thread. Arrays are stb_ds's. */
#pragma once

#include "analysis/cache/simulation.h"

struct row {
    uint32_t item; /* a code handle in the function or line, an object handle, or a thread number */
    struct work work;
    struct misses misses;
};

/* Ranks rows: roughly, the time that the misses take, in first-level misses. */
uint64_t misses_weight(const struct misses *misses);

/* Whether so many coherence misses cost more than the other misses of any object. */
bool costs_most(const struct simulation *simulation, uint64_t coherence_misses);

void row_add(struct row *sum, const struct row *more);

/* By module and address. Without `with_work` there are only those that missed, which is
 * quicker to name, and the rows' work is 0. */
struct row *tabulate_instructions(const struct simulation *simulation, bool with_work);

/* These are sorted, the worst first. */
void tabulate_code(const struct simulation *simulation, bool with_work, struct row **functions,
                   struct row **lines);
struct row *tabulate_objects(const struct simulation *simulation);
struct row *tabulate_threads(const struct simulation *simulation);

struct work total_work(const struct simulation *simulation);
