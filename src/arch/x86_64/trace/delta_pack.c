#include "arch/x86_64/trace/delta_vectors.h"

#include <pthread.h>
#include <string.h>

enum { GROUP_SIZE = 32 * 8 }; /* the bytes that 32 bits of the word map stand for */

/* Where each part has got to. All but the runs are gathered in the scratch buffer. */
struct parts {
    uint8_t *runs, *word_map, *byte_maps, *literals;
};

struct strip {
    _Alignas(64) uint8_t residue[STRIP_SIZE];
    uint32_t changes[STRIP_WINDOWS]; /* a bit for each byte of the residue that is not zero */
    uint16_t distances[STRIP_WINDOWS + 64];
};

static struct delta_shuffles shuffles;

static void fill_shuffles(void) {
    memset(&shuffles, -1, sizeof shuffles);
    for (unsigned mask = 0; mask < 256; mask++) {
        for (uint8_t place = 0, rank = 0; place < 8; place++) {
            if (mask >> place & 1) {
                shuffles.gather[mask][rank] = place;
                shuffles.spread[mask][place] = rank++;
            }
        }
    }
}

const struct delta_shuffles *delta_shuffles(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_shuffles);
    return &shuffles;
}

const struct delta_codec *fast_delta_codec(void) {
    static const struct delta_codec codec = {delta_pack, delta_unpack_fast};
    return has_wide_vectors() ? &codec : NULL;
}

static inline uint8_t *put_run(uint8_t *out, size_t distance, size_t windows) {
    size_t length = windows * DELTA_WINDOW, is_long = length >= 0x80;
    memcpy(out, &(uint32_t){(uint32_t)(distance | is_long << 16 | length << 17)}, sizeof(uint32_t));
    return out + 3 + is_long;
}

/* A bit for each of 32 distances that the next one repeats. */
WIDE_VECTORS static inline uint64_t find_repeats(const uint16_t *distances) {
    __m256i low = _mm256_cmpeq_epi16(load_vector(distances), load_vector(distances + 1));
    __m256i high = _mm256_cmpeq_epi16(load_vector(distances + 16), load_vector(distances + 17));
    return (uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(_mm256_packs_epi16(low, high), 0xd8));
}

WIDE_VECTORS static uint8_t *put_runs(uint8_t *out, const uint16_t *distances, size_t count) {
    size_t start = 0;
    for (size_t i = 0; i < count; i += 64) {
        uint64_t repeats = find_repeats(distances + i) | find_repeats(distances + i + 32) << 32;
        for (uint64_t ends = _bzhi_u64(~repeats, lesser(count - 1 - i, 64)); ends; ends &= ends - 1) {
            size_t end = i + (size_t)__builtin_ctzll(ends) + 1;
            out = put_run(out, distances[start], end - start);
            start = end;
        }
    }
    return put_run(out, distances[start], count - start);
}

WIDE_VECTORS static void subtract(struct strip *strip, const uint8_t *bytes, size_t first, size_t end) {
#pragma GCC unroll 2
    for (size_t i = first; i < end; i++) {
        const uint8_t *window = bytes + i * DELTA_WINDOW;
        __m256i difference = _mm256_sub_epi8(load_vector(window), load_vector(window - strip->distances[i]));
        __builtin_prefetch(window + STRIP_SIZE); /* it is in the cache of the core that wrote it */
        store_vector(strip->residue + i * DELTA_WINDOW, difference);
        strip->changes[i] = ~zero_bytes(difference);
    }
}

/* For the windows that no run covers. Past the strip's `size`, they are zero. */
WIDE_VECTORS static void copy_windows(struct strip *strip, const uint8_t *bytes, size_t size, size_t first,
                                      size_t end) {
    for (size_t i = first, at = first * DELTA_WINDOW; i < end; i++, at += DELTA_WINDOW) {
        memset(strip->residue + at, 0, DELTA_WINDOW);
        if (at < size)
            memcpy(strip->residue + at, bytes + at, lesser(size - at, DELTA_WINDOW));
        strip->changes[i] = ~zero_bytes(load_vector(strip->residue + at));
    }
}

WIDE_VECTORS static void drop_zeros(const struct strip *strip, size_t size, struct parts *parts) {
    const uint8_t *maps = (const uint8_t *)strip->changes;
    for (size_t at = 0; at < size; at += GROUP_SIZE)
        memcpy(parts->word_map + at / 64, &(uint32_t){~zero_bytes(load_vector(maps + at / 8))},
               sizeof(uint32_t));
    uint16_t words[STRIP_WORDS + 8];
    size_t count = list_words(parts->word_map, (size + 63) / 64, words);
    uint8_t *byte_maps = parts->byte_maps, *literals = parts->literals;
    /* Two loops, since unaligned stores are slow where they alternate with others. */
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        byte_maps[i] = maps[words[i]];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        size_t map = byte_maps[i];
        shuffle_word(literals, strip->residue + 8 * (size_t)words[i], shuffles.gather[map]);
        literals += count_bits(map);
    }
    *parts = (struct parts){parts->runs, parts->word_map + STRIP_SIZE / 64, byte_maps + count, literals};
}

static void pack_strips(const uint8_t *bytes, size_t size, struct parts *parts) {
    struct delta_search search = {.distance = DELTA_WINDOW, .is_calm = true};
    struct strip strip;
    memset(strip.distances, 0, sizeof strip.distances);
    for (size_t at = 0; at < size; at += STRIP_SIZE) {
        size_t left = size - at, strip_size = lesser(left, STRIP_SIZE), first = at ? 0 : 1, end = first;
        if (left >= (first + 2) * DELTA_WINDOW) {
            end = lesser(left / DELTA_WINDOW - 1, STRIP_WINDOWS);
            delta_search(&search, bytes, at + first * DELTA_WINDOW, end - first, strip.distances + first);
            parts->runs = put_runs(parts->runs, strip.distances + first, end - first);
            subtract(&strip, bytes + at, first, end);
        }
        copy_windows(&strip, bytes + at, strip_size, 0, first);
        copy_windows(&strip, bytes + at, strip_size, end,
                     (strip_size + GROUP_SIZE - 1) / GROUP_SIZE * (GROUP_SIZE / DELTA_WINDOW));
        drop_zeros(&strip, strip_size, parts);
    }
}

size_t delta_pack(const uint8_t *bytes, size_t size, uint8_t *packed, uint8_t *scratch) {
    delta_shuffles();
    size_t map_size = (size + 63) / 64;
    uint8_t *byte_maps = scratch + map_size + sizeof(uint64_t), *literals = byte_maps + 8 * map_size;
    struct parts ends = {packed + sizeof(uint32_t), scratch, byte_maps, literals};
    pack_strips(bytes, size, &ends);
    memcpy(packed, &(uint32_t){(uint32_t)((size_t)(ends.runs - packed) - sizeof(uint32_t))},
           sizeof(uint32_t));
    while ((ends.byte_maps - byte_maps) % 4)
        *ends.byte_maps++ = 0;
    uint8_t *out = mempcpy(ends.runs, scratch, map_size);
    out = mempcpy(out, byte_maps, (size_t)(ends.byte_maps - byte_maps));
    out = mempcpy(out, literals, (size_t)(ends.literals - literals));
    return (size_t)(out - packed);
}
