/* Counts what is read and written in each block. */
#pragma once

#include "analysis/heap/model.h"
#include "memtick/batches.h"

/* Call before the first block is born. */
void accesses_follow(struct heap_model *model);
void accesses_destroy(struct access_table *table);

/* Takes a batch of any kind, before the resolver has seen its event. */
void accesses_add(struct heap_model *model, const struct memtick_batch *batch);

/* For the model. The first takes over the block's note, and the second returns it. */
void accesses_begin(struct heap_model *model, uint32_t origin, struct block *block);
uint64_t accesses_end(struct heap_model *model, const struct block *block, enum block_end end);
