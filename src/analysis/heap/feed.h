/* Fills a model from memtick's own stream, or from LuaJIT's. */
#pragma once

#include "analysis/heap/model.h"
#include "base/error.h"

/* Takes each item of a reader whose detail is MEMTICK_DETAIL_BATCHES. The last call ends the model. */
void heap_feed(struct heap_model *model, const struct memtick_item *item);
void heap_feed_end(struct heap_model *model);

enum memprof_result { MEMPROF_WHOLE, MEMPROF_CUT, MEMPROF_REFUSED };

/* Reads a Tarantool memprof stream and ends the model. Unless it was whole, `error` says why. */
enum memprof_result memprof_read(struct heap_model *model, const uint8_t *bytes, size_t size,
                                 struct error *error);
