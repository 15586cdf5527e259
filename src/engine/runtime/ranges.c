#include "engine/runtime/ranges.h"

static size_t first_ending_after(const struct range_map *map, uint64_t address) {
    const struct range_value *ranges = map->pages.start;
    return PARTITION_POINT(i, map->count, ranges[i].end <= address);
}

const struct range_value *first_overlap(const struct range_map *map, uint64_t start, uint64_t end) {
    const struct range_value *ranges = map->pages.start;
    size_t index = first_ending_after(map, start);
    return start < end && index < map->count && ranges[index].start < end ? &ranges[index] : NULL;
}

static void add_part(struct range_value *parts, size_t *count, struct range_value part) {
    if (!part.value || part.start >= part.end)
        return;
    if (*count && parts[*count - 1].end == part.start && parts[*count - 1].value == part.value)
        parts[*count - 1].end = part.end;
    else
        parts[(*count)++] = part;
}

void assign_range(struct range_map *map, uint64_t start, uint64_t end, uint64_t value) {
    if (start >= end || (!value && !first_overlap(map, start, end)))
        return;
    if (!grow_pages(&map->pages, (map->count + 2) * sizeof(struct range_value)))
        give_up(EXIT_OWN_FAILURE, "out of memory in the traced process; raise `ulimit -v`");
    struct range_value *ranges = map->pages.start, parts[3];
    /* Neighbours that merely touch are taken too, so that equal ones merge. */
    size_t first = first_ending_after(map, start ? start - 1 : 0), last = first, count = 0;
    while (last < map->count && ranges[last].start <= end)
        last++;
    if (first < last)
        add_part(parts, &count, (struct range_value){ranges[first].start, start, ranges[first].value});
    add_part(parts, &count, (struct range_value){start, end, value});
    if (first < last)
        add_part(parts, &count, (struct range_value){end, ranges[last - 1].end, ranges[last - 1].value});
    memmove(&ranges[first + count], &ranges[last], (map->count - last) * sizeof *ranges);
    memcpy(&ranges[first], parts, count * sizeof *ranges);
    map->count = map->count + count - (last - first);
}
