/*
 * Guesses how often each edge is taken, and how likely each register is to lead to an address. The guesses
 * only choose among plans that are all correct. They lean on the compiler, which lays the likely path out
 * straight.
 */
#include "engine/translate/graph.h"

#include <stb_ds.h>
#include <string.h>

#define FORWARD_CHANCE 0.25F
#define BACKWARD_CHANCE 0.6F
#define LOOP_TURNS 4.0F
#define RARELY 0.05F
#define MARGIN 0.95F /* at a tie, a value is logged where it is used */
enum { NEED_PASSES = 3 };

static void spread_frequency(struct graph *graph, struct block *block) {
    const struct node *node = &graph->nodes[block->first_node];
    struct edge *edge = &graph->edges[block->first_edge];
    float left = block->frequency > 0 ? block->frequency : RARELY;
    for (uint32_t i = 0; i < block->edge_count; i++, edge++) {
        bool is_last = i + 1 == block->edge_count;
        while (!is_last && node++->instruction.branch != BRANCH_CONDITIONAL)
            continue;
        bool goes_back = !is_last && edge->block != OUTSIDE && edge->pc <= block->pc;
        edge->chance = is_last ? 1 : goes_back ? BACKWARD_CHANCE : FORWARD_CHANCE;
        edge->frequency = left * edge->chance * (goes_back || edge->closes_loop ? LOOP_TURNS : 1);
        left *= 1 - edge->chance;
        if (edge->block != OUTSIDE)
            graph->blocks[edge->block].frequency += edge->frequency;
    }
}

/* As often as the call before it, if there is one. */
static float guess_calls(const struct graph *graph, const struct block *block) {
    if (block == graph->blocks)
        return 1;
    const struct block *before = block - 1;
    const struct instruction *last = &graph->nodes[before->first_node + before->node_count - 1].instruction;
    bool is_returned_to = !last->stops && last->pc + last->length == block->pc;
    return is_returned_to ? graph->edges[before->first_edge + before->edge_count - 1].frequency : 1;
}

/* In one pass by address. What comes back to a block counts for it, but is not passed on again. */
static void guess_edges(struct graph *graph) {
    for (struct block *block = graph->blocks; block < graph->blocks + arrlen(graph->blocks); block++) {
        block->call_frequency = block->is_called ? guess_calls(graph, block) : 0;
        block->frequency += block->call_frequency;
        spread_frequency(graph, block);
    }
}

static void need_across(const struct graph *graph, const struct edge *edge, float *need) {
    static const float none[GENERAL_REGISTERS];
    const float *beyond = edge->block == OUTSIDE ? none : graph->blocks[edge->block].allowance;
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        need[reg] += edge->chance * (beyond[reg] - need[reg]);
}

static void raise_need(float *need, register_set registers, float chance) {
    for (; registers; registers &= (registers - 1))
        if (need[__builtin_ctz(registers)] < chance)
            need[__builtin_ctz(registers)] = chance;
}

static void need_before(const struct graph *graph, const struct instruction *instruction, float *need) {
    register_set inputs = instruction->has_derivation ? step_inputs(&instruction->derivation) : 0;
    /* Two inputs share the one value that they save. */
    float each =
        inputs ? need[__builtin_ctz(derived_register(instruction))] / (float)__builtin_popcount(inputs) : 0;
    for (register_set written = instruction->written; written; written &= (written - 1))
        need[__builtin_ctz(written)] = 0;
    raise_need(need, inputs, each);
    raise_need(need, address_inputs(graph, instruction), 1);
}

/* Until it is scaled, a block's allowance is the chance that it needs the register. */
static void guess_needs(const struct graph *graph, struct block *block) {
    const struct edge *edge = &graph->edges[block->first_edge + block->edge_count - 1];
    float need[GENERAL_REGISTERS] = {0};
    need_across(graph, edge, need);
    for (uint32_t i = block->node_count; i-- > 0;) {
        const struct instruction *instruction = &graph->nodes[block->first_node + i].instruction;
        if (instruction->branch == BRANCH_CONDITIONAL)
            need_across(graph, --edge, need);
        need_before(graph, instruction, need);
    }
    memcpy(block->allowance, need, sizeof need);
}

void guess_frequencies(struct graph *graph) {
    guess_edges(graph);
    for (int pass = 0; pass < NEED_PASSES; pass++)
        for (size_t i = arrlenu(graph->order); i-- > 0;)
            guess_needs(graph, &graph->blocks[graph->order[i]]);
    for (size_t i = 0; i < arrlenu(graph->blocks); i++)
        for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
            graph->blocks[i].allowance[reg] *= graph->blocks[i].frequency * MARGIN;
}
