#include "names/ranges.h"

#include "base/memory.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap compare as equal, which is an order as long as those in the tree are disjoint. */
static int compare(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

const struct range *ranges_overlap(struct ranges *ranges, uint64_t start, uint64_t end) {
    struct range key = {.start = start, .end = end};
    struct range **node = start < end ? tfind(&key, &ranges->tree, compare) : NULL;
    return node ? ranges->recent = *node : NULL;
}

static void insert(struct ranges *ranges, struct range range) {
    struct range *copy = allocate(1, sizeof *copy);
    *copy = range;
    tsearch(copy, &ranges->tree, compare);
}

/* Puts back what lies outside [start, end), and returns the rest. */
static struct range keep_ends(struct ranges *ranges, struct range range, uint64_t start, uint64_t end) {
    if (range.start < start) {
        struct range head = range;
        head.end = range.start = start;
        insert(ranges, head);
    }
    if (range.end > end) {
        struct range tail = range;
        tail.start = range.end = end;
        insert(ranges, tail);
    }
    return range;
}

bool ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end, range_visitor *removed,
                   void *context) {
    bool any = false;
    for (const struct range *found; (found = ranges_overlap(ranges, start, end)); any = true) {
        struct range whole = *found;
        tdelete(found, &ranges->tree, compare);
        free((void *)found);
        ranges->recent = NULL;
        struct range part = keep_ends(ranges, whole, start, end);
        if (removed)
            removed(&part, context);
    }
    return any;
}

void ranges_add(struct ranges *ranges, struct range range) {
    ranges_remove(ranges, range.start, range.end, NULL, NULL);
    if (range.start < range.end)
        insert(ranges, range);
}

struct walk {
    range_visitor *visit;
    void *context;
};

static void visit_node(const void *node, VISIT order, void *context) {
    const struct walk *walk = context;
    if (order == postorder || order == leaf)
        walk->visit(*(const struct range *const *)node, walk->context);
}

void ranges_visit(const struct ranges *ranges, range_visitor *visit, void *context) {
    twalk_r(ranges->tree, visit_node, &(struct walk){visit, context});
}

static void add_copy(const struct range *range, void *copy) {
    insert(copy, *range);
}

struct ranges ranges_copy(const struct ranges *ranges) {
    struct ranges copy = {0};
    ranges_visit(ranges, add_copy, &copy);
    return copy;
}

void ranges_free(struct ranges *ranges) {
    tdestroy(ranges->tree, free);
    *ranges = (struct ranges){0};
}
