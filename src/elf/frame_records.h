/* The records of .eh_frame, as the Linux Standard Base lays them out. The runtime uses this too, so it needs
 * no C library. It reads only within the bounds that it is given. */
#pragma once

#include "base/scanner.h"

/* .eh_frame_hdr's table: both count from the index's base. */
struct frame_index_entry {
    int32_t pc, description;
};

struct frame_index {
    const uint8_t *start, *end; /* readable, and around the header and .eh_frame */
    const uint8_t *base;
    const struct frame_index_entry *entries;
    size_t count;
    uint64_t displacement; /* from where the bytes lie to where they are meant to: 0 in a process */
};

/* Both need `start` and `end` to be set. */
bool frame_index_from_header(struct frame_index *index, const uint8_t *header);

/* For a static program, which has no header. Call it first without `room`, to learn how much is needed. */
size_t frame_index_build(struct frame_index *index, const uint8_t *frames, struct frame_index_entry *room);

enum { POINTER_FORMAT = 0x0f, POINTER_OMITTED = 0xff };

/* A pointer to nothing stays 0. */
uint64_t scan_pointer(struct scanner *in, uint8_t encoding, uint64_t displacement);

/* An FDE together with its CIE. */
struct frame_description {
    uint64_t start, size;
    uint64_t code_factor, data_factor, return_register;
    uint64_t exception_table; /* or 0 */
    uint8_t encoding, table_encoding;
    bool is_signal;
    struct scanner common_program, own_program;
};

bool frame_description_at(const struct frame_index *index, uint64_t pc, struct frame_description *found);

/* Reads the record at `at`, and moves on. False past the last. A CIE or a damaged record has size 0. */
bool next_frame_description(const struct frame_index *index, const uint8_t **at,
                            struct frame_description *found);
