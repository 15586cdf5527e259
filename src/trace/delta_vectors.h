/* What the two halves of the delta codec share. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define VECTORISED __attribute__((target("avx2,bmi,bmi2,popcnt")))

/* By a mask of the bytes in a word, or of the words in a vector: shuffles that bring the marked ones
 * together, and that spread them out again. */
struct delta_shuffles {
    uint8_t gather_bytes[256][8], spread_bytes[256][8];
    int32_t gather_words[16][8], spread_words[16][8]; /* negative where a word is zero */
};

const struct delta_shuffles *delta_shuffles(void);

VECTORISED static inline __m256i load_vector(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

VECTORISED static inline unsigned count_bits(uint64_t bits) {
    return (unsigned)__builtin_popcountll(bits);
}

VECTORISED static inline void shuffle_word(void *target, const void *source, const uint8_t *shuffle) {
    _mm_storel_epi64(target,
                     _mm_shuffle_epi8(_mm_loadl_epi64(source), _mm_loadu_si128((const void *)shuffle)));
}
