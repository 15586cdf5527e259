/* Lays a unit out: header, gate, blocks, the code kept out of their way, then tables. */
#include "arch/x86_64/translate/generator.h"

#include "abi/image.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static void number_entries(struct generator *generator) {
    const struct graph *graph = generator->graph;
    for (size_t i = 0; i < arrlenu(graph->blocks); i++) {
        arrput(generator->placed, ((struct placed_block){.entry = (uint32_t)arrlenu(generator->entries)}));
        if (has_entry(&graph->blocks[i]))
            arrput(generator->entries,
                   ((struct unit_entry){.pc = (int32_t)(graph->blocks[i].pc - generator->origin)}));
    }
    put_uleb(&generator->descriptor, arrlenu(graph->blocks));
    put_uleb(&generator->descriptor, arrlenu(generator->entries));
    for (int32_t i = 0; i < arrlen(graph->blocks); i++)
        if (has_entry(&graph->blocks[i]))
            describe_edge(generator, i, entry_values(generator, &graph->blocks[i]));
}

static void emit_gate(struct generator *generator) {
    struct buffer *code = &generator->code;
    put_bytes(code, &(struct unit_header){0}, sizeof(struct unit_header));
    generator->gate = code->size;
    emit_store(code, 4, in_context(CONTEXT_GATE_REASON), RCX);
    emit_lea(code, 8, RCX, at(RIP, 0));
    set_target(code, code->size, 0);
    emit_jump_through(code, in_context(CONTEXT_GATE));
    generator->miss = code->size;
    emit_jump_through(code, in_context(CONTEXT_MISS));
}

/* Returns whether control falls into the next block. */
static bool emit_block(struct generator *generator, const struct block *block) {
    const struct node *nodes = &generator->graph->nodes[block->first_node];
    const struct edge *edge = &generator->graph->edges[block->first_edge];
    generator->state = (struct block_state){.size = is_logging(generator) ? 1 : 0};
    emit_block_checks(generator, block);
    for (uint32_t i = 0; i < block->node_count; i++) {
        const struct instruction *instruction = &nodes[i].instruction;
        generator->state.completed = i;
        if (generator->mode & MODE_SHADOW)
            check_shadow(generator, &nodes[i]);
        if (instruction->branch == BRANCH_CONDITIONAL) {
            emit_conditional(generator, &nodes[i], edge++);
        } else if (!ends_block_itself(instruction)) {
            struct unit_site site = start_site(generator, instruction);
            log_before(generator, &nodes[i], &site);
            copy_instruction(generator, instruction, site);
            log_after(generator, &nodes[i]);
            if (generator->mode & MODE_DEFINEDNESS)
                follow_stack_switch(generator, instruction);
        }
    }
    return emit_block_end(generator, &nodes[block->node_count - 1], edge);
}

/* What comes just before a block that is not fallen into reaches it without a jump. */
static void emit_way_in(struct generator *generator, const struct block *block) {
    uint32_t likeliest = placement(generator, block)->likeliest;
    if (likeliest && !block->is_called) {
        struct detour *detour = &generator->detours[likeliest - 1];
        set_target(&generator->code, detour->branch_end, generator->code.size);
        emit_edge_detour(generator, detour, true);
        detour->is_emitted = true;
    } else if (has_entry(block)) {
        emit_entry(generator, block);
    }
}

static void emit_blocks(struct generator *generator) {
    const struct block *blocks = generator->graph->blocks;
    uint64_t previous_pc = 0;
    bool falls_in = false;
    for (const struct block *block = blocks; block < blocks + arrlen(blocks); block++) {
        generator->block = block;
        if (!falls_in)
            emit_way_in(generator, block);
        put_sleb(&generator->descriptor, (int64_t)(block->pc - previous_pc));
        previous_pc = block->pc;
        falls_in = emit_block(generator, block);
    }
    for (const struct block *block = blocks; block < blocks + arrlen(blocks); block++) {
        const struct placed_block *placed = placement(generator, block);
        if (has_entry(block) && !placed->verified_jump) {
            emit_entry(generator, block);
            set_target(&generator->code, emit_jump(&generator->code),
                       generator->entries[placed->entry].block);
        }
    }
}

static void emit_detours(struct generator *generator) {
    uint32_t start = 0;
    for (size_t i = 0; i < arrlenu(generator->detours); i++) {
        const struct detour *detour = &generator->detours[i];
        bool repeats = i && detour->kind == DETOUR_STALE && detour[-1].kind == DETOUR_STALE &&
                       detour[-1].block == detour->block;
        if (detour->is_emitted)
            continue;
        generator->block = detour->block;
        if (!repeats) {
            start = generator->code.size;
            if (detour->kind == DETOUR_EDGE)
                emit_edge_detour(generator, detour, false);
            else
                emit_check_detour(generator, detour);
        }
        set_target(&generator->code, detour->branch_end, start);
    }
    for (size_t i = 0; i < arrlenu(generator->fixups); i++)
        set_target(&generator->code, generator->fixups[i].branch_end,
                   generator->placed[generator->fixups[i].block].start);
}

static uint32_t append_table(struct buffer *code, const void *table, size_t size) {
    emit_padding(code, 8);
    uint32_t offset = code->size;
    put_bytes(code, table, size);
    return offset;
}

static void append_tables(struct generator *generator, struct unit_header *header) {
    struct buffer *code = &generator->code;
    header->resolvers = code->size;
    header->target_count = (uint32_t)arrlenu(generator->targets);
    for (uint32_t i = 0; i < header->target_count && !(generator->mode & MODE_ANONYMOUS); i++)
        emit_gate_call(generator, GATE_LINK, i);
    emit_padding(code, 8);
    header->entry_count = (uint32_t)arrlenu(generator->entries);
    for (uint32_t i = 0; i < header->entry_count; i++)
        generator->entries[i].offset = code->size + i * ENTRY_SIZE;
    header->entries = append_table(code, generator->entries, (size_t)header->entry_count * ENTRY_SIZE);
    header->targets =
        append_table(code, generator->targets, header->target_count * sizeof *generator->targets);
    header->site_count = (uint32_t)arrlenu(generator->sites);
    header->sites = append_table(code, generator->sites, header->site_count * sizeof *generator->sites);
    header->descriptor_size = is_logging(generator) ? generator->descriptor.size : 0;
    header->descriptor = append_table(code, generator->descriptor.bytes, header->descriptor_size);
}

/* An anonymous unit carries its own data, and the source that it stands for. */
static void append_anonymous_parts(struct generator *generator, struct unit_header *header) {
    const struct graph *graph = generator->graph;
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        const struct instruction *instruction = &graph->nodes[i].instruction;
        uint32_t end = (uint32_t)(instruction->pc + instruction->length - generator->origin);
        header->source_size = end > header->source_size ? end : header->source_size;
    }
    const uint8_t *source = graph->nodes[graph->blocks->first_node].instruction.bytes;
    header->source = append_table(&generator->code, source, header->source_size);
    header->data = (int32_t)append_table(&generator->code, &(struct unit_data){0}, sizeof(struct unit_data));
    header->origin = (int64_t)generator->origin;
}

static void finish(struct generator *generator) {
    struct buffer *code = &generator->code;
    struct unit_header header = {.mode = generator->mode & INT32_MAX,
                                 .spares_red_zone = generator->frame.spares_red_zone};
    append_tables(generator, &header);
    if (generator->mode & MODE_ANONYMOUS) {
        append_anonymous_parts(generator, &header);
    } else {
        size_t data_size = sizeof(struct unit_data) + header.target_count * sizeof(uint64_t);
        while (code->size < data_size * IMAGE_DATA_RATIO)
            put_u8(code, 0xcc);
    }
    emit_padding(code, UNIT_ALIGNMENT);
    header.size = code->size;
    for (size_t i = 0; i < arrlenu(generator->graph->nodes); i++)
        if (encoding_of(&generator->graph->nodes[i].instruction)->saves_state)
            header.state_components = saved_state_components();
    memcpy(code->bytes, &header, sizeof header);
    generator->translation->unit = (struct unit_header *)code->bytes;
}

void generate_unit(const struct graph *graph, struct translation *translation) {
    const struct source *source = graph->source;
    struct generator generator = {
        .graph = graph,
        .translation = translation,
        .mode = source->mode,
        .frame = source->mode & MODE_SHADOW ? survey_frame(graph) : (struct frame_facts){0},
        .origin = source->module ? elf_module_code(source->module).start : graph->blocks->pc,
    };
    number_entries(&generator);
    if (source->mode & MODE_DEFINEDNESS)
        find_defined_registers(&generator);
    emit_gate(&generator);
    emit_blocks(&generator);
    emit_detours(&generator);
    emit_shadow_detours(&generator);
    finish(&generator);
    free(generator.descriptor.bytes);
    arrfree(generator.placed);
    arrfree(generator.entries);
    arrfree(generator.sites);
    arrfree(generator.targets);
    arrfree(generator.fixups);
    arrfree(generator.detours);
    arrfree(generator.defined_on_entry);
}
