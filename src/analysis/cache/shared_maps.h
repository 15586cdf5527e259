/* Follows the MAP_SHARED mappings of all spaces, so that the same byte of one can be told in any. */
#pragma once

#include "memtick/memtick.h"
#include "names/ranges.h"

/* Some answers have changed, and the bytes from `start` to `end`, if any, have become shared. */
typedef void remap_listener(void *context, uint32_t space, uint64_t start, uint64_t end);

/* Nothing maps the backing any more, and its number will not be given again. */
typedef void release_listener(void *context, uint32_t backing);

struct backing {
    uint32_t key;
    uint64_t file;         /* a hash of its device and inode; 0 if it is anonymous */
    uint64_t mapped, size; /* bytes: in all spaces now, and the most in one mapping */
};

/* All zero but the listeners is an empty one. */
struct shared_maps {
    remap_listener *tell;
    release_listener *release; /* or NULL */
    void *context;
    struct {
        uint32_t key;
        struct ranges value; /* an item is a backing, and offsets count from the origin */
    } * spaces;
    struct backing *backings; /* stb_ds hash maps */
    struct {
        uint64_t key;
        uint32_t value;
    } * file_backings;
    uint32_t
        *unmapped_files; /* an stb_ds array, oldest first: a file that is mapped again may still be cached */
    uint64_t unmapped_size;
    uint32_t backing_count;
};

void shared_maps_free(struct shared_maps *maps);
void shared_maps_take_record(struct shared_maps *maps, const struct memtick_record *record);
void shared_maps_take_event(struct shared_maps *maps, uint32_t space, const struct memtick_event *event);

bool shared_maps_has_any(struct shared_maps *maps, uint32_t space);

/* Whether the address is in one. If so, gives a number from 1 for what is mapped, and the offset in that. */
bool shared_maps_locate(struct shared_maps *maps, uint32_t space, uint64_t address, uint32_t *backing,
                        uint64_t *offset);
