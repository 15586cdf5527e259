/* The requests that go through the passes of bulk.h together. The passes are built for AVX-512 alone. */
#pragma once

#include "cachesim/bulk.h"
#include "cachesim/core.h"

#include <immintrin.h>

enum {
    LINE_BITS = 6,
    PAGE_BITS = 12,
    LANES = 16,
    PORTION_REQUESTS = 1792,
    PART_LIMIT = 2 * PORTION_REQUESTS,
    PADDED_PARTS = PART_LIMIT + 4 * LANES + 8, /* the last term keeps the arrays out of step */
};

/* Beside the bits of the levels that missed: the long way must look at the part. */
enum { FOREIGN = 1 << LEVEL_COUNT };

struct portion {
    struct core *core;
    size_t count;
    /* Each lies in one line. The last is repeated, to fill a whole number of vectors. */
    _Alignas(64) request parts[PADDED_PARTS];
    _Alignas(64) uint32_t notes[PADDED_PARTS];
    _Alignas(64) uint8_t fates[PADDED_PARTS];
    /* These are any pass's own. */
    _Alignas(64) uint64_t words[PADDED_PARTS];
    _Alignas(64) uint32_t places[PADDED_PARTS], other_places[PADDED_PARTS];
    _Alignas(64) __mmask16 ways[PADDED_PARTS];
};

/* The fewest and the most entries of a fully associative TLB that pass_wide_tlb takes. */
enum { WIDE_TLB_LEAST = LANES, WIDE_TLB_LIMIT = 128, MARK_COUNT = 1 << 16 };

/* See bulk_pages.c. */
struct page_marks {
    const struct core *core; /* whose TLB they show; or NULL */
    uint64_t first_line;     /* of that core's space then */
    uint32_t in_use[WIDE_TLB_LIMIT];
    uint32_t marks[MARK_COUNT + 1]; /* the last is never read */
};

/* Each notes its misses in `fates`, and the first FOREIGN too. The last returns how many parts it had to take
 * one by one. */
void pass_first_level(struct portion *portion);
void pass_narrow_tlb(struct portion *portion);
size_t pass_wide_tlb(struct portion *portion, struct page_marks *marks);

INLINE bool is_foreign(const struct core *core, request part) {
    return core->machine->users[user_index(part, core->user_salt)] != core->as_user;
}

#ifdef __AVX512F__
INLINE __m512i places_from(size_t first) {
    return _mm512_add_epi32(_mm512_set1_epi32((int)first),
                            _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

/* These write a whole vector, and return the new count. To compress into memory is slow on Zen 4. */
INLINE size_t append_32(uint32_t *list, size_t count, __mmask16 chosen, __m512i values) {
    _mm512_storeu_si512(list + count, _mm512_mask_compress_epi32(values, chosen, values));
    return count + (size_t)__builtin_popcount(chosen);
}

INLINE size_t append_64(uint64_t *list, size_t count, __mmask8 chosen, __m512i values) {
    _mm512_storeu_si512(list + count, _mm512_mask_compress_epi64(values, chosen, values));
    return count + (size_t)__builtin_popcount(chosen);
}

INLINE __m512i spread_64(uint64_t value) {
    return _mm512_set1_epi64((long long)value);
}
#endif
