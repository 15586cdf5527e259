/* Names the stacks of a live run. A block's stack is named when the block is reported, perhaps long after its
 * library has gone, so the map remembers when each module came and went. */
#pragma once

#include "analysis/check/finding.h"
#include "format/sink.h"

struct code_map_options {
    uint32_t callers;
    bool shows_below_main, keeps_mangled;
    bool finds_aliases; /* which only suppressions need */
};

struct code_map *code_map_create(const struct code_map_options *options);
void code_map_destroy(struct code_map *map);

void code_map_record(struct code_map *map, const struct record *record);

/* An stb_ds array, innermost first, with a frame for each inlined call. */
struct frame *code_map_stack(struct code_map *map, uint32_t space, const struct check_stack *stack);

/* Likewise, one frame: the start of the function that the stack's first pc is in. */
struct frame *code_map_function(struct code_map *map, uint32_t space, const struct check_stack *stack);

/* The variable or member that the undefined bytes were read from, or NULL. The caller frees it. */
char *code_map_origin_variable(struct code_map *map, uint32_t space, const struct check_origin *origin);

/* The global variable at an address and the offset into it, or NULL. */
const char *code_map_variable(struct code_map *map, uint32_t space, uint64_t address, uint64_t *offset);

/* What could not be named, and why. NULL past the last. */
const char *code_map_warning(const struct code_map *map, size_t index);
