/* What the analysis knows of each path: its loads and stores, and what the code does with loaded values. */
#pragma once

#include "analysis/cache/order/dataflow.h"

enum load_kind {
    LOAD_UNKNOWN,
    LOAD_DEPENDENT,  /* what the thread goes on to do may depend on the value */
    LOAD_FOR_SWAP,   /* the same, and a compare-and-swap then expects it */
    LOAD_FOR_UPDATE, /* the same, and another atomic instruction follows */
    LOAD_OF_COUNTER, /* the value decides a branch, but only after it has been updated */
    LOAD_NEUTRAL,    /* the value is only updated, added up or dropped */
};

struct site_facts {
    uint32_t size;
    uint16_t site;
    uint8_t kind; /* of a load */
    bool is_atomic : 1, knows_zero_test : 1, is_zero_test : 1;
};

enum loop_kind { LOOP_UNKNOWN, LOOP_WITH_STATE, LOOP_STATELESS };

/* What each step needs lies within the first cache line. */
struct path_facts {
    struct path_facts *successor, *predecessor; /* the latest; or NULL */
    const struct memtick_path *path;
    uint32_t references;      /* instructions, reads and writes of a step, unless it repeats */
    uint32_t loop_references; /* of a round of the stateless loop that it begins */
    uint16_t address_count, store_count, load_count;
    uint8_t pauses;
    uint8_t trials; /* runs left until it counts as work; 0 if it never will */
    uint8_t loop;   /* an enum loop_kind */
    bool is_plain;  /* it has no string and no atomic */
    bool is_work;   /* it has run many times, and never as part of a wait loop */
    bool is_quick;  /* it is both plain and work */
    bool knows_atomic;
    struct value_use atomic;
    const struct architecture *architecture;
    struct site_facts operands[]; /* the stores, then the loads */
};

/* `all` is an stb_ds array, of which the caller frees each. */
struct path_facts *path_facts_create(struct memtick_path *path, const struct architecture *architecture,
                                     struct path_facts ***all);

static inline struct site_facts *loads_of(struct path_facts *facts) {
    return facts->operands + facts->store_count;
}

static inline void count_trial(struct path_facts *facts) {
    if (facts->trials && !--facts->trials) {
        facts->is_work = true;
        facts->is_quick = facts->is_plain;
    }
}

static inline void mark_as_waiting(struct path_facts *facts) {
    facts->trials = 0;
    facts->is_work = facts->is_quick = false;
}

/* Each of these looks at the code that ran around the path last time, and remembers the answer once it is
 * sure. The first is for the step that `steps` begins with. */
struct steps;
enum load_kind classify_load(struct path_facts *facts, struct site_facts *load, const struct steps *steps);
const struct value_use *classify_atomic(struct path_facts *facts, const struct site_facts *operand);
bool only_tests_zero(const struct steps *steps, uint16_t site);
bool begins_stateless_loop(struct path_facts *facts, uint64_t round_references);
