/* Splits queued requests into parts, takes those through the passes, and writes their outcomes in order. */
#include "cachesim/portion.h"

#include "cachesim/shortcut.h"

#include <string.h>

static uint32_t site_of(uint32_t note) {
    return _pext_u32(note, UINT16_MAX | REQUEST_PLACE_MASK >> 32);
}

static void add_part(struct portion *portion, request part, uint32_t note) {
    portion->parts[portion->count] = part;
    portion->notes[portion->count++] = note;
}

__attribute__((noinline)) static void split_one_by_one(struct portion *portion, const struct queued *queued,
                                                       size_t count) {
    for (const struct queued *end = queued + count; queued < end; queued++) {
        request what = (uint64_t)queued->note << 32 & ~REQUEST_ADDRESS_MASK;
        request plain = what << (64 - REQUEST_SIZE_SHIFT) >> (64 - REQUEST_SIZE_SHIFT);
        uint64_t address = request_address(queued->address), size = request_size(what);
        uint64_t first = 64 - address % 64 < size ? 64 - address % 64 : size;
        add_part(portion, plain | address | (first - 1) << REQUEST_SIZE_SHIFT, queued->note);
        add_part(portion, plain | (address + first) | (size - first - 1) << REQUEST_SIZE_SHIFT, queued->note);
        portion->count -= first == size || address + first > REQUEST_ADDRESS_MASK;
    }
}

/* As IS_FOLLOWED. */
INLINE __mmask8 are_followed(__m512i addresses) {
    __m512i turns = _mm512_srli_epi32(
        _mm512_mul_epu32(addresses & spread_64(TURN_BITS(LINE_BITS)), spread_64(TURN_FACTOR)),
        32 - SAMPLING_BITS_LIMIT);
    return _mm512_testn_epi64_mask(_mm512_srli_epi64(addresses, LINE_BITS) + turns,
                                   spread_64((1 << SAMPLING_BITS_LIMIT) - 1));
}

/* Lists in `words` the addresses that the reuse analysis follows, and returns how many they are. */
static size_t split(struct portion *portion, const struct queued *queue, size_t count) {
    const __m512i of_addresses = _mm512_setr_epi32(0, 1, 3, 4, 6, 7, 9, 10, 12, 13, 15, 16, 18, 19, 21, 22);
    const __m512i of_notes = _mm512_setr_epi32(2, 2, 5, 5, 8, 8, 11, 11, 14, 14, 17, 17, 20, 20, 23, 23);
    size_t followed = 0, parts = 0;
    for (size_t done = 0; done < count; done += 8) {
        size_t here = count - done < 8 ? count - done : 8;
        __m512i low = _mm512_loadu_si512(queue + done), high = _mm512_loadu_si512((char *)(queue + done) + 64);
        __m512i notes = _mm512_permutex2var_epi32(low, of_notes, high);
        __m512i requests =
            _mm512_mask_mov_epi16(_mm512_permutex2var_epi32(low, of_addresses, high), 0x88888888, notes);
        __m512i ends = requests + _mm512_srli_epi64(requests, REQUEST_SIZE_SHIFT);
        __mmask8 is_here = (__mmask8)_bzhi_u32(UINT8_MAX, (unsigned)here);
        followed = append_64(portion->words, followed, are_followed(requests) & is_here, requests);
        _mm512_storeu_si512(portion->parts + parts, requests);
        _mm256_storeu_si256((__m256i *)(portion->notes + parts), _mm512_cvtepi64_epi32(notes));
        if (unlikely(_mm512_test_epi64_mask(requests ^ ends, spread_64(1 << LINE_BITS)))) {
            portion->count = parts;
            split_one_by_one(portion, queue + done, here);
            parts = portion->count;
        } else {
            parts += here;
        }
    }
    portion->count = parts;
    for (size_t i = 0; i < LANES; i++)
        portion->parts[parts + i] = portion->parts[parts - 1];
    return followed;
}

static size_t list_fateful(struct portion *portion, size_t first) {
    size_t count = 0;
    for (size_t start = first, end = portion->count; start < end; start += LANES) {
        __m128i fates = _mm_loadu_si128((const __m128i *)(portion->fates + start));
        count = append_32(portion->places, count, _mm_test_epi8_mask(fates, fates), places_from(start));
    }
    return count;
}

/* Stops after a part whose line is watched, unless `sees_all`. Returns the place that it has reached. */
static size_t write_outcomes(struct bulk *bulk, size_t first, bool sees_all) {
    struct portion *portion = bulk->portion;
    struct machine *machine = bulk->machine;
    struct outcome *next = machine->next_outcome, *last = machine->last_outcome;
    for (size_t i = 0, count = list_fateful(portion, first); i < count; i++) {
        size_t place = portion->places[i];
        uint8_t fate = portion->fates[place];
        struct outcome outcome = {.part = portion->parts[place],
                                  .site = site_of(portion->notes[place]),
                                  fate,
                                  CAUSE_CAPACITY,
                                  (uint8_t)((fate >> LEVEL_L1D & 1) * OUTCOME_PENDING)};
        if (!unlikely(fate & FOREIGN || next >= last)) {
            *next++ = outcome;
            continue;
        }
        machine->next_outcome = next;
        bulk->effort.foreign_parts += fate / FOREIGN;
        if (!(fate & FOREIGN))
            add_outcome(machine, outcome);
        else if (finish_visit_avx2(portion->core, outcome.part, outcome.site, fate % FOREIGN) && !sees_all)
            return place + 1;
        next = machine->next_outcome;
        last = machine->last_outcome;
    }
    machine->next_outcome = next;
    return portion->count;
}

static void carry_out(struct bulk *bulk, const struct queued *queue, size_t count) {
    struct portion *portion = bulk->portion;
    struct core *core = portion->core;
    struct recent_lines *recent = &bulk->machine->recent;
    for (size_t i = 0, followed = split(portion, queue, count); recent->reuse && i < followed; i++)
        recent_use(recent, core->space, request_address(portion->words[i]), ++bulk->machine->clock);
    memset(portion->fates, 0, portion->count + 2 * LANES);
    pass_first_level(portion);
    if (core->sides[SIDE_DATA].has_one_wide_set)
        bulk->effort.parts_by_hand += pass_wide_tlb(portion, bulk->page_marks);
    else
        pass_narrow_tlb(portion);
    size_t reached = write_outcomes(bulk, 0, false);
    /* Each access to a watched line counts, even one that was sifted out. */
    for (size_t place = reached; place < portion->count; place++)
        portion->fates[place] |= is_foreign(core, portion->parts[place]) * FOREIGN;
    write_outcomes(bulk, reached, true);
}

void bulk_drain(struct bulk *bulk) {
    struct core *core = bulk->portion->core = bulk->machine->core;
    size_t count = (size_t)(bulk->next - bulk->queue);
    if (count && !core->is_sorted) {
        core_sort(core);
        bulk->page_marks->core = NULL;
        bulk->effort.parts_by_hand += EXPRESS_SLOTS;
    }
    for (size_t done = 0, size; done < count; done += size) {
        size = (count - done - 1) / ((count - done - 1) / PORTION_REQUESTS + 1) + 1;
        carry_out(bulk, bulk->queue + done, size);
    }
    bulk->next = bulk->queue;
}

void bulk_add(struct bulk *bulk, const struct strand *strand, size_t count) {
    struct machine *machine = bulk->machine;
    for (size_t i = 0; i < count; i++) {
        request what = strand->requests[i];
        uint32_t site = request_site(what, strand->sites + i);
        if (request_kind(what) != REQUEST_FETCH) {
            *bulk->next++ = (struct queued){what, queued_note(what, site)};
            bulk_make_room(bulk);
        } else if (!take_shortcut(machine->core, LINE_BITS, what, ++machine->clock)) {
            bulk_drain(bulk);
            visit_avx2(machine->core, what, site);
        }
    }
}

/* In a line of the core's own, elements after the first change nothing. */
void bulk_add_elements(struct bulk *bulk, request first, uint32_t site, uint64_t mask) {
    uint32_t size = request_size(first), note = queued_note(first, site);
    while (mask) {
        unsigned index = (unsigned)__builtin_ctzll(mask);
        uint64_t address = request_address(first + (uint64_t)index * size);
        uint64_t end = index + ((64 - address % 64) >> __builtin_ctz(size));
        *bulk->next++ = (struct queued){address, note};
        mask &= mask - 1;
        if (!is_foreign(bulk->machine->core, address))
            mask = end < 64 ? mask >> end << end : 0;
    }
}
