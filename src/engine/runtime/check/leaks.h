/* Finds the blocks that no pointer leads to. One search at a time: begin, give the roots, finish. */
#pragma once

#include "engine/runtime/check/heap.h"

typedef void memory_scanner(uint64_t start, uint64_t end);

struct leak_search {
    const struct check_settings *settings;
    uint8_t listed; /* a bit for each enum leak_kind to report */
    /* Calls `scan` for the parts of the range that can be read and may hold something. */
    void (*visit_memory)(uint64_t start, uint64_t end, memory_scanner *scan);
    /* Whether a word is in use: freed parts of a pool hold stale pointers. */
    bool (*may_hold_pointer)(uint64_t address);
    bool (*is_vtable)(uint64_t address);
    /* Takes the blocks of one kind from one stack. Returns true if they are suppressed. */
    bool (*report)(enum leak_kind kind, uint32_t stack, struct check_amount amount, uint64_t indirect_bytes);
};

void leaks_begin(const struct leak_search *chosen); /* keeps the pointer */
void leaks_add_root(uint64_t value);
void leaks_add_root_memory(uint64_t start, uint64_t end); /* all readable */

/* Sets `leaks` and `suppressed`. */
void leaks_finish(struct check_totals *sums);
