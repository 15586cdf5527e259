/* A hash table from integers to non-zero integers, for loops too hot for stb_ds. All zero is an empty one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct int_slot {
    uint64_t key, value; /* value 0: unused */
};

struct int_map {
    struct int_slot *slots;
    size_t capacity, count; /* the capacity is 0 or a power of two */
};

static inline struct int_slot *int_map_slot(const struct int_map *map, uint64_t key) {
    size_t index = (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> __builtin_clzll(map->capacity) >> 1);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

/* 0 if the key is absent. */
static inline uint64_t int_map_get(const struct int_map *map, uint64_t key) {
    return map->capacity ? int_map_slot(map, key)->value : 0;
}

void int_map_put(struct int_map *map, uint64_t key, uint64_t value);
void int_map_free(struct int_map *map);
