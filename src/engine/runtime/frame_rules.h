/*
 * Reads .eh_frame where it lies in the process: how to get from an instruction's frame to its caller's.
 * It needs nothing of the runtime, and reads only within the bounds that it is given.
 */
#pragma once

#include "abi/frame_rule.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* .eh_frame_hdr's table: both count from the index's base. */
struct frame_index_entry {
    int32_t pc, description;
};

struct frame_place {
    enum { PLACE_SAME, PLACE_UNDEFINED, PLACE_UNKNOWN, PLACE_FROM_CFA, PLACE_FROM_FP, PLACE_REGISTER } kind;
    int64_t value;
};

enum { KEPT_FP, KEPT_BP, KEPT_RETURN, KEPT_OTHER, KEPT_COUNT };

struct frame_row {
    uint64_t base;
    int64_t offset;
    unsigned flags;
    struct frame_place places[KEPT_COUNT];
};

/* Where the last long description was left off. A function that makes thousands of calls is then read only
 * once. */
struct frame_bookmark {
    const uint8_t *program, *next;
    uint64_t pc, location;
    struct frame_row row;
};

struct frame_index {
    const uint8_t *start, *end; /* readable, and around the header and .eh_frame */
    const uint8_t *base;
    const struct frame_index_entry *entries;
    size_t count;
    struct frame_bookmark bookmark;
};

/* Both need `start` and `end` to be set. */
bool frame_index_from_header(struct frame_index *index, const uint8_t *header);

/* For a static program, which has no header. Call it first without `room`, to learn how much is needed. */
size_t frame_index_build(struct frame_index *index, const uint8_t *frames, struct frame_index_entry *room);

struct frame_rule frame_rule_at(struct frame_index *index, uint64_t pc);
