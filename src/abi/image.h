/*
 * An image: one module's units in one mode. The file is a header, an index, then units, and only grows.
 * Processes map it at a fixed distance from the module, just above their private data for its units, so
 * nothing in it needs fixing up. Nothing in it is trusted either: a unit is checksummed before it first runs.
 */
#pragma once

#include "abi/unit.h"

enum {
    IMAGE_PAGE = 4096,
    IMAGE_INDEX = 64,       /* file offset of the buckets: u32 offsets of entries, newest first */
    IMAGE_BUCKET_SHIFT = 6, /* a bucket serves this many address bits of code, so lookups stay local */
    IMAGE_DATA_RATIO = 16,  /* the unit at offset N has its data at N / 16 */
    IMAGE_ARENAS = 2,       /* quiet images lie in the second, so that a run can have two modes; the
 largest images, of MODE_DEFINEDNESS, take both */
};

struct image_layout {
    uint64_t code_start, code_end; /* the module's, as link-time addresses */
    int64_t address;               /* of the file's first byte, likewise */
    uint64_t capacity;             /* of the file */
};

struct image_header {
    char magic[8];
    struct image_layout layout;
    uint64_t least_size; /* a shorter file has been cut */
};

/* Room for all of a module's code, as far as 32-bit displacements reach. 0 if they cannot. */
static inline uint64_t image_capacity(uint64_t code_size, uint64_t span) {
    const uint64_t reach = (2ULL << 30) - (16 << 20), grain = (uint64_t)IMAGE_PAGE * IMAGE_DATA_RATIO;
    uint64_t wanted = code_size * 20 + (1 << 20);
    uint64_t most =
        span < reach ? (reach - span) / IMAGE_ARENAS / (IMAGE_DATA_RATIO + 1) * IMAGE_DATA_RATIO : 0;
    return (wanted < most ? wanted : most) / grain * grain;
}

static inline uint64_t image_arena_size(uint64_t capacity) {
    return capacity + capacity / IMAGE_DATA_RATIO;
}

/* Distances to try for a module that has no room beside it. Neighbours start at different ones, and a module
 * tries the same ones in each run, so that its image is used again. Close neighbours can take all of a
 * round's places, so each later round tries a little further off. */
enum { FAR_GAP_STEPS = 58, FAR_GAP_ROUNDS = 16, FAR_GAP_ATTEMPTS = FAR_GAP_STEPS * FAR_GAP_ROUNDS };
enum { LARGE_CODE = 16 << 20 };

static inline uint64_t image_far_gap(uint64_t code_size, unsigned attempt) {
    const uint64_t step = 32 << 20, usually_taken = 7, first_choices = 13;
    uint64_t first = usually_taken + (code_size < LARGE_CODE ? code_size / IMAGE_PAGE % first_choices : 0);
    return (1 + (first + attempt) % FAR_GAP_STEPS) * step + attempt / FAR_GAP_STEPS * (step / FAR_GAP_ROUNDS);
}

static inline uint64_t image_bucket_offset(const struct image_layout *layout, uint64_t address) {
    return IMAGE_INDEX + ((address - layout->code_start) >> IMAGE_BUCKET_SHIFT) * sizeof(uint32_t);
}

/* In four chains, since each step must wait for the one before. */
USES_CRC static inline uint32_t unit_checksum(const struct unit_header *unit) {
    typedef uint64_t __attribute__((may_alias)) word;
    const word *words = (const word *)unit;
    uint64_t a = unit->size, b = crc_word(0, words[1]), c = crc_word(0, words[2]), d = crc_word(0, words[3]);
    for (size_t i = 4; i + 4 <= unit->size / sizeof *words; i += 4) {
        __builtin_prefetch(&words[i + 256]);
        a = crc_word(a, words[i]);
        b = crc_word(b, words[i + 1]);
        c = crc_word(c, words[i + 2]);
        d = crc_word(d, words[i + 3]);
    }
    return (uint32_t)crc_word(crc_word(0, a << 32 | b), c << 32 | d);
}

/* Whether a unit that image_find() led to is whole, and fits this machine. */
static inline bool unit_is_usable(const struct unit_header *unit) {
    return unit->checksum == unit_checksum(unit) &&
           (!unit->state_components || unit->state_components == saved_state_components());
}

/* The newest entry for a link-time address, or NULL. Whatever the file holds, this reads only its first
 * `size` bytes, and the entry's unit lies within them. */
static inline const struct unit_entry *image_find(const uint8_t *file, uint64_t size,
                                                  const struct image_layout *layout, uint64_t address,
                                                  bool is_stepwise) {
    if (address < layout->code_start || address >= layout->code_end)
        return NULL;
    uint64_t offset =
        __atomic_load_n((const uint32_t *)(file + image_bucket_offset(layout, address)), __ATOMIC_ACQUIRE);
    while (offset && offset % 4 == 0 && offset + sizeof(struct unit_entry) <= size) {
        const struct unit_entry *entry = (const struct unit_entry *)(file + offset);
        if (entry->pc == (int64_t)(address - layout->code_start)) {
            uint64_t start = offset - entry->offset;
            if (entry->offset > offset || entry->offset < sizeof(struct unit_header) ||
                start % UNIT_ALIGNMENT)
                return NULL;
            uint64_t end = start + unit_of_entry(entry)->size;
            if (end > size || offset + sizeof *entry > end)
                return NULL;
            if (((unit_of_entry(entry)->mode & MODE_STEPWISE) != 0) == is_stepwise)
                return entry;
        }
        offset = entry->next < offset ? entry->next : 0;
    }
    return NULL;
}
