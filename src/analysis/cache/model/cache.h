/*
 * One set-associative array of tags, for a cache or a TLB.
 *
 * Each way has an LRU time, and the victim is found from the LRU times. Under LRU, tree-PLRU and RRIP a hit
 * only stores the clock as its way's LRU time, which lets most hits bypass this code: see core.h.
 */
#pragma once

#include "analysis/cache/model/geometry.h"
#include "analysis/cache/model/lru_stack.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* Sets are padded to whole groups of ways, which are compared at once. */
enum { WAY_GROUP = 8 };

#define NO_SLOT UINT32_MAX
#define EMPTY_TAG 0

/* Above every LRU time that cache_rewind leaves. */
enum { FIRST_TICK = WAY_LIMIT + 1 };

struct cache {
    uint64_t *tags;      /* NULL if the level is absent */
    uint32_t *lru_times; /* lent by the owner */
    uint32_t sets, ways, stride;
    enum policy policy;
    bool inclusive, owns_tags;
    struct lru_stack *shadow; /* the same lookups without sets, to tell conflicts from capacity; or NULL */
};

size_t cache_slot_count(const struct geometry *geometry, enum level level);

/* `lru_times` are cache_slot_count zeros. So are `tags`, unless that is NULL. */
void cache_init(struct cache *cache, const struct geometry *geometry, enum level level, uint32_t *lru_times,
                uint64_t *tags);
void cache_free(struct cache *cache);

/* Makes the LRU times small without changing their order, so that the clock can start again at FIRST_TICK. */
void cache_rewind(struct cache *cache);

void cache_remove(struct cache *cache, uint32_t slot);

/* True if a fully associative LRU cache of this size would hit. Call it for every lookup. */
bool cache_shadow_hits(struct cache *cache, uint64_t tag);

/* The policies that cache_touch and cache_place do not handle inline. */
void cache_touch_by_policy(struct cache *cache, uint32_t slot, uint32_t clock);
uint32_t cache_place_by_policy(struct cache *cache, uint32_t set, uint32_t clock);

/* The first slot of the tag's set. */
static inline uint32_t cache_set(const struct cache *cache, uint64_t tag) {
    uint32_t sets = cache->sets;
    return (uint32_t)(sets & (sets - 1) ? tag % sets : tag & (sets - 1)) * cache->stride;
}

#ifdef __AVX2__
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

#else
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
#endif

/* These two are for a set of one group or two. */
static inline unsigned match_set(const uint64_t *tags, uint32_t stride, uint64_t wanted) {
    return stride == WAY_GROUP ? match_64(tags, wanted) : match_two_groups(tags, wanted);
}

static inline __attribute__((always_inline)) unsigned lowest_of_set(const uint32_t *lru_times,
                                                                    uint32_t stride) {
    return stride == WAY_GROUP ? lowest_of_group(lru_times) : lowest_of_two_groups(lru_times);
}

/* These two scan 64 ways between branches, since where a match lies cannot be predicted. */
static inline uint32_t cache_find(const struct cache *cache, uint32_t set, uint64_t tag) {
    if (cache->stride <= 2 * WAY_GROUP) {
        unsigned matches = match_set(cache->tags + set, cache->stride, tag);
        return matches ? set + (uint32_t)__builtin_ctz(matches) : NO_SLOT;
    }
    for (uint32_t start = set, end = set + cache->stride; start < end; start += 64) {
        uint64_t matches = 0;
        for (uint32_t i = 0; i < 64 && start + i < end; i += WAY_GROUP)
            matches |= (uint64_t)match_64(cache->tags + start + i, tag) << i;
        if (matches)
            return start + (uint32_t)__builtin_ctzll(matches);
    }
    return NO_SLOT;
}

/* The level may be absent. */
static inline uint32_t slot_of(const struct cache *cache, uint64_t tag) {
    return cache->tags ? cache_find(cache, cache_set(cache, tag), tag) : NO_SLOT;
}

static inline __attribute__((always_inline)) uint32_t cache_lowest(const struct cache *cache, uint32_t set) {
    const uint32_t *lru_times = cache->lru_times;
    if (cache->stride <= 2 * WAY_GROUP)
        return set + (uint32_t)__builtin_ctz(lowest_of_set(lru_times + set, cache->stride));
    uint32_t lowest = lowest_lru_time(lru_times + set, cache->stride);
    for (uint32_t start = set, end = set + cache->stride;; start += 64) {
        uint64_t matches = 0;
        for (uint32_t i = 0; i < 64 && start + i < end; i += WAY_GROUP)
            matches |= (uint64_t)match_32(lru_times + start + i, lowest) << i;
        if (matches)
            return start + (uint32_t)__builtin_ctzll(matches);
    }
}

static inline void cache_touch(struct cache *cache, uint32_t slot, uint32_t clock) {
    if (__builtin_expect(cache->policy == POLICY_LRU, 1))
        cache->lru_times[slot] = clock;
    else
        cache_touch_by_policy(cache, slot, clock);
}

/* Chooses the slot for a new tag and sets its LRU time. The caller deals with the old tag, and stores the
 * new. */
static inline uint32_t cache_place(struct cache *cache, uint32_t set, uint32_t clock) {
    if (__builtin_expect(cache->policy != POLICY_LRU, 0))
        return cache_place_by_policy(cache, set, clock);
    uint32_t slot = cache_lowest(cache, set);
    cache->lru_times[slot] = clock;
    return slot;
}
