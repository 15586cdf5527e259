#include "analysis/cache/shared_maps.h"

#include "base/arrays.h"
#include "format/heap_events.h"

#include <xxhash.h>

/* Of unmapped files that are remembered. */
enum { UNMAPPED_FILE_LIMIT = 1024, UNMAPPED_SIZE_LIMIT = 256 << 20 };

/* Or NULL. */
static struct ranges *ranges_of(struct shared_maps *maps, uint32_t space) {
    ptrdiff_t index = hmgeti(maps->spaces, space);
    return index < 0 ? NULL : &maps->spaces[index].value;
}

static void release(struct shared_maps *maps, uint32_t number) {
    uint64_t file = hmgetp(maps->backings, number)->file;
    if (file)
        (void)hmdel(maps->file_backings, file);
    (void)hmdel(maps->backings, number);
    if (maps->release)
        maps->release(maps->context, number);
}

static void count_mapped(const struct range *range, void *context) {
    struct shared_maps *maps = context;
    struct backing *backing = hmgetp(maps->backings, range->item);
    uint64_t size = range->end - range->start;
    if (!backing->mapped && backing->size) {
        remove_value(maps->unmapped_files, range->item);
        maps->unmapped_size -= backing->size;
    }
    backing->mapped += size;
    backing->size = size > backing->size ? size : backing->size;
}

static void count_unmapped(const struct range *range, void *context) {
    struct shared_maps *maps = context;
    struct backing *backing = hmgetp(maps->backings, range->item);
    if ((backing->mapped -= range->end - range->start))
        return;
    if (!backing->file)
        return release(maps, range->item);
    arrput(maps->unmapped_files, range->item);
    maps->unmapped_size += backing->size;
    while (arrlenu(maps->unmapped_files) > UNMAPPED_FILE_LIMIT ||
           (arrlenu(maps->unmapped_files) > 1 && maps->unmapped_size > UNMAPPED_SIZE_LIMIT)) {
        uint32_t oldest = maps->unmapped_files[0];
        arrdel(maps->unmapped_files, 0);
        maps->unmapped_size -= hmgetp(maps->backings, oldest)->size;
        release(maps, oldest);
    }
}

static void end_space(struct shared_maps *maps, uint32_t space) {
    struct ranges *ranges = ranges_of(maps, space);
    if (!ranges)
        return;
    ranges_visit(ranges, count_unmapped, maps);
    ranges_free(ranges);
    (void)hmdel(maps->spaces, space);
}

void shared_maps_free(struct shared_maps *maps) {
    maps->release = NULL;
    while (hmlenu(maps->spaces))
        end_space(maps, maps->spaces[0].key);
    hmfree(maps->spaces);
    hmfree(maps->backings);
    hmfree(maps->file_backings);
    arrfree(maps->unmapped_files);
}

struct successor {
    const struct shared_maps *maps;
    uint32_t space;
};

static void tell_of_inherited(const struct range *range, void *context) {
    const struct successor *successor = context;
    successor->maps->tell(successor->maps->context, successor->space, range->start, range->end);
}

void shared_maps_take_record(struct shared_maps *maps, const struct memtick_record *record) {
    if (record->kind == MEMTICK_SPACE_START) {
        end_space(maps, record->space);
        const struct ranges *parent = ranges_of(maps, record->parent);
        struct ranges inherited = parent ? ranges_copy(parent) : (struct ranges){0};
        hmput(maps->spaces, record->space, inherited);
        ranges_visit(&inherited, count_mapped, maps);
        ranges_visit(&inherited, tell_of_inherited, &(struct successor){maps, record->space});
    } else if (record->kind == MEMTICK_SPACE_END) {
        end_space(maps, record->space);
    }
}

static uint32_t backing_of(struct shared_maps *maps, const struct event_map *event) {
    if (!(event->flags & ALLOCATION_SHARED) || event->address + event->size <= event->address)
        return 0;
    uint64_t identity[] = {event->device, event->inode};
    uint64_t file = event->flags & ALLOCATION_ANONYMOUS ? 0 : XXH3_64bits(identity, sizeof identity) | 1;
    if (file && hmgeti(maps->file_backings, file) >= 0)
        return hmget(maps->file_backings, file);
    maps->backing_count++;
    hmputs(maps->backings, ((struct backing){maps->backing_count, file}));
    if (file)
        hmput(maps->file_backings, file, maps->backing_count);
    return maps->backing_count;
}

/* A mapping with no backing is a private one. It also takes the place of `old`. */
static bool put_mapping(struct shared_maps *maps, struct ranges *ranges, struct range mapping,
                        struct range old, struct range *added) {
    bool is_shared = mapping.item && mapping.start < mapping.end;
    if (is_shared)
        count_mapped(&mapping, maps);
    bool replaces = ranges_remove(ranges, old.start, old.end, count_unmapped, maps);
    replaces |= ranges_remove(ranges, mapping.start, mapping.end, count_unmapped, maps);
    if (is_shared)
        ranges_add(ranges, *added = mapping);
    return is_shared || replaces;
}

static bool unmap(struct shared_maps *maps, struct ranges *ranges, const struct event_range *event) {
    const struct range *whole = event->size ? NULL : ranges_find(ranges, event->address);
    return ranges_remove(ranges, event->address, whole ? whole->end : event->address + event->size,
                         count_unmapped, maps);
}

static bool remap(struct shared_maps *maps, struct ranges *ranges, const struct event_remap *event,
                  struct range *added) {
    const struct range *old = ranges_find(ranges, event->old_address);
    struct range moved = {event->address, event->address + event->size,
                          old ? old->origin + (event->address - event->old_address) : 0, old ? old->item : 0};
    return put_mapping(maps, ranges, moved,
                       (struct range){event->old_address, event->old_address + event->old_size}, added);
}

static bool map(struct shared_maps *maps, struct ranges *ranges, const struct event_map *event,
                struct range *added) {
    struct range mapping = {event->address, event->address + event->size, event->address - event->offset,
                            backing_of(maps, event)};
    return put_mapping(maps, ranges, mapping, (struct range){0}, added);
}

void shared_maps_take_event(struct shared_maps *maps, uint32_t space, const struct memtick_event *event) {
    if (event->kind != EVENT_MAP && event->kind != EVENT_UNMAP && event->kind != EVENT_REMAP)
        return;
    struct ranges *ranges = ranges_of(maps, space);
    const void *payload = event->values; /* at least eight can be read */
    struct range added = {0};
    if (ranges && (event->kind == EVENT_MAP     ? map(maps, ranges, payload, &added)
                   : event->kind == EVENT_UNMAP ? unmap(maps, ranges, payload)
                                                : remap(maps, ranges, payload, &added)))
        maps->tell(maps->context, space, added.start, added.end);
}

bool shared_maps_has_any(struct shared_maps *maps, uint32_t space) {
    const struct ranges *ranges = ranges_of(maps, space);
    return ranges && ranges->tree;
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
