/* Turns steps into requests. Each path is worked out once, as a pattern that only lacks its addresses. */
#pragma once

#include "sim/encoder.h"

enum { QUICK_FETCHES = 4 };

struct pattern {
    uint64_t runs;
    uint64_t accesses; /* reads | writes << 32 */
    uint64_t bias;     /* where it first ran */
    uint32_t first_site;
    uint32_t fetch_count, operand_count;
    bool is_quick;                  /* it fits the arrays below */
    request fetches[QUICK_FETCHES]; /* without the bias */
    request operands[];             /* without their addresses; padded to whole groups */
};

/* The stretch that is being written. */
struct draft {
    const struct memtick_batch *batch;
    struct stretch stretch;
    uint64_t repeats; /* requests made for string instructions */
    /* Deals with the requests so far, when they fill a page, which is about to be turned. */
    void (*finish_part)(struct encoder *encoder, struct draft *draft);
    void *context;
};

/* Adds the requests of the draft's batch to the page, and its accesses to the draft. */
void put_steps(struct encoder *encoder, struct draft *draft);

/* For a path that another encoder has met. The pattern has only sites and runs. */
struct pattern *adopt_pattern(struct encoder *encoder, const struct cue *cue);

/* In encoder.c. */
void encoder_turn_page(struct encoder *encoder);
void encoder_add_cue(struct encoder *encoder, struct cue cue);
