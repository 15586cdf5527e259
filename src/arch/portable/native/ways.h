/* Searches among the ways of a simulated cache's set. Each `match` gives a bit for each way that fits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sets are padded to whole groups of ways, which are compared at once. */
enum { WAY_GROUP = 8 };
static inline unsigned match_32(const uint32_t *group, uint32_t wanted) {
    unsigned matches = 0;
    for (unsigned i = 0; i < WAY_GROUP; i++)
        matches |= (unsigned)(group[i] == wanted) << i;
    return matches;
}

static inline unsigned match_up_to(const uint32_t *group, uint32_t limit) {
    unsigned matches = 0;
    for (unsigned i = 0; i < WAY_GROUP; i++)
        matches |= (unsigned)(group[i] <= limit) << i;
    return matches;
}

static inline unsigned match_64(const uint64_t *group, uint64_t wanted) {
    unsigned matches = 0;
    for (unsigned i = 0; i < WAY_GROUP; i++)
        matches |= (unsigned)(group[i] == wanted) << i;
    return matches;
}

static inline unsigned match_two_groups(const uint64_t *groups, uint64_t wanted) {
    return match_64(groups, wanted) | match_64(groups + WAY_GROUP, wanted) << WAY_GROUP;
}

static inline uint32_t lowest_lru_time(const uint32_t *lru_times, uint32_t count) {
    uint32_t lowest = UINT32_MAX;
    for (uint32_t i = 0; i < count; i++)
        lowest = lru_times[i] < lowest ? lru_times[i] : lowest;
    return lowest;
}

static inline unsigned first_lowest(const uint32_t *lru_times, uint32_t count) {
    uint32_t way = 0;
    for (uint32_t i = 1; i < count; i++)
        way = lru_times[i] < lru_times[way] ? i : way;
    return 1U << way;
}

#define lowest_of_group(lru_times) first_lowest(lru_times, WAY_GROUP)
#define lowest_of_two_groups(lru_times) first_lowest(lru_times, 2 * WAY_GROUP)

/* Whether the last 32-bit word of any of eight 16-byte records has any of these bits. */
static inline bool any_last_word_has(const void *records, uint32_t bits) {
    typedef uint32_t __attribute__((may_alias)) word;
    uint32_t all = 0;
    for (unsigned i = 0; i < 8; i++)
        all |= ((const word *)records)[4 * i + 3];
    return all & bits;
}
