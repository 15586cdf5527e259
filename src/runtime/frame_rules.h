/*
 * Reads .eh_frame where it lies in the process: how to get from an instruction's frame to its caller's.
 * It needs nothing of the runtime, and reads only within the bounds that it is given.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As DWARF numbers them. */
enum { DWARF_RBX = 3, DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16 };

enum rule_kind {
    RULE_NONE,      /* nothing covers the instruction, or what does cannot be followed */
    RULE_PLAIN,     /* the CFA is rsp or rbp plus the offset, and the return address lies just below it */
    RULE_GENERAL,   /* any register, and any of the flags */
    RULE_SIGNAL,    /* a handler returns here, and the stack pointer is at its ucontext */
    RULE_OUTERMOST, /* there is no caller */
};

enum rule_flags {
    RULE_LOADS_CFA = 1,     /* register plus offset is where the CFA is kept */
    RULE_CFA_PLUS_WORD = 2, /* add 8 to what was loaded */
    RULE_SAVES_AT_RBP = 4,  /* the slots count from rbp, as in a function that realigns its stack */
};

enum { SLOT_UNSAVED = INT8_MAX, SLOT_LOST = INT8_MIN };

/* The CFA is the caller's stack pointer. Of the other registers, only two are ever the base of a frame that
 * makes calls. */
struct frame_rule {
    int32_t offset;
    uint8_t kind : 3, flags : 5;
    uint8_t base : 4, link : 4; /* registers; the return address is in `link`, unless that is rsp */
    int8_t rbp_slot, rbx_slot;  /* in words from the CFA */
};

/* .eh_frame_hdr's table: both count from the index's base. */
struct frame_index_entry {
    int32_t pc, description;
};

struct frame_place {
    enum { PLACE_SAME, PLACE_UNDEFINED, PLACE_UNKNOWN, PLACE_FROM_CFA, PLACE_FROM_RBP, PLACE_REGISTER } kind;
    int64_t value;
};

enum { KEPT_RBP, KEPT_RBX, KEPT_RIP, KEPT_OTHER, KEPT_COUNT };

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
