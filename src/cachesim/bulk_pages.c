/*
 * The pass for a fully associative TLB, whose tags are kept with the oldest first.
 *
 * It goes by rounds, each of which uses no more pages than the TLB holds. Only a page's first use in a round
 * can then miss, and it evicts the oldest page that the round has not used yet. Only a page's last use tells
 * where it stands afterwards. Every use leaves a mark for its page, and the mark that it finds tells all that.
 *
 * A mark's index and its high bits together are the page. Its low bits are the page's place in the TLB, from 1;
 * or FIRST_USE plus the place of the part. A page with neither has the mark 0.
 */
#include "cachesim/portion.h"

#include <string.h>

enum { PLACE_BITS = 12, PLACE_MASK = (1 << PLACE_BITS) - 1, FIRST_USE = 256, INDEX_BITS = 16, STIR = 0x9e37 };

_Static_assert(WIDE_TLB_LIMIT + 1 < FIRST_USE && FIRST_USE + PADDED_PARTS <= PLACE_MASK, "a mark's low bits");

typedef uint32_t numbers __attribute__((vector_size(64)));
typedef int16_t short_numbers __attribute__((vector_size(64)));
__extension__ typedef unsigned __int128 way_set;

struct round {
    struct portion *portion;
    struct page_marks *table;
    struct side *side;
    uint64_t first_page;
    size_t start, end;
    size_t count; /* of first uses */
    uint32_t places[WIDE_TLB_LIMIT + LANES];
};

struct marking {
    numbers indices, high_bits;
};

/* For sixteen pages, each of which lies `shift` bits up in its word. */
INLINE struct marking marking_of(const uint64_t *words, unsigned shift) {
    __m512i low = _mm512_maskz_loadu_epi64(0xff, words), high = _mm512_maskz_loadu_epi64(0xff, words + 8);
    __m512i evens = _mm512_add_epi32(places_from(0), places_from(0));
    numbers pages = (numbers)_mm512_permutex2var_epi32(_mm512_srli_epi64(low, shift), evens,
                                                       _mm512_srli_epi64(high, shift));
    numbers high_bits = (numbers)_mm512_permutex2var_epi32(_mm512_srli_epi64(low, shift + INDEX_BITS), evens,
                                                           _mm512_srli_epi64(high, shift + INDEX_BITS));
    /* Arrays are often a power of two apart. */
    numbers stirred = (numbers)_mm512_mullo_epi16((__m512i)high_bits, _mm512_set1_epi32(STIR));
    return (struct marking){(pages + stirred) % MARK_COUNT, high_bits << PLACE_BITS};
}

static void clear_marks(struct page_marks *table, size_t ways) {
#pragma GCC unroll 8
    for (size_t i = 0; i < ways; i++)
        table->marks[table->in_use[i]] = 0;
}

/* Empty ways, and pages of other spaces, get no mark. */
static void mark_tlb(const struct round *round) {
    struct page_marks *table = round->table;
    size_t ways = round->side->tlb.ways;
    _Alignas(64) uint64_t tags[WIDE_TLB_LIMIT + LANES];
    _Alignas(64) uint32_t marks[WIDE_TLB_LIMIT];
    __m512i first = spread_64(round->first_page), span = spread_64(REQUEST_ADDRESS_MASK >> PAGE_BITS);
    for (size_t i = 0; i < ways + WAY_GROUP; i += WAY_GROUP)
        _mm512_store_si512(tags + i, _mm512_maskz_loadu_epi64(i < ways ? 0xff : 0, round->side->tlb.tags + i));
    for (size_t i = 0; i < ways; i += LANES) {
        struct marking marking = marking_of(tags + i, 0);
        __mmask16 is_own = _mm512_kunpackb(_mm512_cmple_epu64_mask(_mm512_load_si512(tags + i + 8) - first, span),
                                           _mm512_cmple_epu64_mask(_mm512_load_si512(tags + i) - first, span));
        _mm512_storeu_si512(table->in_use + i, _mm512_mask_mov_epi32(_mm512_set1_epi32(MARK_COUNT), is_own,
                                                                     (__m512i)marking.indices));
        _mm512_store_si512(marks + i, (__m512i)marking.high_bits | places_from(i + 1));
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < ways; i++)
        table->marks[table->in_use[i]] = marks[i];
}

/* Goes on for as long as the round surely has room. */
static void mark_uses(struct round *round) {
    struct portion *portion = round->portion;
    uint32_t *table = round->table->marks, *indices = portion->places, *marks = portion->other_places;
    uint32_t *found = (uint32_t *)portion->words;
    size_t count = 0, start = round->start, most = round->side->tlb.ways - LANES, end = portion->count;
    for (; start < end && count <= most; start += LANES) {
#pragma GCC unroll 16
        for (size_t i = start; i < start + LANES; i++) {
            uint32_t *mark = &table[indices[i]], before = found[i] = *mark;
            *mark = marks[i];
            count += (before & PLACE_MASK) < FIRST_USE;
        }
    }
    round->end = start;
}

/* Returns false if two pages have met at one index. */
static bool list_first_uses(struct round *round) {
    const uint32_t *found = (uint32_t *)round->portion->words, *marks = round->portion->other_places;
    size_t count = 0;
    __mmask16 clashes = 0;
    for (size_t start = round->start, end = round->end; start < end; start += LANES) {
        __m512i before = _mm512_load_si512(found + start);
        __mmask16 is_first = _mm512_testn_epi32_mask(before, _mm512_set1_epi32(PLACE_MASK & -FIRST_USE));
        clashes |= _mm512_mask_test_epi32_mask(_mm512_test_epi32_mask(before, before),
                                               before ^ _mm512_load_si512(marks + start),
                                               _mm512_set1_epi32(~PLACE_MASK));
        count = append_32(round->places, count, is_first, places_from(start));
    }
    round->count = count;
    return !clashes;
}

/* Returns the ways whose pages the round has neither used nor evicted. */
static way_set judge_first_uses(const struct round *round) {
    way_set idle = ~(way_set)0 >> (WIDE_TLB_LIMIT - round->side->tlb.ways);
    const uint32_t *found = (uint32_t *)round->portion->words;
    uint8_t *fates = round->portion->fates;
    uint64_t misses = 0;
    for (size_t i = 0, count = round->count; i < count; i++) {
        uint32_t way = (found[round->places[i]] & PLACE_MASK) - 1;
        uint64_t bit = UINT64_C(1) << way % 64;
        way_set own = idle & ((way_set)(bit & -(uint64_t)(way / 64 == 1)) << 64 | (bit & -(uint64_t)(way < 64)));
        bool missed = !own;
        idle = (idle ^ own) & (idle - missed);
        fates[round->places[i]] |= (uint8_t)(missed << LEVEL_DTLB);
        misses += missed;
    }
    round->side->tlb_misses += misses;
    return idle;
}

/* The used pages are sorted by counting, since any branch on their order would be mispredicted. */
static void reorder(const struct round *round, way_set idle) {
    enum { VECTORS = WIDE_TLB_LIMIT * sizeof(int16_t) / sizeof(short_numbers) };
    const struct portion *portion = round->portion;
    uint64_t *tags = round->side->tlb.tags, kept[WIDE_TLB_LIMIT + WAY_GROUP];
    size_t count = round->count, ways = round->side->tlb.ways, kept_count = 0;
    union {
        int16_t each[WIDE_TLB_LIMIT];
        short_numbers vectors[VECTORS];
    } last = {0}, places = {0};
    for (size_t i = 0; i < count; i++)
        last.each[i] = (int16_t)(round->table->marks[portion->places[round->places[i]]] & PLACE_MASK);
    for (size_t i = 0; i < ways; i += WAY_GROUP, idle >>= WAY_GROUP)
        kept_count = append_64(kept, kept_count, (__mmask8)idle, _mm512_load_si512(tags + i));
    memcpy(tags, kept, kept_count * sizeof *tags);
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 4
        for (size_t vector = 0; vector < VECTORS; vector++)
            places.vectors[vector] -= (last.each[i] - last.vectors[vector]) >> 15;
    for (size_t i = 0; i < count; i++)
        tags[kept_count + (size_t)places.each[i]] =
            round->first_page + (request_address(portion->parts[round->places[i]]) >> PAGE_BITS);
}

static void take_one_by_one(const struct round *round) {
    struct cache *tlb = &round->side->tlb;
    for (size_t i = round->start; i < round->end; i++) {
        uint64_t page = round->first_page + (request_address(round->portion->parts[i]) >> PAGE_BITS);
        uint32_t way = tlb->ways;
        round->table->marks[round->portion->places[i]] = 0;
        while (way && tlb->tags[way - 1] != page)
            way--;
        if (!way) {
            round->portion->fates[i] |= 1 << LEVEL_DTLB;
            round->side->tlb_misses++;
            way = 1;
        }
        memmove(tlb->tags + way - 1, tlb->tags + way, (tlb->ways - way) * sizeof *tlb->tags);
        tlb->tags[tlb->ways - 1] = page;
    }
}

size_t pass_wide_tlb(struct portion *portion, struct page_marks *marks) {
    struct core *core = portion->core;
    struct round round;
    size_t by_hand = 0;
    round.portion = portion;
    round.table = marks;
    round.side = &core->sides[SIDE_DATA];
    round.first_page = core->first_line >> (PAGE_BITS - LINE_BITS);
    if (marks->core != core || marks->first_line != core->first_line) {
        clear_marks(marks, round.side->tlb.ways);
        mark_tlb(&round);
        marks->core = core;
        marks->first_line = core->first_line;
    }
    for (size_t start = 0; start < portion->count; start += LANES) {
        struct marking marking = marking_of(portion->parts + start, PAGE_BITS);
        _mm512_store_si512(portion->places + start, (__m512i)marking.indices);
        _mm512_store_si512(portion->other_places + start,
                           (__m512i)marking.high_bits | places_from(FIRST_USE + start));
    }
    for (round.start = 0; round.start < portion->count; round.start = round.end) {
        mark_uses(&round);
        if (list_first_uses(&round)) {
            reorder(&round, judge_first_uses(&round));
        } else {
            take_one_by_one(&round);
            by_hand += round.end - round.start;
        }
        clear_marks(marks, round.side->tlb.ways);
        mark_tlb(&round);
    }
    return by_hand;
}
