/* The definedness of memory. A byte's shadow says whether all, some or none of its bits are undefined. Which
 * ones, and their origins, are details in a sparse table. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

enum { DETAILS_SPAN = 64 << 10, ORIGIN_GRAIN = 4, ANY_UNDEFINED = 0xff & ~SHADOW_FORBIDDEN };

struct details {
    uint8_t bits[DETAILS_SPAN];
    struct origin origins[DETAILS_SPAN / ORIGIN_GRAIN];
};

/* They lie in the shadow of the allocator's tables, which has no other use. Number 0 stays blank. */
static struct details *details_of(uint64_t address, bool adds) {
    static uint32_t used;
    uint32_t *slot = (uint32_t *)area_start(AREA_DETAIL_INDEX) + address / DETAILS_SPAN;
    uint32_t number = __atomic_load_n(slot, __ATOMIC_RELAXED);
    if (!number && adds) {
        uint32_t added = __atomic_add_fetch(&used, 1, __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(slot, &number, added, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            number = added;
    }
    return (struct details *)page_up((uint64_t)shadow_of(reservation)) + number;
}

static struct origin *origin_slot(uint64_t address, bool adds) {
    return &details_of(address, adds)->origins[address % DETAILS_SPAN / ORIGIN_GRAIN];
}

static uint8_t bits_of(uint64_t address, uint8_t code, bool doubts_forbidden) {
    if (code == SHADOW_PARTIAL)
        return details_of(address, false)->bits[address % DETAILS_SPAN];
    return code > SHADOW_PARTIAL || (code && doubts_forbidden) ? UINT8_MAX : 0;
}

static struct origin origin_of(struct thread *thread, uint64_t address, unsigned size, const uint8_t *bits) {
    unsigned first = 0;
    while (!bits[first])
        first++;
    while (!bits[size - 1])
        size--;
    uint8_t code = *shadow_of(address + first);
    return code == SHADOW_FRESH || code == SHADOW_FORBIDDEN
               ? fresh_origin(thread, address + first, size - first)
               : *origin_slot(address + first, false);
}

bool load_bits(struct thread *thread, uint64_t address, unsigned size, bool doubts_forbidden, uint8_t *bits,
               struct origin *origin) {
    const uint8_t *codes = shadow_of(address);
    uint64_t any = 0;
    if (shadowed_size(address, size) < size)
        return false;
    if (ring_count)
        catch_up_with_rings();
    for (unsigned i = 0; i < size;) {
        uint64_t word = size - i >= 8 ? *(const any_word *)(codes + i) : SHADOW_PARTIAL;
        uint64_t whole = (word >> 7 & EVERY_BYTE) * UINT8_MAX;
        if (word & ~whole) {
            any |= bits[i] = bits_of(address + i, codes[i], doubts_forbidden);
            i++;
        } else {
            any |= *(any_word *)(bits + i) = whole;
            i += 8;
        }
    }
    if (any && checker.settings->tracks_origins)
        *origin = origin_of(thread, address, size, bits);
    return any;
}

/* Shadow that would not change is not written, so that it takes no memory. */
static void store_byte(uint64_t address, uint8_t bits) {
    uint8_t *shadow = shadow_of(address), code = !bits               ? SHADOW_DEFINED
                                                 : bits == UINT8_MAX ? SHADOW_UNDEFINED
                                                                     : SHADOW_PARTIAL;
    if (code == SHADOW_PARTIAL)
        details_of(address, true)->bits[address % DETAILS_SPAN] = bits;
    if (*shadow != code && *shadow != SHADOW_FORBIDDEN)
        *shadow = code;
}

void store_bits(uint64_t address, unsigned size, const uint8_t *bits, struct origin origin) {
    if (shadowed_size(address, size) < size)
        return;
    for (unsigned i = 0; i < size;) {
        any_word *codes = (any_word *)shadow_of(address + i);
        uint64_t word = size - i >= 8 ? *(const any_word *)(bits + i) : 1;
        if (word != (word & EVERY_BYTE) * UINT8_MAX || (*codes & EVERY_BYTE * SHADOW_FORBIDDEN)) {
            store_byte(address + i, bits[i]);
            i++;
            continue;
        }
        if (word | *codes)
            *codes = word & EVERY_BYTE * SHADOW_UNDEFINED;
        i += 8;
    }
    for (unsigned i = 0; checker.settings->tracks_origins && i < size; i++)
        if (bits[i])
            *origin_slot(address + i, true) = origin;
}

uint64_t defined_bytes(uint64_t address, uint64_t size) {
    uint64_t shadowed = checker.settings->ignores_undefined ? 0 : shadowed_size(address, size);
    if (ring_count)
        catch_up_with_rings();
    uint64_t defined = shadow_span(address, shadowed, ANY_UNDEFINED);
    return defined < shadowed ? defined : size;
}

struct origin origin_at(struct thread *thread, uint64_t address) {
    struct origin origin = {0};
    load_bits(thread, address, 1, false, &(uint8_t){0}, &origin);
    return origin;
}

void define_bytes(uint64_t address, uint64_t size) {
    size = checker.settings->ignores_undefined ? 0 : shadowed_size(address, size);
    while (size) {
        uint64_t skipped = shadow_span(address, size, ANY_UNDEFINED);
        uint64_t run = shadow_allowed(address + skipped, lesser(size - skipped, PAGE));
        shadow_allow(address + skipped, run);
        address += skipped + run;
        size -= skipped + run;
    }
}

bool write_defined(uint64_t address, const void *from, size_t size) {
    define_bytes(address, size);
    return write_program(address, from, size);
}

void undefine_bytes(uint64_t address, uint64_t size, struct origin origin) {
    union bits all;
    memset(&all, UINT8_MAX, sizeof all);
    size = checker.settings->ignores_undefined ? 0 : shadowed_size(address, size);
    for (uint64_t done = 0; done < size; done += sizeof all)
        store_bits(address + done, (unsigned)lesser(size - done, sizeof all), all.bytes, origin);
}

/* Where all the codes are the same, only origins can differ. */
static bool is_copied_already(uint64_t to, uint64_t from) {
    uint64_t codes = *(const any_word *)shadow_of(from);
    return codes == *(const any_word *)shadow_of(to) &&
           (!codes || (codes == EVERY_BYTE * SHADOW_FRESH && !checker.settings->tracks_origins));
}

/* In the order of a string instruction, which matters if the two overlap. */
void copy_definedness(struct thread *thread, uint64_t to, uint64_t from, uint64_t size, bool descends) {
    uint64_t distance = descends ? from - to : to - from;
    size = shadowed_size(to, size);
    if (defined_bytes(from, size) == size)
        return define_bytes(to, size);
    for (uint64_t done = 0, part; (part = lesser(size - done, distance < 8 ? 1 : 8)); done += part) {
        uint64_t offset = descends ? size - done - part : done;
        uint8_t bits[8] = {0};
        struct origin origin = {0};
        if (part == 8 && is_copied_already(to + offset, from + offset))
            continue;
        load_bits(thread, from + offset, (unsigned)part, false, bits, &origin);
        store_bits(to + offset, (unsigned)part, bits, origin);
    }
}
