/*
 * Finds a unit's instructions and cuts them into blocks.
 *
 * Only the requested pc matters for correctness. Every other entry is a guess that saves a later request, and
 * a wrong guess is merely code that never runs.
 */
#include "engine/translate/backend.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { FUNCTION_INSTRUCTION_LIMIT = 24000, SHORT_INSTRUCTION_LIMIT = 96, NOT_DECODED = -1 };

struct visit {
    uint64_t pc;
    bool is_entry;
};

struct discovery {
    struct graph *graph;
    const struct source *source;
    size_t limit;
    bool has_abort_handler;
    struct visit *queue;
    size_t visited;
    struct address_range window; /* the part of the source's range that `node_at` covers */
    int32_t *node_at;            /* node number + 1 for each byte */
};

static bool is_inside(const struct discovery *discovery, uint64_t pc) {
    return pc >= discovery->window.start && pc < discovery->window.end;
}

static int32_t find_node(const struct discovery *discovery, uint64_t pc) {
    return is_inside(discovery, pc) ? discovery->node_at[pc - discovery->window.start] - 1 : NOT_DECODED;
}

static bool is_translated(const struct source *source, uint64_t pc) {
    return source->is_translated && source->is_translated(source->context, pc);
}

/* A stepwise unit has one entry, and leads back to the ordinary ones as soon as it can. */
static void enqueue(struct discovery *discovery, uint64_t pc, bool is_entry) {
    const struct source *source = discovery->source;
    if (is_inside(discovery, pc) && !is_translated(source, pc) && !(is_entry && source->stepwise))
        arrput(discovery->queue, ((struct visit){pc, is_entry}));
}

static void decode_at(struct discovery *discovery, uint64_t pc, struct instruction *instruction) {
    const struct source *source = discovery->source;
    size_t offset = pc - source->range.start;
    decode_with_accesses(source->bytes + offset, source->available - offset, pc, instruction,
                         &discovery->graph->steps);
    if (!never_runs(instruction))
        derive_result(instruction);
}

/* Control comes back to the next instruction from outside the unit. */
static bool resumes_by_entry(const struct instruction *instruction) {
    return is_call(instruction) || instruction->branch == BRANCH_SYSCALL ||
           (instruction->special >= SPECIAL_EMULATED && instruction->special <= SPECIAL_SEQUENCE);
}

/* Adds instructions until control cannot simply go on, or meets some that are known. */
static void decode_run(struct discovery *discovery, uint64_t start) {
    struct graph *graph = discovery->graph;
    uint64_t pc = start;
    bool is_leader = true;
    while (is_inside(discovery, pc) && arrlenu(graph->nodes) < discovery->limit) {
        int32_t known = find_node(discovery, pc);
        if (known != NOT_DECODED) {
            graph->nodes[known].is_leader = true;
            return;
        }
        if (discovery->source->stepwise && pc != start && is_translated(discovery->source, pc))
            return;
        struct node node = {.is_leader = is_leader};
        const struct instruction *instruction = &node.instruction;
        decode_at(discovery, pc, &node.instruction);
        if (never_runs(instruction))
            return;
        const struct instruction *previous = pc != start ? &arrlast(graph->nodes).instruction : NULL;
        if (may_enter_sequence(discovery->source, previous, instruction, graph->steps,
                               discovery->has_abort_handler))
            node.instruction.special = SPECIAL_SEQUENCE;
        arrput(graph->nodes, node);
        discovery->node_at[pc - discovery->window.start] = (int32_t)arrlen(graph->nodes);
        pc += instruction->length;
        if (instruction->branch == BRANCH_JUMP || instruction->branch == BRANCH_CONDITIONAL)
            enqueue(discovery, instruction->target, false);
        if (resumes_by_entry(instruction))
            enqueue(discovery, pc, true);
        if (instruction->stops || resumes_by_entry(instruction))
            return;
        /* The store may have changed the code that follows, which a new block checks again. */
        is_leader = discovery->source->mode & MODE_ON_STACK
                        ? instruction->access_flags & ACCESS_WRITE
                        : (discovery->source->mode & MODE_CHECKED) && instruction->stores_off_stack;
    }
}

static void drain_queue(struct discovery *discovery) {
    while (discovery->visited < arrlenu(discovery->queue)) {
        struct visit visit = discovery->queue[discovery->visited++];
        decode_run(discovery, visit.pc);
        int32_t node = find_node(discovery, visit.pc);
        if (node != NOT_DECODED) {
            discovery->graph->nodes[node].is_leader = true;
            discovery->graph->nodes[node].is_entry |= visit.is_entry;
        }
    }
}

static void follow_jump_tables(struct discovery *discovery) {
    const struct graph *graph = discovery->graph;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        uint64_t *targets =
            jump_table_targets(discovery->source->module, &graph->nodes[i].instruction, discovery->window);
        for (size_t j = 0; j < arrlenu(targets); j++)
            enqueue(discovery, targets[j], true);
        arrfree(targets);
        drain_queue(discovery);
    }
}

/* Whatever else lies in the function, padding aside, can only be reached indirectly. */
static void sweep(struct discovery *discovery) {
    for (uint64_t pc = discovery->window.start; pc < discovery->window.end;) {
        int32_t node = find_node(discovery, pc);
        if (node != NOT_DECODED) {
            pc += discovery->graph->nodes[node].instruction.length;
            continue;
        }
        struct instruction instruction;
        decode_at(discovery, pc, &instruction);
        if (never_runs(&instruction) || arrlenu(discovery->graph->nodes) >= discovery->limit)
            return;
        if (!instruction.is_padding)
            enqueue(discovery, pc, true);
        drain_queue(discovery);
        pc += instruction.length;
    }
}

static void explore(struct discovery *discovery) {
    const struct source *source = discovery->source;
    arrput(discovery->queue, ((struct visit){source->pc, true}));
    drain_queue(discovery);
    if (source->whole_function) {
        size_t count;
        const uint64_t *seeds = elf_module_seeds(source->module, discovery->window, &count);
        for (size_t i = 0; i < count; i++)
            enqueue(discovery, seeds[i], true);
        drain_queue(discovery);
        follow_jump_tables(discovery);
        sweep(discovery);
    }
}

static int by_address(const void *left, const void *right) {
    const struct block *a = left, *b = right;
    return (a->pc > b->pc) - (a->pc < b->pc);
}

static void cut_blocks(struct graph *graph) {
    for (uint32_t i = 0; i < arrlenu(graph->nodes); i++) {
        struct node *node = &graph->nodes[i];
        if (node->is_leader || arrlast(graph->blocks).node_count == BLOCK_INSTRUCTION_LIMIT)
            arrput(
                graph->blocks,
                ((struct block){.pc = node->instruction.pc, .first_node = i, .is_called = node->is_entry}));
        arrlast(graph->blocks).node_count++;
        node->block = OUTSIDE;
    }
    qsort(graph->blocks, arrlenu(graph->blocks), sizeof *graph->blocks, by_address);
    for (int32_t i = 0; i < arrlen(graph->blocks); i++)
        graph->nodes[graph->blocks[i].first_node].block = i;
}

static void add_edge(struct discovery *discovery, uint64_t pc, bool may_stay) {
    struct graph *graph = discovery->graph;
    may_stay &= !(discovery->source->stepwise && is_translated(discovery->source, pc));
    int32_t node = may_stay ? find_node(discovery, pc) : NOT_DECODED;
    arrput(graph->edges,
           ((struct edge){.pc = pc, .block = node == NOT_DECODED ? OUTSIDE : graph->nodes[node].block}));
}

static void connect_block(struct discovery *discovery, struct block *block) {
    struct graph *graph = discovery->graph;
    const struct node *nodes = &graph->nodes[block->first_node];
    block->first_edge = (uint32_t)arrlenu(graph->edges);
    for (uint32_t i = 0; i < block->node_count; i++)
        if (nodes[i].instruction.branch == BRANCH_CONDITIONAL)
            add_edge(discovery, nodes[i].instruction.target, true);
    const struct instruction *last = &nodes[block->node_count - 1].instruction;
    if (last->branch == BRANCH_JUMP || last->branch == BRANCH_CALL)
        add_edge(discovery, last->target, last->branch == BRANCH_JUMP);
    else
        add_edge(discovery, last->pc + last->length, !last->stops && !resumes_by_entry(last));
    block->edge_count = (uint32_t)arrlenu(graph->edges) - block->first_edge;
}

static enum translation_status refusal(struct discovery *discovery) {
    struct instruction instruction;
    decode_at(discovery, discovery->source->pc, &instruction);
    if (instruction.special == SPECIAL_TRUNCATED)
        return INSTRUCTION_TRUNCATED;
    return instruction.special == SPECIAL_UNKNOWN ? INSTRUCTION_UNKNOWN : INSTRUCTION_UNSUPPORTED;
}

/* Code without function boundaries can stretch for megabytes, of which a unit needs little. */
static struct address_range choose_window(const struct source *source) {
    uint64_t reach = source->whole_function ? 256 << 10 : 16 << 10;
    struct address_range window = source->range;
    if (source->pc - window.start > reach)
        window.start = source->pc - reach;
    if (window.end - source->pc > reach)
        window.end = source->pc + reach;
    return window;
}

enum translation_status discover_blocks(struct graph *graph) {
    struct discovery discovery = {
        .graph = graph,
        .source = graph->source,
        .limit = graph->source->module && !graph->source->stepwise ? FUNCTION_INSTRUCTION_LIMIT
                                                                   : SHORT_INSTRUCTION_LIMIT,
        .window = choose_window(graph->source),
    };
    discovery.node_at = allocate(discovery.window.end - discovery.window.start, sizeof *discovery.node_at);
    discovery.has_abort_handler =
        has_abort_handler(graph->source->bytes + (discovery.window.start - graph->source->range.start),
                          discovery.window.end - discovery.window.start);
    explore(&discovery);
    enum translation_status status = TRANSLATED;
    if (find_node(&discovery, graph->source->pc) == NOT_DECODED) {
        status = refusal(&discovery);
    } else {
        cut_blocks(graph);
        for (size_t i = 0; i < arrlenu(graph->blocks); i++)
            connect_block(&discovery, &graph->blocks[i]);
    }
    arrfree(discovery.queue);
    free(discovery.node_at);
    return status;
}
