#include "trace/delta.h"

#include "trace/bytes.h"
#include "trace/delta_vectors.h"

#include <string.h>

struct parts {
    struct scanner runs;
    const uint8_t *word_map, *byte_maps, *literals;
    size_t word_count;
};

/* Always inlined, so that it gets the caller's instructions. */
__attribute__((always_inline)) static inline size_t count_marks(const uint8_t *map, size_t size) {
    size_t count = 0, at = 0;
    for (uint64_t marks; at + sizeof marks <= size; at += sizeof marks) {
        memcpy(&marks, map + at, sizeof marks);
        count += (size_t)__builtin_popcountll(marks);
    }
    for (; at < size; at++)
        count += (size_t)__builtin_popcount(map[at]);
    return count;
}

__attribute__((always_inline)) static inline bool find_parts(struct scanner in, size_t size,
                                                             struct parts *parts) {
    uint32_t runs_size;
    const uint8_t *head = scan_bytes(&in, sizeof runs_size);
    if (!head)
        return false;
    memcpy(&runs_size, head, sizeof runs_size);
    const uint8_t *runs = scan_bytes(&in, runs_size);
    parts->word_map = scan_bytes(&in, (size + 63) / 64);
    if (in.spoilt)
        return false;
    parts->runs = scanner_over(runs, runs_size);
    parts->word_count = count_marks(parts->word_map, (size + 63) / 64);
    size_t maps_size = (parts->word_count + 3) / 4 * 4;
    parts->byte_maps = scan_bytes(&in, maps_size);
    parts->literals = in.at;
    return !in.spoilt && count_marks(parts->byte_maps, maps_size) == scan_remaining(&in);
}

struct run {
    size_t distance, end;
};

/* The word map follows the runs, so a fourth byte can always be read. */
static inline bool next_run(struct scanner *runs, size_t at, size_t size, struct run *run) {
    if (scan_remaining(runs) < 3)
        return false;
    uint32_t word;
    memcpy(&word, runs->at, sizeof word);
    uint32_t is_long = word >> 16 & 1;
    *run = (struct run){(uint16_t)word, at + (word >> 17 & (0x7f | -is_long))};
    return run->distance >= DELTA_WINDOW && run->distance <= at && run->end + DELTA_WINDOW <= size &&
           scan_bytes(runs, 3 + is_long);
}

bool delta_unpack_plain(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size) {
    struct parts parts;
    if (!find_parts(scanner_over(packed, packed_size), size, &parts))
        return false;
    for (size_t word = 0; 8 * word < size; word++) {
        unsigned map = parts.word_map[word / 8] >> word % 8 & 1 ? *parts.byte_maps++ : 0;
        for (size_t at = 8 * word; at < 8 * word + 8 && at < size; at++, map >>= 1)
            bytes[at] = map & 1 ? *parts.literals++ : 0;
    }
    struct run run;
    for (size_t at = DELTA_WINDOW; next_run(&parts.runs, at, size, &run);)
        for (; at < run.end; at++)
            bytes[at] += bytes[at - run.distance];
    return !scan_remaining(&parts.runs);
}

VECTORISED static void spread_bytes(const struct parts *parts, uint8_t *words) {
    const struct delta_shuffles *shuffles = delta_shuffles();
    const uint8_t *literals = parts->literals, *maps = parts->byte_maps;
#pragma GCC unroll 4
    for (size_t i = 0, count = parts->word_count; i < count; i++) {
        size_t mask = maps[i];
        shuffle_word(words + 8 * i, literals, shuffles->spread_bytes[mask]);
        literals += count_bits(mask);
    }
}

/* `words` may lie in `residue`, if they end a vector after it does. */
VECTORISED static void spread_words(const uint8_t *map, const uint8_t *words, uint8_t *residue, size_t size) {
    const struct delta_shuffles *shuffles = delta_shuffles();
    for (size_t at = 0; at < size; at += 64) {
        unsigned masks = *map++;
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            size_t mask = masks >> 4 * half & 15;
            __m256i shuffle = load_vector(shuffles->spread_words[mask]);
            __m256i spread = _mm256_permutevar8x32_epi32(load_vector(words), shuffle);
            _mm256_storeu_si256((void *)(residue + at + 32 * half),
                                _mm256_andnot_si256(_mm256_srai_epi32(shuffle, 31), spread));
            words += 8 * count_bits(mask);
        }
    }
}

VECTORISED bool delta_unpack_fast(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size,
                                  uint8_t *scratch) {
    struct parts parts;
    if (!find_parts(scanner_over(packed, packed_size), size, &parts))
        return false;
    uint8_t *residue = scratch, *words = residue + (size + 63) / 64 * 64 + 32 - 8 * parts.word_count;
    spread_bytes(&parts, words);
    spread_words(parts.word_map, words, residue, size);
    size_t at = size < DELTA_WINDOW ? size : DELTA_WINDOW;
    memcpy(bytes, residue, at);
    struct scanner runs = parts.runs;
    for (struct run run; next_run(&runs, at, size, &run); at = run.end)
        for (; at < run.end; at += DELTA_WINDOW)
            _mm256_storeu_si256(
                (void *)(bytes + at),
                _mm256_add_epi8(load_vector(residue + at), load_vector(bytes + at - run.distance)));
    memcpy(bytes + at, residue + at, size - at);
    return !scan_remaining(&runs);
}
