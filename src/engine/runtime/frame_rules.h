/*
 * Reads .eh_frame where it lies in the process: how to get from an instruction's frame to its caller's.
 * It needs nothing of the runtime, and reads only within the bounds that it is given.
 */
#pragma once

#include "abi/frame_rule.h"
#include "elf/frame_records.h"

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

struct frame_rule frame_rule_at(const struct frame_index *index, struct frame_bookmark *bookmark,
                                uint64_t pc);
