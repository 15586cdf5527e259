#include "engine/runtime/frame_records.h"

#include "base/numbers.h"

enum {
    POINTER_ULEB = 0x01,
    POINTER_2_BYTES = 0x02,
    POINTER_4_BYTES = 0x03,
    POINTER_IS_SIGNED = 0x08,
    POINTER_FORMAT = 0x0f,
    POINTER_FROM_PC = 0x10,
    POINTER_FROM_HEADER = 0x30,
    POINTER_ORIGIN = 0x70,
};

struct byte_reader read_block(struct byte_reader *reader, uint64_t size) {
    reader->has_failed |= size > (uint64_t)(reader->end - reader->at);
    const uint8_t *start = reader->at;
    reader->at = reader->has_failed ? reader->end : start + size;
    return (struct byte_reader){start, reader->has_failed ? start : reader->at, reader->has_failed};
}

uint64_t read_fixed(struct byte_reader *reader, size_t size) {
    struct byte_reader bytes = read_block(reader, size);
    uint64_t value = 0;
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

static uint64_t extend_sign(uint64_t value, unsigned bits) {
    return bits < 64 && value >> (bits - 1) ? value | ~UINT64_C(0) << bits : value;
}

static uint64_t read_varying(struct byte_reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_byte(reader);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed ? extend_sign(value, shift + 7) : value;
    }
    reader->has_failed = true;
    return 0;
}

uint64_t read_unsigned(struct byte_reader *reader) {
    return read_varying(reader, false);
}

int64_t read_signed(struct byte_reader *reader) {
    return (int64_t)read_varying(reader, true);
}

uint64_t read_pointer(struct byte_reader *reader, uint8_t encoding) {
    uint64_t origin = (encoding & POINTER_ORIGIN) == POINTER_FROM_PC ? (uintptr_t)reader->at : 0;
    unsigned format = encoding & POINTER_FORMAT & ~POINTER_IS_SIGNED;
    if (format == POINTER_ULEB)
        return origin + read_varying(reader, encoding & POINTER_IS_SIGNED);
    unsigned size = format == POINTER_2_BYTES ? 2 : format == POINTER_4_BYTES ? 4 : 8;
    uint64_t value = read_fixed(reader, size);
    return origin + (encoding & POINTER_IS_SIGNED ? extend_sign(value, 8 * size) : value);
}

/* The record's contents, after its length. */
static struct byte_reader open_record(const struct frame_index *index, uint64_t address) {
    uint64_t offset = address - (uintptr_t)index->start;
    if (offset > (uint64_t)(index->end - index->start))
        return (struct byte_reader){index->end, index->end, true};
    struct byte_reader reader = {index->start + offset, index->end, false};
    return read_block(&reader, read_fixed(&reader, 4));
}

static void read_augmentation(const uint8_t *letters, struct byte_reader data,
                              struct frame_description *found) {
    for (; *letters; letters++) {
        uint8_t encoding = *letters == 'R' || *letters == 'P' || *letters == 'L' ? read_byte(&data) : 0;
        if (*letters == 'R')
            found->encoding = encoding;
        else if (*letters == 'P')
            read_pointer(&data, encoding);
        found->is_signal |= *letters == 'S';
    }
}

static bool read_common(struct byte_reader common, struct frame_description *found, bool *has_data) {
    if (read_fixed(&common, 4) != 0)
        return false;
    read_byte(&common); /* the version */
    const uint8_t *letters = common.at;
    while (read_byte(&common)) {
    }
    found->code_factor = read_unsigned(&common);
    found->data_factor = (uint64_t)read_signed(&common);
    if (read_unsigned(&common) != DWARF_RETURN)
        return false;
    *has_data = *letters == 'z';
    if (*has_data)
        read_augmentation(letters, read_block(&common, read_unsigned(&common)), found);
    found->common_program = common;
    return !common.has_failed && (*has_data || !*letters);
}

static bool read_description(const struct frame_index *index, struct byte_reader own,
                             struct frame_description *found) {
    *found = (struct frame_description){0};
    uint64_t here = (uintptr_t)own.at, back = read_fixed(&own, 4);
    bool has_data;
    if (!back || !read_common(open_record(index, here - back), found, &has_data))
        return false;
    found->start = read_pointer(&own, found->encoding);
    found->size = read_pointer(&own, found->encoding & POINTER_FORMAT);
    if (has_data)
        read_block(&own, read_unsigned(&own));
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
    struct byte_reader reader = {header, index->end, false};
    uint64_t version = read_byte(&reader);
    uint8_t frames_encoding = read_byte(&reader), count_encoding = read_byte(&reader);
    if (version != 1 || read_byte(&reader) != (POINTER_FROM_HEADER | POINTER_IS_SIGNED | POINTER_4_BYTES))
        return false;
    read_pointer(&reader, frames_encoding);
    uint64_t count = read_pointer(&reader, count_encoding);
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

size_t frame_index_build(struct frame_index *index, const uint8_t *frames, struct frame_index_entry *room) {
    size_t count = 0;
    struct frame_description description;
    for (const uint8_t *at = frames;;) {
        struct byte_reader record = open_record(index, (uintptr_t)at);
        if (record.at == record.end)
            break;
        if (!room) {
            count++;
        } else if (read_description(index, record, &description) && description.size) {
            room[count++] = (struct frame_index_entry){(int32_t)(description.start - (uintptr_t)frames),
                                                       (int32_t)(at - frames)};
        }
        at = record.end;
    }
    if (room) {
        sort_entries(room, count);
        *index = (struct frame_index){index->start, index->end, frames, room, count};
    }
    return count;
}
