/* Maps disjoint address ranges to values. 0 stands for none. */
#pragma once

#include "engine/runtime/system.h"

struct range_value {
    uint64_t start, end, value;
};

struct range_map {
    struct pages pages;
    size_t count;
};

void assign_range(struct range_map *map, uint64_t start, uint64_t end, uint64_t value);

/* The first range that overlaps, whole, or NULL. Valid until the map changes. */
const struct range_value *first_overlap(const struct range_map *map, uint64_t start, uint64_t end);
