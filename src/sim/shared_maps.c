#include "sim/shared_maps.h"

#include "abi/heap_events.h"

#include <stb_ds.h>
#include <xxhash.h>

/* Or NULL. */
static struct ranges *ranges_of(struct shared_maps *maps, uint32_t space) {
    ptrdiff_t index = hmgeti(maps->spaces, space);
    return index < 0 ? NULL : &maps->spaces[index].value;
}

static void end_space(struct shared_maps *maps, uint32_t space) {
    struct ranges *ranges = ranges_of(maps, space);
    if (ranges)
        ranges_free(ranges);
    (void)hmdel(maps->spaces, space);
}

void shared_maps_free(struct shared_maps *maps) {
    while (hmlenu(maps->spaces))
        end_space(maps, maps->spaces[0].key);
    hmfree(maps->spaces);
    int_map_free(&maps->file_backings);
}

struct heir {
    const struct shared_maps *maps;
    uint32_t space;
};

static void tell_of_inherited(const struct range *range, void *context) {
    const struct heir *heir = context;
    heir->maps->tell(heir->maps->context, heir->space, range->start, range->end);
}

void shared_maps_take_record(struct shared_maps *maps, const struct memtick_record *record) {
    if (record->kind == MEMTICK_SPACE_START) {
        end_space(maps, record->space);
        const struct ranges *parent = ranges_of(maps, record->parent);
        struct ranges inherited = parent ? ranges_copy(parent) : (struct ranges){0};
        hmput(maps->spaces, record->space, inherited);
        ranges_visit(&inherited, tell_of_inherited, &(struct heir){maps, record->space});
    } else if (record->kind == MEMTICK_SPACE_END) {
        end_space(maps, record->space);
    }
}

static uint32_t backing_of(struct shared_maps *maps, const struct event_map *event) {
    if (!(event->flags & ALLOCATION_SHARED))
        return 0;
    if (event->flags & ALLOCATION_ANONYMOUS)
        return ++maps->backing_count;
    uint64_t file[] = {event->device, event->inode}, key = XXH3_64bits(file, sizeof file);
    if (!int_map_get(&maps->file_backings, key))
        int_map_put(&maps->file_backings, key, ++maps->backing_count);
    return (uint32_t)int_map_get(&maps->file_backings, key);
}

/* A mapping with no backing is a private one. */
static bool put_mapping(struct ranges *ranges, struct range mapping, struct range *added) {
    bool replaces = ranges_remove(ranges, mapping.start, mapping.end, NULL, NULL);
    if (!mapping.item || mapping.start >= mapping.end)
        return replaces;
    ranges_add(ranges, *added = mapping);
    return true;
}

static bool unmap(struct ranges *ranges, const struct event_range *event) {
    const struct range *whole = event->size ? NULL : ranges_find(ranges, event->address);
    return ranges_remove(ranges, event->address, whole ? whole->end : event->address + event->size, NULL,
                         NULL);
}

static bool remap(struct ranges *ranges, const struct event_remap *event, struct range *added) {
    const struct range *old = ranges_find(ranges, event->old_address);
    struct range moved = {event->address, event->address + event->size,
                          old ? old->origin + (event->address - event->old_address) : 0, old ? old->item : 0};
    bool removed =
        ranges_remove(ranges, event->old_address, event->old_address + event->old_size, NULL, NULL);
    return put_mapping(ranges, moved, added) || removed;
}

static bool map(struct shared_maps *maps, struct ranges *ranges, const struct event_map *event,
                struct range *added) {
    struct range mapping = {event->address, event->address + event->size, event->address - event->offset,
                            backing_of(maps, event)};
    return put_mapping(ranges, mapping, added);
}

void shared_maps_take_event(struct shared_maps *maps, uint32_t space, const struct memtick_event *event) {
    if (event->kind != EVENT_MAP && event->kind != EVENT_UNMAP && event->kind != EVENT_REMAP)
        return;
    struct ranges *ranges = ranges_of(maps, space);
    const void *payload = event->values; /* at least eight can be read */
    struct range added = {0};
    if (ranges && (event->kind == EVENT_MAP     ? map(maps, ranges, payload, &added)
                   : event->kind == EVENT_UNMAP ? unmap(ranges, payload)
                                                : remap(ranges, payload, &added)))
        maps->tell(maps->context, space, added.start, added.end);
}

bool shared_maps_locate(struct shared_maps *maps, uint32_t space, uint64_t address, uint32_t *backing,
                        uint64_t *offset) {
    struct ranges *ranges = ranges_of(maps, space);
    const struct range *range = ranges ? ranges_find(ranges, address) : NULL;
    if (!range)
        return false;
    *backing = range->item;
    *offset = address - range->origin;
    return true;
}
