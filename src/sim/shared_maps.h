/* Follows the MAP_SHARED mappings of all spaces, so that the same byte of one can be told in any. */
#pragma once

#include "base/int_map.h"
#include "memtick/memtick.h"
#include "names/ranges.h"

/* Some answers have changed, and the bytes from `start` to `end`, if any, have become shared. */
typedef void remap_listener(void *context, uint32_t space, uint64_t start, uint64_t end);

/* All zero but the listener is an empty one. */
struct shared_maps {
    remap_listener *tell;
    void *context;
    struct {
        uint32_t key;
        struct ranges value; /* an item is a backing, and offsets count from the origin */
    } * spaces;
    struct int_map file_backings;
    uint32_t backing_count;
};

void shared_maps_free(struct shared_maps *maps);
void shared_maps_take_record(struct shared_maps *maps, const struct memtick_record *record);
void shared_maps_take_event(struct shared_maps *maps, uint32_t space, const struct memtick_event *event);

/* Whether the address is in one. If so, gives a number from 1 for what is mapped, and the offset in that. */
bool shared_maps_locate(struct shared_maps *maps, uint32_t space, uint64_t address, uint32_t *backing,
                        uint64_t *offset);
