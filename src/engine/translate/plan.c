/*
 * Chooses which register values go into the log.
 *
 * The decoder always knows the stack pointer. Any other register is logged when an address first needs it,
 * unless it can be derived from registers that are known. Knowledge carries across the edges of a unit. Where
 * paths join, the block takes as known what the likely ones know, and the others log the difference. So a
 * loop's bases and induction variables cost nothing per iteration, and a rare call costs the usual path
 * nothing.
 */
#include "engine/translate/graph.h"

#include <stb_ds.h>

#define ALWAYS_KNOWN only(STACK_POINTER)

struct knowledge {
    register_set known;
    struct widths widths;
};

static register_set without(register_set set, register_set removed) {
    return set & ~removed;
}

/* With `prune`, also drops the logging and derivations that nothing uses. */
static register_set needed_across(const struct graph *graph, struct edge *edge, bool prune) {
    if (edge->block == OUTSIDE)
        return ALWAYS_KNOWN;
    register_set needed = graph->blocks[edge->block].needed;
    if (prune)
        edge->logged.registers &= needed;
    return without(needed, edge->logged.registers);
}

static register_set needed_into(struct graph *graph, const struct block *block, bool prune) {
    struct edge *edge = &graph->edges[block->first_edge + block->edge_count - 1];
    register_set needed = needed_across(graph, edge, prune);
    for (uint32_t i = block->node_count; i-- > 0;) {
        struct node *node = &graph->nodes[block->first_node + i];
        const struct instruction *instruction = &node->instruction;
        if (instruction->branch == BRANCH_CONDITIONAL)
            needed |= needed_across(graph, --edge, prune);
        bool derives = node->derives && (needed & derived_register(instruction));
        if (prune)
            node->derives = derives;
        needed = without(needed, instruction->written) | address_inputs(graph, instruction) | ALWAYS_KNOWN;
        if (derives)
            needed |= step_inputs(&instruction->derivation);
        needed = without(needed, node->logged.registers);
    }
    return needed;
}

static void find_needed(struct graph *graph) {
    for (size_t i = 0; i < arrlenu(graph->blocks); i++)
        graph->blocks[i].needed = ALWAYS_KNOWN;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = arrlenu(graph->order); i-- > 0;) {
            struct block *block = &graph->blocks[graph->order[i]];
            register_set needed = needed_into(graph, block, false);
            changed |= needed != block->needed;
            block->needed = needed;
        }
    }
}

/* Whether, before the block's next exit, an address is made from `reg` and known registers alone. */
static bool leads_to_address(const struct graph *graph, const struct node *node, const struct node *end,
                             register_set known, register_set reg) {
    register_set dependent = reg;
    for (known |= reg; node < end && dependent && node->instruction.branch != BRANCH_CONDITIONAL; node++) {
        const struct instruction *instruction = &node->instruction;
        if (address_inputs(graph, instruction) & dependent)
            return true;
        known |= address_inputs(graph, instruction);
        register_set inputs = step_inputs(&instruction->derivation);
        register_set derived =
            instruction->has_derivation && !without(inputs, known) ? derived_register(instruction) : 0;
        dependent = without(dependent, instruction->written) | (inputs & dependent ? derived : 0);
        known = without(known, instruction->written) | derived | ALWAYS_KNOWN;
    }
    return false;
}

static const struct node *end_of(const struct graph *graph, const struct block *block) {
    return &graph->nodes[block->first_node + block->node_count];
}

/* An index is shorter than the address made from it, and is often used again. */
static register_set worth_logging_early(const struct graph *graph, const struct block *block,
                                        const struct node *node, const struct knowledge *state) {
    const struct instruction *instruction = &node->instruction;
    register_set missing = without(step_inputs(&instruction->derivation), state->known);
    if (!instruction->has_derivation || __builtin_popcount(missing) != 1)
        return 0;
    unsigned result_width = instruction->zero_extended ? instruction->result_width : 3;
    register_set known = without(state->known | missing, instruction->written);
    bool pays = width_of(state->widths, (unsigned)__builtin_ctz(missing)) <= result_width &&
                leads_to_address(graph, node + 1, end_of(graph, block), known, derived_register(instruction));
    return pays ? missing : 0;
}

/* A loop's head cannot tell how wide a register is, so the way back to it logs the narrow ones that it will
 * use. */
static register_set worth_logging_for(const struct graph *graph, const struct edge *edge,
                                      const struct knowledge *state) {
    if (!edge->closes_loop)
        return 0;
    const struct block *head = &graph->blocks[edge->block];
    register_set worth = 0, candidates = without(head->known, state->known) & state->widths.fits[2];
    for (unsigned reg = 0; candidates >> reg; reg++)
        if ((candidates & only(reg)) && leads_to_address(graph, &graph->nodes[head->first_node],
                                                         end_of(graph, head), head->known, only(reg)))
            worth |= only(reg);
    return worth;
}

static void pass_instruction(const struct graph *graph, const struct block *block, struct node *node,
                             struct knowledge *state) {
    const struct instruction *instruction = &node->instruction;
    node->logged = (struct values){without(address_inputs(graph, instruction), state->known), state->widths};
    state->known |= node->logged.registers;
    node->logged.registers |= worth_logging_early(graph, block, node, state);
    state->known |= node->logged.registers;
    node->derives =
        instruction->has_derivation && !without(step_inputs(&instruction->derivation), state->known);
    state->known = without(state->known, instruction->written);
    if (node->derives)
        state->known |= derived_register(instruction);
    node->logs_stack_pointer = !(state->known & ALWAYS_KNOWN);
    state->known |= ALWAYS_KNOWN;
    for (unsigned width = 0; width < 3; width++) {
        register_set *fits = &state->widths.fits[width];
        *fits = without(*fits, instruction->written);
        if (instruction->result_width <= width)
            *fits |= instruction->zero_extended;
    }
}

/* A way in that lacks these registers logs them, as long as that is rarer than logging them further on. */
static void charge(struct block *block, register_set lacking, float frequency) {
    for (; lacking; lacking &= (lacking - 1)) {
        unsigned reg = (unsigned)__builtin_ctz(lacking);
        block->allowance[reg] -= frequency;
        if (!(block->allowance[reg] > 0))
            block->known = without(block->known, only(reg));
    }
}

/* Returns whether the target turns out to know less than was assumed. */
static bool pass_edge(struct graph *graph, struct edge *edge, const struct knowledge *state) {
    if (edge->block == OUTSIDE)
        return false;
    struct block *target = &graph->blocks[edge->block];
    register_set assumed = target->known;
    register_set lacking = without(target->known, state->known | worth_logging_for(graph, edge, state));
    /* A loop that loses a register on each iteration does better to log it at its use, which the last
     * iteration may skip. */
    charge(target, without(lacking, edge->lacking), edge->frequency * (edge->closes_loop ? 1.5F : 1));
    edge->lacking |= lacking;
    for (unsigned width = 0; width < 3; width++)
        target->widths.fits[width] &= state->widths.fits[width];
    edge->logged = (struct values){without(target->known, state->known), state->widths};
    return target->known != assumed;
}

static bool pass_block(struct graph *graph, const struct block *block) {
    struct knowledge state = {block->known, block->widths};
    struct edge *edge = &graph->edges[block->first_edge];
    bool changed = false;
    for (uint32_t i = 0; i < block->node_count; i++) {
        struct node *node = &graph->nodes[block->first_node + i];
        pass_instruction(graph, block, node, &state);
        if (node->instruction.branch != BRANCH_CONDITIONAL)
            continue;
        /* If these are logged before the branch, it needs no stub of its own to log them. */
        if (!node->instruction.written) {
            node->logged.registers = worth_logging_for(graph, edge, &state);
            state.known |= node->logged.registers;
        }
        changed |= pass_edge(graph, edge++, &state);
    }
    return pass_edge(graph, edge, &state) || changed;
}

static void find_known(struct graph *graph) {
    for (size_t i = 0; i < arrlenu(graph->blocks); i++) {
        struct block *block = &graph->blocks[i];
        block->known = block->needed;
        if (block->is_called)
            charge(block, without(block->known, ALWAYS_KNOWN), block->call_frequency);
        /* Whoever enters from outside may bring any values. */
        register_set narrow = has_entry(block) ? 0 : UINT32_MAX;
        block->widths = (struct widths){{narrow, narrow, narrow}};
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < arrlenu(graph->order); i++)
            changed |= pass_block(graph, &graph->blocks[graph->order[i]]);
    }
}

/* Stores to the log cost half as much side by side as between the program's own. So each value is logged with
 * those before it, if its register is ready by then and no exit lies between. */
static void gather_values(struct graph *graph, const struct block *block) {
    struct node *first = &graph->nodes[block->first_node];
    register_set written = 0;
    for (struct node *node = first; node < end_of(graph, block); node++) {
        register_set ready =
            node == first ? 0 : without(node->logged.registers, written | only(CURSOR_REGISTER));
        first->logged.registers |= ready;
        node->logged.registers = without(node->logged.registers, ready);
        if (node->logged.registers) {
            first = node;
            written = 0;
        }
        written |= node->instruction.written;
        if (node->instruction.branch == BRANCH_CONDITIONAL)
            written = UINT32_MAX;
    }
}

void plan_log(struct graph *graph) {
    bool is_reference = graph->source->mode & MODE_REFERENCE;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        struct node *node = &graph->nodes[i];
        if (is_reference)
            node->logged.registers = address_inputs(graph, &node->instruction);
        else
            node->derives = node->instruction.has_derivation;
    }
    if (is_reference)
        return;
    guess_frequencies(graph);
    find_needed(graph); /* at best, if everything could be derived */
    find_known(graph);
    find_needed(graph); /* in fact */
    for (size_t i = 0; i < arrlenu(graph->blocks); i++) {
        graph->blocks[i].known &= needed_into(graph, &graph->blocks[i], true);
        gather_values(graph, &graph->blocks[i]);
    }
}
