/* Disjoint ranges of one address space: its modules, its mappings, its threads' areas or its JIT code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t start, end;
    uint64_t origin; /* what offsets count from; it stays when the range is cut */
    uint32_t item;   /* an index into the owner's table */
};

struct ranges {
    void *tree;
    const struct range *recent;
};

typedef void range_visitor(const struct range *range, void *context);

/* One of the ranges that overlap [start, end), or NULL. */
const struct range *ranges_overlap(struct ranges *ranges, uint64_t start, uint64_t end);

static inline const struct range *ranges_find(struct ranges *ranges, uint64_t address) {
    const struct range *recent = ranges->recent;
    if (recent && address >= recent->start && address < recent->end)
        return recent;
    return ranges->tree ? ranges_overlap(ranges, address, address + 1) : 0;
}

/* Takes [start, end) out, shows each part to `removed` if given, and tells whether there was any. */
bool ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end, range_visitor *removed,
                   void *context);

/* Replaces what it overlaps. An empty range is ignored. */
void ranges_add(struct ranges *ranges, struct range range);

void ranges_visit(const struct ranges *ranges, range_visitor *visit, void *context);
struct ranges ranges_copy(const struct ranges *ranges);
void ranges_free(struct ranges *ranges);
