#include "trace/delta.h"
#include "trace/delta_vectors.h"

#include <pthread.h>
#include <string.h>

/* Tuned on the logs of gzip, xz, sqlite3 and python3. */
enum {
    HASH_BITS = 12,
    TOLERATED_CHANGES = 12, /* in a window, before another distance is sought */
    STEP_AFTER_SEARCH = 8,
    RUN_COST = 3,
    RUN_LIMIT = 0x7fff,
};

static struct delta_shuffles shuffles;

static void fill_shuffles(void) {
    memset(&shuffles, -1, sizeof shuffles);
    for (unsigned mask = 0; mask < 256; mask++) {
        for (uint8_t place = 0, rank = 0; place < 8; place++) {
            if (!(mask >> place & 1))
                continue;
            shuffles.gather_bytes[mask][rank] = place;
            shuffles.spread_bytes[mask][place] = rank;
            for (int half = 0; mask < 16 && half < 2; half++) {
                shuffles.gather_words[mask][2 * rank + half] = 2 * place + half;
                shuffles.spread_words[mask][2 * place + half] = 2 * rank + half;
            }
            rank++;
        }
    }
}

const struct delta_shuffles *delta_shuffles(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_shuffles);
    return &shuffles;
}

bool delta_is_fast(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

VECTORISED static uint32_t equal_bytes(__m256i one, __m256i other) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(one, other));
}

/* How far back `hash` was last seen, if that can be used at `at`. */
static inline size_t recall(uint16_t *places, size_t hash, size_t place, size_t at) {
    size_t distance = (uint16_t)(place - places[hash]);
    places[hash] = (uint16_t)place;
    return distance - DELTA_WINDOW <= at - DELTA_WINDOW ? distance : DELTA_WINDOW;
}

/* The better of `best` and this distance, each with its score above its low 16 bits. */
VECTORISED static inline uint32_t consider(uint32_t best, __m256i window, const uint8_t *at, size_t distance,
                                           unsigned bonus) {
    uint32_t scored =
        (count_bits(equal_bytes(window, load_vector(at - distance))) + bonus) << 16 | (uint32_t)distance;
    return scored > best ? scored : best;
}

/* Tries the last two distances, the last place with the same first value, and the last with the same layout
 * of zeros, which finds a loop whose values all change. */
VECTORISED static inline size_t choose_distance(uint16_t *places, const uint8_t *bytes, size_t at,
                                                size_t current, size_t previous) {
    __m256i window = load_vector(bytes + at);
    uint32_t zeros = equal_bytes(window, _mm256_setzero_si256());
    size_t value_at = at + (size_t)__builtin_ctz((~zeros & zeros << 1) | 1 << 15);
    uint64_t value;
    memcpy(&value, bytes + value_at, sizeof value);
    size_t by_value =
        recall(places, (value << 16) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HASH_BITS), value_at, at);
    size_t by_layout = recall(places, zeros * UINT32_C(0x9e3779b1) >> (32 - HASH_BITS), at, at);
    uint32_t best = consider(0, window, bytes + at, current, RUN_COST);
    best = consider(best, window, bytes + at, previous, 1);
    best = consider(best, window, bytes + at, by_value, 0);
    return (uint16_t)consider(best, window, bytes + at, by_layout, 0);
}

/* Writes without a branch, and keeps what it wrote only if `ends`. */
static inline uint8_t *put_run(uint8_t *out, size_t distance, size_t length, bool ends) {
    for (; __builtin_expect(length > RUN_LIMIT, false) && ends; length -= RUN_LIMIT)
        out = mempcpy(out, &(uint32_t){(uint32_t)distance | UINT32_C(0xffff0000)}, sizeof(uint32_t));
    size_t is_long = length >= 0x80;
    memcpy(out, &(uint32_t){(uint32_t)(distance | is_long << 16 | length << 17)}, sizeof(uint32_t));
    return out + ((3 + is_long) & -(size_t)ends);
}

VECTORISED static inline __m256i subtract(uint8_t *residue, const uint8_t *bytes, size_t at,
                                          size_t distance) {
    __m256i difference = _mm256_sub_epi8(load_vector(bytes + at), load_vector(bytes + at - distance));
    _mm256_storeu_si256((void *)(residue + at), difference);
    return difference;
}

/* Fills in `residue`, and returns the end of the runs. */
VECTORISED static uint8_t *find_runs(const uint8_t *bytes, size_t size, uint8_t *out, uint8_t *residue) {
    uint16_t places[1 << HASH_BITS] = {0};
    size_t at = DELTA_WINDOW, run_start = at, distance = DELTA_WINDOW, previous = distance;
    while (at + 2 * DELTA_WINDOW <= size) {
        uint32_t changes = ~equal_bytes(subtract(residue, bytes, at, distance), _mm256_setzero_si256());
        if (count_bits(changes) <= TOLERATED_CHANGES) {
            at += DELTA_WINDOW;
            continue;
        }
        at +=
            (size_t)__builtin_ctz(changes); /* at most 19, so the step below stays clear of the last window */
        size_t chosen = choose_distance(places, bytes, at, distance, previous);
        bool ends = chosen != distance;
        out = put_run(out, distance, at - run_start, ends);
        run_start = ends ? at : run_start;
        previous = ends ? distance : previous;
        distance = chosen;
        subtract(residue, bytes, at, distance);
        at += STEP_AFTER_SEARCH;
    }
    memcpy(residue, bytes, size < DELTA_WINDOW ? size : DELTA_WINDOW);
    if (at < size)
        memcpy(residue + at, bytes + at, size - at);
    return at > run_start ? put_run(out, distance, at - run_start, true) : out;
}

VECTORISED static inline unsigned keep_nonzero_words(__m256i words, uint8_t **kept) {
    unsigned mask =
        15 ^ (unsigned)_mm256_movemask_pd((__m256d)_mm256_cmpeq_epi64(words, _mm256_setzero_si256()));
    _mm256_storeu_si256((void *)*kept,
                        _mm256_permutevar8x32_epi32(words, load_vector(shuffles.gather_words[mask])));
    *kept += 8 * count_bits(mask);
    return mask;
}

/* Moves the words that are not zero to the front, and returns how many there are. */
VECTORISED static size_t drop_zero_words(uint8_t *residue, size_t size, uint8_t *map) {
    uint8_t *kept = residue;
    memset(residue + size, 0, 64);
    for (size_t at = 0; at < size; at += 64) {
        __m256i first = load_vector(residue + at), second = load_vector(residue + at + 32);
        unsigned low = keep_nonzero_words(first, &kept), high = keep_nonzero_words(second, &kept);
        *map++ = (uint8_t)(low | high << 4);
    }
    memset(kept, 0, 32);
    return (size_t)(kept - residue) / 8;
}

VECTORISED static uint8_t *drop_zero_bytes(const uint8_t *words, size_t count, uint8_t *maps) {
    uint8_t *out = maps + (count + 3) / 4 * 4;
    for (size_t i = 0; i < count; i += 4) {
        uint32_t masks = ~equal_bytes(load_vector(words + 8 * i), _mm256_setzero_si256());
        memcpy(maps + i, &masks, sizeof masks);
#pragma GCC unroll 4
        for (size_t j = 0; j < 4; j++) {
            size_t mask = (uint8_t)(masks >> 8 * j);
            shuffle_word(out, words + 8 * (i + j), shuffles.gather_bytes[mask]);
            out += count_bits(mask);
        }
    }
    return out;
}

size_t delta_pack(const uint8_t *bytes, size_t size, uint8_t *packed, uint8_t *scratch) {
    delta_shuffles();
    uint8_t *runs = packed + sizeof(uint32_t), *word_map = find_runs(bytes, size, runs, scratch);
    memcpy(packed, &(uint32_t){(uint32_t)(word_map - runs)}, sizeof(uint32_t));
    size_t word_count = drop_zero_words(scratch, size, word_map);
    return (size_t)(drop_zero_bytes(scratch, word_count, word_map + (size + 63) / 64) - packed);
}
