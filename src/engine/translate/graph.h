/* A unit's blocks, as the passes of a translation hand them on. Arrays are stb_ds arrays. */
#pragma once

#include "engine/translate/translation.h"
#include "ir/instruction.h"
#include "native/cpu.h"

/* fits[N] holds the registers that are known to fit in 1 << N bytes. */
struct widths {
    register_set fits[3];
};

static inline unsigned width_of(struct widths widths, unsigned reg) {
    unsigned width = 0;
    while (width < 3 && !(widths.fits[width] & only(reg)))
        width++;
    return width;
}

/* Registers to put in the log. */
struct values {
    register_set registers;
    struct widths widths;
};

struct node {
    struct instruction instruction;
    bool is_leader, is_entry;
    uint8_t live_flags;      /* just before it runs */
    int32_t block;           /* that it leads */
    struct values logged;    /* just before it runs */
    bool derives;            /* the decoder replays its derivation */
    bool logs_stack_pointer; /* just after it runs */
};

enum { OUTSIDE = -1 };

struct edge {
    uint64_t pc;   /* of the target, if it is direct */
    int32_t block; /* or OUTSIDE */
    bool closes_loop;
    float frequency;      /* a guess, on the unit's own scale */
    float chance;         /* likewise, that control leaves by it once it has got that far */
    register_set lacking; /* what the target has wanted known, and the edge did not know */
    struct values logged;
};

/* It has an edge for each conditional branch, and a last one for its end. */
struct block {
    uint64_t pc;
    uint32_t first_node, node_count, first_edge, edge_count;
    bool is_called;    /* expected to be entered from outside the unit */
    bool is_loop_head; /* a cycle leads back to it */
    bool polls;
    uint8_t live_flags;  /* that the program will read */
    bool shows_flags;    /* to it, or to the handler of a fault */
    register_set needed; /* registers whose values on entry lead to addresses */
    register_set known;  /* registers that the decoder knows on entry */
    struct widths widths;
    float frequency, call_frequency;    /* guesses: in all, and from outside the unit */
    float allowance[GENERAL_REGISTERS]; /* how often the ways in may log a register, for less than it saves */
};

/* A poll may leave the unit, so it needs a way back in. */
static inline bool has_entry(const struct block *block) {
    return block->is_called || block->polls;
}

struct graph {
    const struct source *source;
    struct node *nodes;
    struct operation *steps;
    struct edge *edges;
    struct block *blocks; /* by address */
    uint32_t *order;      /* block numbers, each after all that reach it without closing a loop */
};

/* In the reference mode the processor works out these addresses, and they are logged whole. */
static inline bool is_plain_access(const struct operation *step) {
    return step->code == OP_ACCESS && (step->sum.a < GENERAL_REGISTERS || step->sum.a == REGISTER_ZERO) &&
           (step->sum.b < GENERAL_REGISTERS || step->sum.b == REGISTER_ZERO) &&
           step->sum.constant == (int32_t)step->sum.constant;
}

static inline register_set derived_register(const struct instruction *instruction) {
    return only(instruction->derivation.target);
}

static inline register_set address_inputs(const struct graph *graph, const struct instruction *instruction) {
    bool is_reference = graph->source->mode & MODE_REFERENCE;
    register_set inputs = 0;
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        const struct operation *step = &graph->steps[instruction->first_step + i];
        if (!is_reference || !is_plain_access(step))
            inputs |= step_inputs(step);
    }
    return inputs;
}

/* The passes, in order. The first calls derive_result for each instruction. */
void derive_result(struct instruction *instruction);
enum translation_status discover_blocks(struct graph *graph);
void analyse_flow(struct graph *graph);
void guess_frequencies(struct graph *graph);
void plan_log(struct graph *graph);
