#include "base/scanner.h"
#include "trace/codec/delta_vectors.h"

#include <string.h>

struct parts {
    struct scanner runs;
    const uint8_t *word_map, *byte_maps, *literals;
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
    if (in.has_failed)
        return false;
    parts->runs = scanner_over(runs, runs_size);
    size_t maps_size = (count_marks(parts->word_map, (size + 63) / 64) + 3) / 4 * 4;
    parts->byte_maps = scan_bytes(&in, maps_size);
    parts->literals = in.at;
    return !in.has_failed && count_marks(parts->byte_maps, maps_size) == scan_remaining(&in);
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

/* Puts the next strip's words into a residue that is all zero, and has room to round `size` up to 64. */
VECTORISED static void spread(struct parts *parts, uint8_t *residue, size_t size) {
    const struct delta_shuffles *shuffles = delta_shuffles();
    const uint8_t *literals = parts->literals, *maps = parts->byte_maps;
    uint16_t words[STRIP_WORDS + 8];
    size_t count = list_words(parts->word_map, (size + 63) / 64, words);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        size_t map = maps[i];
        shuffle_word(residue + 8 * (size_t)words[i], literals, shuffles->spread[map]);
        literals += count_bits(map);
    }
    *parts = (struct parts){parts->runs, parts->word_map + (size + 63) / 64, maps + count, literals};
}

/* For runs of any length. */
VECTORISED static bool unpack_by_runs(struct parts *parts, uint8_t *bytes, size_t size, uint8_t *residue) {
    memset(residue, 0, size);
    for (size_t at = 0; at < size; at += STRIP_SIZE)
        spread(parts, residue + at, lesser(size - at, STRIP_SIZE));
    size_t at = lesser(size, DELTA_WINDOW);
    memcpy(bytes, residue, at);
    for (struct run run; next_run(&parts->runs, at, size, &run); at = run.end)
        for (; at < run.end; at += DELTA_WINDOW)
            store_vector(bytes + at,
                         _mm256_add_epi8(load_vector(residue + at), load_vector(bytes + at - run.distance)));
    memcpy(bytes + at, residue + at, size - at);
    return !scan_remaining(&parts->runs);
}

/* Notes each run's distance at its first window, and returns where the runs end. 0 unless they are sound, and
 * all of whole windows, as delta_pack makes them. */
static size_t mark_runs(struct scanner runs, size_t size, uint16_t *starts) {
    size_t at = DELTA_WINDOW, ends = 0;
    memset(starts, 0, size / DELTA_WINDOW * sizeof *starts);
    for (struct run run; next_run(&runs, at, size, &run); at = run.end) {
        starts[at / DELTA_WINDOW] = (uint16_t)run.distance;
        ends |= run.end;
    }
    return scan_remaining(&runs) || ends % DELTA_WINDOW || size < DELTA_WINDOW ? 0 : at;
}

/* Clears the residue behind it. It has no branch on where a run ends, which could not be predicted. */
VECTORISED static size_t add_windows(uint8_t *bytes, uint8_t *residue, const uint16_t *starts, size_t first,
                                     size_t end, size_t distance) {
#pragma GCC unroll 2
    for (size_t i = first; i < end; i++) {
        uint8_t *window = bytes + i * DELTA_WINDOW, *difference = residue + i * DELTA_WINDOW;
        __asm__("test %1, %1; cmovnz %1, %0" : "+r"(distance) : "r"((size_t)starts[i]) : "cc");
        store_vector(window, _mm256_add_epi8(load_vector(difference), load_vector(window - distance)));
        store_vector(difference, _mm256_setzero_si256());
    }
    return distance;
}

static void unpack_by_windows(struct parts *parts, uint8_t *bytes, size_t size, const uint16_t *starts,
                              size_t runs_end) {
    _Alignas(64) uint8_t residue[STRIP_SIZE] = {0};
    for (size_t at = 0, distance = 0; at < size; at += STRIP_SIZE) {
        size_t strip_size = lesser(size - at, STRIP_SIZE), start = at ? 0 : DELTA_WINDOW;
        size_t end = runs_end > at ? lesser(runs_end - at, STRIP_SIZE) : 0;
        spread(parts, residue, strip_size);
        memcpy(bytes + at, residue, start);
        memset(residue, 0, start);
        distance = add_windows(bytes + at, residue, starts + at / DELTA_WINDOW, start / DELTA_WINDOW,
                               end / DELTA_WINDOW, distance);
        memcpy(bytes + at + end, residue + end, strip_size - end);
        memset(residue + end, 0, strip_size - end);
    }
}

VECTORISED bool delta_unpack_fast(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size,
                                  uint8_t *scratch) {
    struct parts parts;
    if (!find_parts(scanner_over(packed, packed_size), size, &parts))
        return false;
    uint16_t *starts = (uint16_t *)scratch;
    size_t runs_end = mark_runs(parts.runs, size, starts);
    if (!runs_end)
        return unpack_by_runs(&parts, bytes, size, scratch);
    unpack_by_windows(&parts, bytes, size, starts, runs_end);
    return true;
}
