/* Sorting for tables too large to afford qsort. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sorts in ascending order and in linear time, drops repeats, and returns how many values remain. */
size_t sort_distinct(uint64_t *values, size_t count);
