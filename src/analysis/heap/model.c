#include "analysis/heap/model.h"

#include "analysis/heap/accesses.h"
#include "base/arrays.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static uint32_t origin_index(struct heap_model *model, stack_handle stack, enum block_kind kind) {
    extend_to(model->origin_by_stack, stack);
    if (!model->origin_by_stack[stack]) {
        arrput(model->origins, ((struct origin){stack, .kind = kind}));
        model->origin_by_stack[stack] = (uint32_t)arrlen(model->origins);
    }
    return model->origin_by_stack[stack] - 1;
}

static struct heap_totals *totals_for(struct heap_model *model, const struct origin *origin) {
    return origin->kind == BLOCK_MAPPING ? &model->mappings : &model->blocks;
}

/* An origin that has not changed since the latest peak still holds what it held then. Noting that just
 * before its next change spares a walk over all origins at each new peak. */
static void note_peak_share(struct origin *origin, const struct heap_totals *totals) {
    if (origin->peak_number == totals->peak_number)
        return;
    origin->peak_number = totals->peak_number;
    origin->counts[COUNT_PEAK_BYTES] = origin->live.bytes;
    origin->counts[COUNT_PEAK_BLOCKS] = origin->live.blocks;
}

/* A fall is given as the negated amounts. */
static void change_live(struct heap_model *model, struct origin *origin, uint64_t bytes, uint64_t blocks) {
    struct heap_totals *totals = totals_for(model, origin);
    note_peak_share(origin, totals);
    origin->live = (struct gauge){origin->live.bytes + bytes, origin->live.blocks + blocks};
    totals->live = (struct gauge){totals->live.bytes + bytes, totals->live.blocks + blocks};
    if (origin->live.bytes > origin->most.bytes)
        origin->most = origin->live;
    if (totals->live.bytes > totals->peak.bytes) {
        totals->peak = totals->live;
        totals->peak_time = model->clock;
        totals->peak_number++;
    }
}

static void add_succession(struct heap_model *model, uint32_t taker, const struct block *block,
                           bool is_free) {
    if (!block || block->is_backing || block->is_inherited)
        return;
    uint32_t owner = origin_index(model, block->stack, block->kind);
    uint64_t key = (uint64_t)taker << 33 | (uint64_t)owner << 1 | is_free;
    uint64_t number = int_map_get(&model->succession_by_pair, key);
    if (!number) {
        arrput(model->successions, ((struct succession){taker, owner, is_free, 0}));
        int_map_put(&model->succession_by_pair, key, number = arrlenu(model->successions));
    }
    model->successions[number - 1].count++;
}

static void on_born(struct block_observer *observer, struct block *block, const struct block *replaced) {
    struct heap_model *model = (struct heap_model *)observer;
    uint32_t index = origin_index(model, block->stack, block->kind);
    struct origin *origin = &model->origins[index];
    block->note = model->clock += block->kind != BLOCK_MAPPING;
    origin->counts[COUNT_ALLOCATIONS]++;
    origin->counts[COUNT_BYTES] += block->size;
    change_live(model, origin, block->size, 1);
    if (model->accesses && block->kind != BLOCK_MAPPING)
        accesses_begin(model, index, block);
    if (replaced) {
        origin->counts[COUNT_REALLOCATIONS]++;
        origin->counts[COUNT_REALLOCATED_BYTES] += block->size;
        add_succession(model, index, replaced, false);
    }
}

static void on_ended(struct block_observer *observer, const struct block *block, enum block_end end) {
    struct heap_model *model = (struct heap_model *)observer;
    struct origin *origin = &model->origins[model->origin_by_stack[block->stack] - 1];
    bool is_followed = model->accesses && block->kind != BLOCK_MAPPING;
    uint64_t lifetime = model->clock - (is_followed ? accesses_end(model, block, end) : block->note);
    uint64_t blocks = !block->is_part;
    change_live(model, origin, -block->size, -blocks);
    origin->lifetimes += lifetime;
    if (end == END_LEAKED) {
        origin->counts[COUNT_LEAKED_BLOCKS] += blocks;
        origin->counts[COUNT_LEAKED_BYTES] += block->size;
    } else if (end == END_FREED) {
        origin->counts[COUNT_FREES] += blocks;
        origin->counts[COUNT_SHORT_LIVED] += lifetime <= SHORT_LIFE && block->kind != BLOCK_MAPPING;
    }
}

void heap_model_free_made(struct heap_model *model, stack_handle stack, uint64_t size,
                          const struct block *block) {
    uint32_t index = origin_index(model, stack, BLOCK_HEAP);
    model->origins[index].counts[COUNT_FREES_MADE]++;
    model->origins[index].counts[COUNT_BYTES_RELEASED] += size;
    add_succession(model, index, block, true);
}

void heap_model_finish(struct heap_model *model) {
    for (size_t i = 0; i < arrlenu(model->origins); i++) {
        struct origin *origin = &model->origins[i];
        struct heap_totals *totals = totals_for(model, origin);
        note_peak_share(origin, totals);
        for (size_t count = 0; count < HEAP_COUNTS; count++)
            totals->counts[count] += origin->counts[count];
        for (size_t offset = 1; origin->offsets && offset < origin->block_size; offset++)
            origin->offsets[offset] += origin->offsets[offset - 1];
    }
}

struct heap_model *heap_model_create(const struct names_options *options) {
    struct heap_model *model = allocate(1, sizeof *model);
    model->observer = (struct block_observer){on_born, on_ended};
    model->names = names_create(options);
    names_observe(model->names, &model->observer);
    return model;
}

void heap_model_destroy(struct heap_model *model) {
    if (!model)
        return;
    for (size_t i = 0; i < arrlenu(model->origins); i++)
        free(model->origins[i].offsets);
    arrfree(model->origins);
    arrfree(model->origin_by_stack);
    arrfree(model->successions);
    int_map_free(&model->succession_by_pair);
    accesses_destroy(model->accesses);
    names_destroy(model->names);
    free(model->command);
    free(model->program);
    free(model);
}
