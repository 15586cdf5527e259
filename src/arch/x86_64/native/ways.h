/* What arch/portable/native/ways.h does, with AVX2 in the files that are built for that. */
#pragma once

#ifndef __AVX2__
#include "arch/portable/native/ways.h"
#else

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

enum { WAY_GROUP = 8 };
static inline __m256i load_vector(const void *from) {
    return _mm256_loadu_si256(from);
}

/* A bit for each of a group's values that is `wanted`. */
static inline unsigned match_32(const uint32_t *group, uint32_t wanted) {
    __m256i equal = _mm256_cmpeq_epi32(load_vector(group), _mm256_set1_epi32((int)wanted));
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(equal));
}

static inline unsigned match_up_to(const uint32_t *group, uint32_t limit) {
    __m256i all = _mm256_set1_epi32((int)limit),
            equal = _mm256_cmpeq_epi32(_mm256_max_epu32(load_vector(group), all), all);
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(equal));
}

static inline unsigned match_64(const uint64_t *group, uint64_t wanted) {
    __m256i all = _mm256_set1_epi64x((long long)wanted);
    int low = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(load_vector(group), all)));
    int high = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(load_vector(group + 4), all)));
    return (unsigned)(low | high << 4);
}

static inline unsigned match_two_groups(const uint64_t *groups, uint64_t wanted) {
    __m256i all = _mm256_set1_epi64x((long long)wanted), equal[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        equal[i] = _mm256_cmpeq_epi64(load_vector(groups + 4 * i), all);
    __m256i halves =
        _mm256_packs_epi32(_mm256_packs_epi32(equal[0], equal[1]), _mm256_packs_epi32(equal[2], equal[3]));
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    __m128i in_order = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    return (unsigned)_mm_movemask_epi8(_mm_shuffle_epi8(bytes, in_order));
}

static inline uint32_t lowest_lru_time(const uint32_t *lru_times, uint32_t count) {
    __m256i lowest = load_vector(lru_times);
    for (uint32_t i = WAY_GROUP; i < count; i += WAY_GROUP)
        lowest = _mm256_min_epu32(lowest, load_vector(lru_times + i));
    __m128i half = _mm_min_epu32(_mm256_castsi256_si128(lowest), _mm256_extracti128_si256(lowest, 1));
    half = _mm_min_epu32(half, _mm_shuffle_epi32(half, 0x4e));
    return (uint32_t)_mm_cvtsi128_si32(_mm_min_epu32(half, _mm_shuffle_epi32(half, 0xb1)));
}

/* Each half has the lower of a group's two halves. Loading them so is sooner done than swapping them. */
static inline __m256i fold_group(const uint32_t *lru_times) {
    return _mm256_min_epu32(
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)lru_times)),
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(lru_times + WAY_GROUP / 2))));
}

/* Each element becomes the lowest of its half. */
static inline __m256i spread_lowest(__m256i lru_times) {
    lru_times = _mm256_min_epu32(lru_times, _mm256_shuffle_epi32(lru_times, 0x4e));
    return _mm256_min_epu32(lru_times, _mm256_shuffle_epi32(lru_times, 0xb1));
}

static inline unsigned match_vectors(__m256i one, __m256i other) {
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(one, other)));
}

/* These set a bit for the first way with the lowest LRU time, and perhaps for later ones. */
static inline unsigned lowest_of_group(const uint32_t *lru_times) {
    return match_vectors(load_vector(lru_times), spread_lowest(fold_group(lru_times)));
}

static inline unsigned lowest_of_two_groups(const uint32_t *lru_times) {
    __m256i lowest =
        spread_lowest(_mm256_min_epu32(fold_group(lru_times), fold_group(lru_times + WAY_GROUP)));
    return match_vectors(load_vector(lru_times), lowest) |
           match_vectors(load_vector(lru_times + WAY_GROUP), lowest) << WAY_GROUP;
}

static inline bool any_last_word_has(const void *records, uint32_t bits) {
    const __m256i *pairs = records;
    __m256i words =
        _mm256_unpackhi_epi64(_mm256_unpackhi_epi32(load_vector(pairs), load_vector(pairs + 1)),
                              _mm256_unpackhi_epi32(load_vector(pairs + 2), load_vector(pairs + 3)));
    return !_mm256_testz_si256(words, _mm256_set1_epi32((int)bits));
}

#endif
