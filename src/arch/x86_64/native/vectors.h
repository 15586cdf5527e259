/* See arch/portable/native/vectors.h. Wide vectors are AVX2 here. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define WIDE_VECTORS __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define CLONED_FOR_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#define CLONED_FOR_BIT_COUNTS __attribute__((target_clones("popcnt", "default")))

/* This convention keeps the vector registers from 6 on, and pays for that only where it calls another. */
#define PROBE_CALL __attribute__((ms_abi))

static inline bool has_wide_vectors(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

typedef uint32_t eight_numbers __attribute__((vector_size(32)));

WIDE_VECTORS static inline void split_words(const uint64_t words[8], eight_numbers *low,
                                            eight_numbers *high) {
    __m256 one = _mm256_loadu2_m128((const float *)(words + 4), (const float *)words);
    __m256 other = _mm256_loadu2_m128((const float *)(words + 6), (const float *)(words + 2));
    *low = (eight_numbers)_mm256_shuffle_ps(one, other, 0x88);
    *high = (eight_numbers)_mm256_shuffle_ps(one, other, 0xdd);
}

WIDE_VECTORS static inline uint8_t sign_bits(const eight_numbers *numbers) {
    return (uint8_t)_mm256_movemask_ps((__m256)*numbers);
}
