/*
 * The checker's address space: one reservation, of which only the pages in use cost anything.
 *
 * Each size class has a region of equal slots and a table that describes them. So a pointer leads to its
 * block by arithmetic, and an overflow, after which the program goes on, cannot damage the allocator.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEBIBYTE (UINT64_C(1) << 40)
#define RESERVATION_SIZE (12 * TEBIBYTE)
#define SLOTS_OFFSET (4 * TEBIBYTE) /* below it are the tables, then the areas */

enum { CLASS_COUNT = 121, REGION_SHIFT = 36, TABLE_SHIFT = 35 };

/* Each is an array of up to 32 GiB. */
enum area { AREA_STACKS = CLASS_COUNT, AREA_POOLS, AREA_WORK, AREA_GROUPS, AREA_SORTED, AREA_DETAIL_INDEX };

extern uint64_t reservation; /* its address */

static inline void *area_start(unsigned area) {
    return (void *)(reservation + ((uint64_t)area << TABLE_SHIFT));
}

static inline uint64_t slots_start(void) {
    return reservation + SLOTS_OFFSET;
}

static inline bool is_heap_address(uint64_t address) {
    return address - slots_start() < (uint64_t)CLASS_COUNT << REGION_SHIFT;
}
