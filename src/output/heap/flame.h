/* The stacks of a flame graph of bounded size, in which no weight loses its heaviest. */
#pragma once

#include "analysis/heap/model.h"

struct flame_stack {
    stack_handle stack;
    bool is_folded; /* it stands for all lighter stacks with the same innermost frame */
    uint64_t counts[HEAP_COUNTS];
};

/* Returns an stb_ds array. `omitted` counts the stacks that are not in it whole. */
struct flame_stack *choose_flame_stacks(const struct heap_model *model, size_t *omitted);
