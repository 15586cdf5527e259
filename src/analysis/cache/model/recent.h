/*
 * Lets the reuse analysis see its lines although most requests never leave the shortcut.
 *
 * A followed line has keys only while it is one of the few that were used last. Their distances are too short
 * to be told apart, so their order in the stack does not matter until one leaves. Their LRU times then tell
 * which.
 *
 * A machine that runs ahead (splice.h) has no stack, and lists each line's residency among those few instead.
 */
#pragma once

#include "analysis/cache/model/reuse.h"

enum { RECENT_LINE_LIMIT = 1 << BLURRED_BITS };

struct residency {
    uint64_t address;
    uint32_t first_use, last_use;
};

struct recent_line {
    uint64_t address;
    uint32_t entry;    /* in the stack, or among the residencies */
    uint32_t slot;     /* its place in the core's arrays */
    struct core *core; /* that has keys for it; or NULL, and `last_use` is then true */
    uint32_t last_use;
};

struct recent_lines {
    struct reuse *reuse;            /* NULL if the machine feeds none */
    struct residency **residencies; /* or else an stb_ds array to add to; or NULL */
    uint32_t count;
    struct recent_line lines[RECENT_LINE_LIMIT];
};

static inline bool recent_follows(const struct recent_lines *recent, uint64_t address) {
    return __builtin_expect(IS_FOLLOWED((uint32_t)address, 6, SAMPLING_BITS_LIMIT), 0) &&
           (recent->reuse || recent->residencies);
}

/* A request has just brought a followed line to the slot, or found it there. */
void recent_add(struct recent_lines *recent, struct core *core, uint32_t slot, uint64_t address);

/* Drops the keys of the line with this number, from 0. */
void recent_drop_keys(struct recent_lines *recent, uint32_t number);

/* Leaves the stack in its true order, or ends every residency. */
void recent_forget_all(struct recent_lines *recent);

/* These two go by another machine's clock, and so need recent_forget_all before and after. The first takes
 * its residencies in order. The second is for a window that begins at `tick`; no residency may span a whole
 * one. */
void recent_replay(struct recent_lines *recent, uint32_t space, const struct residency *residency);
void recent_replay_window(struct recent_lines *recent, uint32_t space, uint32_t tick);
