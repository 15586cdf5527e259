/* A finished model in other tools' formats. The caller checks the stream for errors. */
#pragma once

#include "analysis/heap/model.h"

#include <stdio.h>

/* One line for each call stack of blocks, callers first, as flame graph tools read. */
void heap_write_folded(struct heap_model *model, enum heap_count weight, FILE *out);

/* A gzipped profile.proto. Fails only if there is no memory to compress it. */
bool heap_write_pprof(struct heap_model *model, FILE *out);
