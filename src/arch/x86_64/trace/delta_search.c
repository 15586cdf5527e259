/*
 * Chooses the earlier range that each window is subtracted from.
 *
 * A window keeps its neighbour's distance, or takes that of the last place with the same layout of zeros:
 * pointers end in zeros, so the layout tells the path taken, whatever the values. Where distances seldom
 * change, only a window that fits badly looks for another. Elsewhere that branch would be mispredicted, and
 * it is cheaper for every window to look.
 */
#include "arch/x86_64/trace/delta_vectors.h"

#include <string.h>

/* Tuned on the logs of gzip, xz, sqlite3 and python3. */
enum {
    TOLERATED_CHANGES = 8, /* in a window that fits */
    RUN_COST = 3,
    CALM_MISFITS = 64, /* in a strip */
    CALM_RUNS = 32,
};

enum { LANES = 4, LANE_WINDOWS = STRIP_WINDOWS / LANES };

/* How far back the layout was last seen. It counts from the first byte after a zero, as windows start
 * anywhere. */
WIDE_VECTORS static inline uint16_t recall(uint16_t *places, uint64_t zeros, size_t at) {
    unsigned start = (unsigned)__builtin_ctzll((~zeros & zeros << 1) | 1 << 15);
    uint16_t *place = &places[(uint32_t)(zeros >> start) * UINT32_C(0x9e3779b1) >> (32 - PLACE_BITS)];
    uint16_t distance = (uint16_t)(at + start - *place);
    *place = (uint16_t)(at + start);
    return distance;
}

static inline uint16_t usable(uint16_t distance, uint16_t most) {
    distance = distance < DELTA_WINDOW ? 2 * distance : distance;
    return distance < DELTA_WINDOW || distance > most ? DELTA_WINDOW : distance;
}

WIDE_VECTORS static inline unsigned fit(const uint8_t *window, size_t distance) {
    return count_bits(equal_bytes(load_vector(window), load_vector(window - distance)));
}

WIDE_VECTORS static inline size_t better(const uint8_t *window, size_t current, size_t other) {
    __asm__("cmp %2, %3; cmova %1, %0" /* the compiler would branch */
            : "+r"(current)
            : "r"(other), "r"(fit(window, current) + RUN_COST), "r"(fit(window, other))
            : "cc");
    return current;
}

/* Returns how many windows fitted badly. */
WIDE_VECTORS static size_t search_at_misfits(struct delta_search *search, const uint8_t *bytes, size_t at,
                                             size_t count, uint16_t *distances) {
    size_t distance = search->distance, misfits = 0;
    for (size_t i = 0; i < count; i++, at += DELTA_WINDOW) {
        const uint8_t *window = bytes + at;
        if (__builtin_expect(fit(window, distance) < DELTA_WINDOW - TOLERATED_CHANGES, false)) {
            uint64_t zeros = zero_bytes(load_vector(window)) |
                             (uint64_t)zero_bytes(load_vector(window + DELTA_WINDOW)) << 32;
            uint16_t other = usable(recall(search->places, zeros, at), (uint16_t)lesser(at, UINT16_MAX));
            distance = better(window, distance, other);
            misfits++;
        }
        distances[i] = (uint16_t)distance;
    }
    return misfits;
}

WIDE_VECTORS static void propose(struct delta_search *search, const uint8_t *bytes, size_t at,
                                 uint16_t *restrict distances) {
    uint32_t zeros[STRIP_WINDOWS + 1];
#pragma GCC unroll 4
    for (size_t i = 0; i <= STRIP_WINDOWS; i++)
        zeros[i] = zero_bytes(load_vector(bytes + at + i * DELTA_WINDOW));
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIP_WINDOWS; i++) {
        uint64_t pair;
        memcpy(&pair, &zeros[i], sizeof pair);
        distances[i] = recall(search->places, pair, at + i * DELTA_WINDOW);
    }
    uint16_t most = (uint16_t)lesser(at, UINT16_MAX), step = at + STRIP_SIZE <= UINT16_MAX ? DELTA_WINDOW : 0;
    for (size_t i = 0; i < STRIP_WINDOWS; i++, most += step)
        distances[i] = usable(distances[i], most);
}

/* Each choice waits for the one before, so several lanes of a strip go side by side. Returns the changes. */
WIDE_VECTORS static size_t search_everywhere(struct delta_search *search, const uint8_t *bytes, size_t at,
                                             uint16_t *distances) {
    propose(search, bytes, at, distances);
    size_t current[LANES] = {search->distance};
    for (size_t lane = 1; lane < LANES; lane++)
        current[lane] = distances[lane * LANE_WINDOWS - 1];
    for (size_t step = 0; step < LANE_WINDOWS; step++) {
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++) {
            size_t i = lane * LANE_WINDOWS + step;
            current[lane] = better(bytes + at + i * DELTA_WINDOW, current[lane], distances[i]);
            distances[i] = (uint16_t)current[lane];
        }
    }
    uint16_t changes = 0;
    for (size_t i = 1; i < STRIP_WINDOWS; i++)
        changes = (uint16_t)(changes + (distances[i] != distances[i - 1]));
    return changes;
}

void delta_search(struct delta_search *search, const uint8_t *bytes, size_t at, size_t count,
                  uint16_t *distances) {
    if (search->is_calm || count < STRIP_WINDOWS)
        search->is_calm = search_at_misfits(search, bytes, at, count, distances) < CALM_MISFITS;
    else
        search->is_calm = search_everywhere(search, bytes, at, distances) < CALM_RUNS;
    search->distance = distances[count - 1];
}
