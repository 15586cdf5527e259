/* What the parts of the delta codec share. They work a strip at a time, in short passes that stay in L1. */
#pragma once

#include "base/numbers.h"
#include "native/vectors.h"
#include "trace/codec/delta.h"

delta_packer delta_pack;
delta_unpacker delta_unpack_fast;

enum {
    STRIP_WINDOWS = 256,
    STRIP_SIZE = STRIP_WINDOWS * DELTA_WINDOW,
    STRIP_WORDS = STRIP_SIZE / 8,
    PLACE_BITS = 12,
};

/* By a mask of the bytes in a word: shuffles that bring the marked ones together, and that spread them out.
 */
struct delta_shuffles {
    uint8_t gather[256][8], spread[256][8];
    uint8_t slack[8];
};

const struct delta_shuffles *delta_shuffles(void);

/* What the search for distances carries from strip to strip. */
struct delta_search {
    uint16_t places[1 << PLACE_BITS]; /* by the hash of a layout of zeros, where it was last seen */
    size_t distance;
    bool is_calm; /* few windows of the last strip needed a new distance */
};

/* Chooses a distance for each of `count` windows from `at`, at most a strip of them. One more is read. */
void delta_search(struct delta_search *search, const uint8_t *bytes, size_t at, size_t count,
                  uint16_t *distances);

WIDE_VECTORS static inline __m256i load_vector(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

WIDE_VECTORS static inline void store_vector(void *bytes, __m256i vector) {
    _mm256_storeu_si256(bytes, vector);
}

WIDE_VECTORS static inline uint32_t equal_bytes(__m256i one, __m256i other) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(one, other));
}

WIDE_VECTORS static inline uint32_t zero_bytes(__m256i vector) {
    return equal_bytes(vector, _mm256_setzero_si256());
}

WIDE_VECTORS static inline unsigned count_bits(uint64_t bits) {
    return (unsigned)__builtin_popcountll(bits);
}

WIDE_VECTORS static inline void shuffle_word(void *target, const void *source, const uint8_t *shuffle) {
    _mm_storel_epi64(target,
                     _mm_shuffle_epi8(_mm_loadl_epi64(source), _mm_loadu_si128((const void *)shuffle)));
}

/* Lists the bits that are set in a strip's word map, and returns their count. One long loop over this list is
 * faster than many short ones over bits, whose ends are mispredicted. */
WIDE_VECTORS static inline size_t list_words(const uint8_t *map, size_t size,
                                             uint16_t list[STRIP_WORDS + 8]) {
    const struct delta_shuffles *shuffles = delta_shuffles();
    __m128i first = _mm_setzero_si128();
    size_t count = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < size; i++, first = _mm_add_epi16(first, _mm_set1_epi16(8))) {
        size_t marks = map[i];
        __m128i places = _mm_cvtepu8_epi16(_mm_loadl_epi64((const void *)shuffles->gather[marks]));
        _mm_storeu_si128((void *)(list + count), _mm_add_epi16(first, places));
        count += count_bits(marks);
    }
    return count;
}
