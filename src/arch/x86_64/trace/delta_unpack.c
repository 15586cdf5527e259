#include "arch/x86_64/trace/delta_vectors.h"
#include "trace/codec/delta_parts.h"

/* Puts the next strip's words into a residue that is all zero, and has room to round `size` up to 64. */
WIDE_VECTORS static void spread(struct parts *parts, uint8_t *residue, size_t size) {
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
WIDE_VECTORS static bool unpack_by_runs(struct parts *parts, uint8_t *bytes, size_t size, uint8_t *residue) {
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
WIDE_VECTORS static size_t add_windows(uint8_t *bytes, uint8_t *residue, const uint16_t *starts, size_t first,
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

WIDE_VECTORS bool delta_unpack_fast(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size,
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
