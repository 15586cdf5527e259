#include "base/int_map.h"

#include "base/memory.h"

#include <stdlib.h>

static void grow(struct int_map *map) {
    struct int_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    /* A fresh page that is read before it is written faults twice, and interrupts every other thread. */
    map->slots = allocate_aligned(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *int_map_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void int_map_put(struct int_map *map, uint64_t key, uint64_t value) {
    if (2 * map->count >= map->capacity)
        grow(map);
    struct int_slot *slot = int_map_slot(map, key);
    map->count += !slot->value;
    *slot = (struct int_slot){key, value};
}

void int_map_free(struct int_map *map) {
    free(map->slots);
    *map = (struct int_map){0};
}
