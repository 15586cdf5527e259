/* The records of .eh_frame, for frame_rules.c. The layout is that of the Linux Standard Base. */
#pragma once

#include "engine/runtime/frame_rules.h"

/* Past its end it gives zeros, and says so. */
struct byte_reader {
    const uint8_t *at, *end;
    bool has_failed;
};

static inline uint8_t read_byte(struct byte_reader *reader) {
    reader->has_failed |= reader->at == reader->end;
    return reader->at == reader->end ? 0 : *reader->at++;
}

uint64_t read_fixed(struct byte_reader *reader, size_t size);
uint64_t read_unsigned(struct byte_reader *reader);
int64_t read_signed(struct byte_reader *reader);
uint64_t read_pointer(struct byte_reader *reader, uint8_t encoding);
struct byte_reader read_block(struct byte_reader *reader, uint64_t size);

/* An FDE together with its CIE. */
struct frame_description {
    uint64_t start, size;
    uint64_t code_factor, data_factor;
    uint8_t encoding;
    bool is_signal;
    struct byte_reader common_program, own_program;
};

bool frame_description_at(const struct frame_index *index, uint64_t pc, struct frame_description *found);
