/* Orders a unit's blocks, finds its loops, places its polls and works out where the flags are live. */
#include "engine/translate/graph.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>

/* With the most that one instruction and one edge can log, this keeps within UNPOLLED_LOG_LIMIT. */
enum { UNPOLLED_INSTRUCTION_LIMIT = 150 };

enum mark { UNSEEN, ON_PATH, FINISHED };

struct frame {
    uint32_t block, next_edge;
};

/* Appends blocks to the order as they finish. */
static void search_from(struct graph *graph, uint32_t root, uint8_t *marks) {
    struct frame *path = NULL;
    marks[root] = ON_PATH;
    arrput(path, ((struct frame){root, 0}));
    while (arrlenu(path)) {
        struct frame *frame = &arrlast(path);
        const struct block *block = &graph->blocks[frame->block];
        if (frame->next_edge == block->edge_count) {
            marks[frame->block] = FINISHED;
            arrput(graph->order, frame->block);
            arrsetlen(path, arrlenu(path) - 1);
            continue;
        }
        struct edge *edge = &graph->edges[block->first_edge + frame->next_edge++];
        if (edge->block == OUTSIDE)
            continue;
        if (marks[edge->block] == ON_PATH) {
            edge->closes_loop = graph->blocks[edge->block].is_loop_head = true;
        } else if (marks[edge->block] == UNSEEN) {
            marks[edge->block] = ON_PATH;
            arrput(path, ((struct frame){(uint32_t)edge->block, 0}));
        }
    }
    arrfree(path);
}

static void order_blocks(struct graph *graph) {
    size_t count = arrlenu(graph->blocks);
    uint8_t *marks = allocate(count, 1);
    for (uint32_t i = 0; i < count; i++)
        if (graph->blocks[i].is_called && marks[i] == UNSEEN)
            search_from(graph, i, marks);
    for (uint32_t i = 0; i < count; i++)
        if (marks[i] == UNSEEN)
            search_from(graph, i, marks);
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t swapped = graph->order[i];
        graph->order[i] = graph->order[count - 1 - i];
        graph->order[count - 1 - i] = swapped;
    }
    free(marks);
}

static void place_polls(struct graph *graph) {
    uint32_t *unpolled = allocate(arrlenu(graph->blocks), sizeof *unpolled);
    for (size_t i = 0; i < arrlenu(graph->order); i++) {
        struct block *block = &graph->blocks[graph->order[i]];
        uint32_t before = unpolled[graph->order[i]];
        block->polls = block->is_loop_head || before > UNPOLLED_INSTRUCTION_LIMIT;
        uint32_t after = (block->polls ? 0 : before) + block->node_count;
        for (uint32_t j = 0; j < block->edge_count; j++) {
            int32_t target = graph->edges[block->first_edge + j].block;
            if (target != OUTSIDE && unpolled[target] < after)
                unpolled[target] = after;
        }
    }
    free(unpolled);
}

static unsigned flags_live_across(const struct graph *graph, const struct edge *edge) {
    return edge->block == OUTSIDE ? ALL_FLAGS : graph->blocks[edge->block].live_flags;
}

static uint8_t flags_live_into(const struct graph *graph, const struct block *block) {
    const struct edge *edge = &graph->edges[block->first_edge + block->edge_count - 1];
    unsigned live = flags_live_across(graph, edge);
    for (uint32_t i = block->node_count; i-- > 0;) {
        const struct instruction *instruction = &graph->nodes[block->first_node + i].instruction;
        if (instruction->branch == BRANCH_CONDITIONAL)
            live |= flags_live_across(graph, --edge);
        live = (live & ~(unsigned)instruction->flags_killed) | instruction->flags_read;
        graph->nodes[block->first_node + i].live_flags = (uint8_t)live;
    }
    return (uint8_t)live;
}

static bool overwrites_flags_first(const struct graph *graph, const struct block *block) {
    unsigned intact = ALL_FLAGS;
    for (uint32_t i = 0; i < block->node_count && intact; i++) {
        const struct instruction *instruction = &graph->nodes[block->first_node + i].instruction;
        if (instruction->can_fault || instruction->branch != BRANCH_NONE ||
            (instruction->flags_read & intact))
            return false;
        intact &= ~(unsigned)instruction->flags_killed;
    }
    return !intact;
}

static void find_live_flags(struct graph *graph) {
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = arrlenu(graph->order); i-- > 0;) {
            struct block *block = &graph->blocks[graph->order[i]];
            uint8_t live = flags_live_into(graph, block);
            changed |= live != block->live_flags;
            block->live_flags = live;
        }
    }
}

void analyse_flow(struct graph *graph) {
    order_blocks(graph);
    place_polls(graph);
    find_live_flags(graph);
    for (size_t i = 0; i < arrlenu(graph->blocks); i++)
        graph->blocks[i].shows_flags = !overwrites_flags_first(graph, &graph->blocks[i]);
}
