/*
 * The passes for narrow sets, whose tags are kept with the newest first. Most parts want the tag that their
 * set's last one did, and change nothing. So those are sifted out first.
 */
#include "cachesim/portion.h"

#include "cachesim/visit.h"

/* Gives each part, in `words`, the one before it in its set, or 0. */
INLINE void find_forerunners(struct portion *portion, unsigned shift, uint64_t set_mask) {
    request latest[EXPRESS_SETS] = {0};
    for (size_t start = 0; start < portion->count; start += LANES) {
#pragma GCC unroll 16
        for (size_t i = start; i < start + LANES; i++) {
            request part = portion->parts[i], *place = &latest[part >> shift & set_mask];
            portion->words[i] = *place;
            *place = part;
        }
    }
}

/* Of eight parts from `start`. */
struct changes {
    __mmask8 of_tag, to_writing;
};

INLINE struct changes changes_at(const struct portion *portion, size_t start, unsigned shift) {
    __m512i parts = _mm512_load_si512(portion->parts + start),
            before = _mm512_load_si512(portion->words + start);
    __m512i writing = spread_64((uint64_t)REQUEST_WRITE << REQUEST_ADDRESS_BITS);
    __mmask8 is_first = _mm512_testn_epi64_mask(before, before);
    return (struct changes){
        is_first | _mm512_test_epi64_mask(parts ^ before, spread_64(REQUEST_ADDRESS_MASK >> shift << shift)),
        _mm512_test_epi64_mask(parts & ~before, writing)};
}

/* Lists in `places` the parts that change their set's newest tag. If `writes` is given, it lists in
 * `other_places` those of the rest that write after a read. */
INLINE size_t sift(struct portion *portion, unsigned shift, uint64_t set_mask, size_t *writes) {
    size_t count = 0, write_count = 0;
    find_forerunners(portion, shift, set_mask);
    for (size_t start = 0, end = portion->count; start < end; start += LANES) {
        struct changes low = changes_at(portion, start, shift), high = changes_at(portion, start + 8, shift);
        __mmask16 changes = _mm512_kunpackb(high.of_tag, low.of_tag);
        count = append_32(portion->places, count, changes, places_from(start));
        if (writes)
            write_count = append_32(portion->other_places, write_count,
                                    _kandn_mask16(changes, _mm512_kunpackb(high.to_writing, low.to_writing)),
                                    places_from(start));
    }
    if (writes)
        *writes = write_count;
    return count;
}

/* Makes the tag its set's first. Returns a bit for the way that had it. The masks stay in their own registers,
 * since the next use of the set waits for them. */
INLINE __mmask16 promote(uint64_t *tags, uint32_t stride, __mmask16 all_ways, __m512i wanted) {
    __m512i low = _mm512_load_si512(tags);
    __m512i high = stride == WAY_GROUP ? low : _mm512_load_si512(tags + WAY_GROUP);
    __mmask16 found = stride == WAY_GROUP ? _mm512_cmpeq_epi64_mask(low, wanted)
                                          : _mm512_kunpackb(_mm512_cmpeq_epi64_mask(high, wanted),
                                                            _mm512_cmpeq_epi64_mask(low, wanted));
    /* With no way found this is all of them, and otherwise those up to it. */
    __mmask16 moving = _kand_mask16(_kxor_mask16(_kadd_mask16(found, all_ways), found), all_ways);
    _mm512_store_si512(tags, _mm512_mask_alignr_epi64(low, (__mmask8)moving, low, wanted, WAY_GROUP - 1));
    if (stride != WAY_GROUP)
        _mm512_store_si512(tags + WAY_GROUP,
                           _mm512_mask_alignr_epi64(high, (__mmask8)_kshiftri_mask16(moving, WAY_GROUP), high,
                                                    low, WAY_GROUP - 1));
    return found;
}

/* Puts the listed parts' lines in `words`, and notes which are foreign. */
static void find_lines(struct portion *portion, size_t count) {
    struct core *core = portion->core;
    struct machine *machine = core->machine;
    uint64_t first_line = core->first_line;
    uint32_t salt = core->user_salt, as_user = core->as_user;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++) {
        size_t place = portion->places[i];
        request part = portion->parts[place];
        portion->words[i] = first_line + (request_address(part) >> LINE_BITS);
        if (unlikely(machine->users[user_index(part, salt)] != as_user)) {
            portion->fates[place] = FOREIGN;
            portion->words[i] = real_line(machine, core, core->space, portion->words[i]);
        }
    }
}

INLINE void promote_all(struct portion *portion, size_t count, const struct cache *cache, uint32_t stride,
                        enum level level) {
    uint64_t *tags = cache->tags, set_mask = cache->sets - 1;
    __mmask16 all_ways = _cvtu32_mask16((1U << cache->ways) - 1);
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++)
        _store_mask16(&portion->ways[i], promote(tags + (portion->words[i] & set_mask) * stride, stride, all_ways,
                                                 spread_64(portion->words[i])));
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        portion->fates[portion->places[i]] |= (uint8_t)(!portion->ways[i] << level);
}

void pass_first_level(struct portion *portion) {
    const struct core *core = portion->core;
    size_t writes = 0;
    /* Only another core can have left a line that this one holds unwritable. */
    size_t count = core->machine->lends_lower ? sift(portion, LINE_BITS, EXPRESS_SETS - 1, NULL)
                                              : sift(portion, LINE_BITS, EXPRESS_SETS - 1, &writes);
    const struct cache *cache = &core->sides[SIDE_DATA].cache;
    find_lines(portion, count);
    if (cache->stride == WAY_GROUP)
        promote_all(portion, count, cache, WAY_GROUP, LEVEL_L1D);
    else
        promote_all(portion, count, cache, 2 * WAY_GROUP, LEVEL_L1D);
    for (size_t i = 0; i < writes; i++)
        if (unlikely(is_foreign(core, portion->parts[portion->other_places[i]])))
            portion->fates[portion->other_places[i]] = FOREIGN;
}

void pass_narrow_tlb(struct portion *portion) {
    struct side *side = &portion->core->sides[SIDE_DATA];
    uint64_t first_page = portion->core->first_line >> (PAGE_BITS - LINE_BITS);
    size_t count = sift(portion, PAGE_BITS, side->tlb.sets - 1, NULL), misses = 0;
    for (size_t i = 0; i < count; i++)
        portion->words[i] = first_page + (request_address(portion->parts[portion->places[i]]) >> PAGE_BITS);
    promote_all(portion, count, &side->tlb, WAY_GROUP, LEVEL_DTLB);
    for (size_t i = 0; i < count; i++)
        misses += !portion->ways[i];
    side->tlb_misses += misses;
}
