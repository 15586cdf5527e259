#pragma once

#include "analysis/heap/model.h"
#include "output/cache/results.h"

/* Adds to the results. The simulation kept a timeline, and the heap model is finished. */
void sim_write_page(json_t *results, const struct simulation *simulation, const struct heap_model *heap,
                    FILE *out);
