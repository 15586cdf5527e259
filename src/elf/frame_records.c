#include "elf/frame_records.h"

#include "base/numbers.h"

enum {
    POINTER_ULEB = 0x01,
    POINTER_2_BYTES = 0x02,
    POINTER_4_BYTES = 0x03,
    POINTER_IS_SIGNED = 0x08,
    POINTER_FROM_PC = 0x10,
    POINTER_FROM_HEADER = 0x30,
    POINTER_ORIGIN = 0x70,
};

enum { LETTER_LIMIT = 16 }; /* of an augmentation, which is read again for each description */

static uint64_t extend_sign(uint64_t value, unsigned bits) {
    return bits < 64 && value >> (bits - 1) ? value | ~UINT64_C(0) << bits : value;
}

uint64_t scan_pointer(struct scanner *in, uint8_t encoding, uint64_t displacement) {
    if (encoding == POINTER_OMITTED)
        return 0;
    uint64_t origin = (encoding & POINTER_ORIGIN) == POINTER_FROM_PC ? (uintptr_t)in->at + displacement : 0;
    unsigned format = encoding & POINTER_FORMAT & ~POINTER_IS_SIGNED;
    unsigned size = format == POINTER_2_BYTES ? 2 : format == POINTER_4_BYTES ? 4 : 8;
    uint64_t value =
        format == POINTER_ULEB ? scan_leb(in, encoding & POINTER_IS_SIGNED) : scan_fixed(in, size);
    return value ? origin + (encoding & POINTER_IS_SIGNED ? extend_sign(value, 8 * size) : value) : 0;
}

/* The record's contents, after its length. */
static struct scanner open_record(const struct frame_index *index, uint64_t address) {
    uint64_t offset = address - (uintptr_t)index->start;
    if (offset > (uint64_t)(index->end - index->start))
        return (struct scanner){index->end, index->end, true};
    struct scanner reader = {index->start + offset, index->end, false};
    return scan_block(&reader, scan_fixed(&reader, 4));
}

static void read_augmentation(const uint8_t *letters, struct scanner data, struct frame_description *found) {
    for (; *letters; letters++) {
        uint8_t encoding = *letters == 'R' || *letters == 'P' || *letters == 'L' ? scan_u8(&data) : 0;
        if (*letters == 'R')
            found->encoding = encoding;
        else if (*letters == 'L')
            found->table_encoding = encoding;
        else if (*letters == 'P')
            scan_pointer(&data, encoding, 0);
        found->is_signal |= *letters == 'S';
    }
}

static bool read_common(struct scanner common, struct frame_description *found, bool *has_data) {
    if (scan_fixed(&common, 4) != 0)
        return false;
    scan_u8(&common); /* the version */
    const uint8_t *letters = common.at;
    while (scan_u8(&common) && !common.has_failed)
        scan_require(&common, common.at - letters < LETTER_LIMIT);
    found->code_factor = scan_uleb(&common);
    found->data_factor = scan_sleb(&common);
    found->return_register = scan_uleb(&common);
    if (common.has_failed)
        return false;
    *has_data = *letters == 'z';
    if (*has_data)
        read_augmentation(letters, scan_block(&common, scan_uleb(&common)), found);
    found->common_program = common;
    return !common.has_failed && (*has_data || !*letters);
}

static bool read_description(const struct frame_index *index, struct scanner own,
                             struct frame_description *found) {
    *found = (struct frame_description){.table_encoding = POINTER_OMITTED};
    uint64_t here = (uintptr_t)own.at, back = scan_fixed(&own, 4);
    bool has_data;
    if (!back || !read_common(open_record(index, here - back), found, &has_data))
        return false;
    found->start = scan_pointer(&own, found->encoding, index->displacement);
    found->size = scan_pointer(&own, found->encoding & POINTER_FORMAT, 0);
    struct scanner data = scan_block(&own, has_data ? scan_uleb(&own) : 0);
    found->exception_table = scan_pointer(&data, found->table_encoding, index->displacement);
    found->own_program = own;
    return !own.has_failed;
}

bool frame_description_at(const struct frame_index *index, uint64_t pc, struct frame_description *found) {
    uint64_t base = (uintptr_t)index->base;
    size_t low = PARTITION_POINT(i, index->count, index->entries[i].pc <= (int64_t)(pc - base));
    return low &&
           read_description(index, open_record(index, base + (uint64_t)index->entries[low - 1].description),
                            found) &&
           pc - found->start < found->size;
}

bool frame_index_from_header(struct frame_index *index, const uint8_t *header) {
    struct scanner reader = {header, index->end, false};
    uint64_t version = scan_u8(&reader);
    uint8_t frames_encoding = scan_u8(&reader), count_encoding = scan_u8(&reader);
    if (version != 1 || scan_u8(&reader) != (POINTER_FROM_HEADER | POINTER_IS_SIGNED | POINTER_4_BYTES))
        return false;
    scan_pointer(&reader, frames_encoding, 0);
    uint64_t count = scan_pointer(&reader, count_encoding, 0);
    if (count > (uint64_t)(reader.end - reader.at) / sizeof *index->entries || (uintptr_t)reader.at % 4)
        return false;
    index->base = header;
    index->entries = (const void *)reader.at;
    index->count = count;
    return true;
}

/* Shell's sort, since linkers leave the records nearly in order and there is no libc. */
static void sort_entries(struct frame_index_entry *entries, size_t count) {
    for (size_t gap = count / 3 | 1; gap; gap = gap > 1 ? gap / 3 | 1 : 0) {
        for (size_t i = gap; i < count; i++) {
            struct frame_index_entry entry = entries[i];
            size_t at = i;
            for (; at >= gap && entries[at - gap].pc > entry.pc; at -= gap)
                entries[at] = entries[at - gap];
            entries[at] = entry;
        }
    }
}

bool next_frame_description(const struct frame_index *index, const uint8_t **at,
                            struct frame_description *found) {
    struct scanner record = open_record(index, (uintptr_t)*at);
    *at = record.end;
    if (!read_description(index, record, found))
        found->size = 0;
    return scan_remaining(&record);
}

size_t frame_index_build(struct frame_index *index, const uint8_t *frames, struct frame_index_entry *room) {
    size_t count = 0;
    struct frame_description found;
    for (const uint8_t *at = frames, *next = at; next_frame_description(index, &next, &found); at = next) {
        if (found.size && room)
            room[count] = (struct frame_index_entry){(int32_t)(found.start - (uintptr_t)frames),
                                                     (int32_t)(at - frames)};
        count += found.size != 0;
    }
    if (room) {
        sort_entries(room, count);
        *index = (struct frame_index){index->start, index->end, frames, room, count};
    }
    return count;
}
