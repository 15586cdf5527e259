/* Finds a thread's call stack, by .eh_frame or else by the frame pointer. It logs nothing. */
#pragma once

#include "runtime/system.h"

struct thread;

/* Each thread has its own, so that the walk needs no lock. */
struct rule_cache {
    struct cached_rule *slots;
    uint32_t capacity, count;
    uint64_t unloads;
};

/*
 * Starts from the thread's registers, at `pc`: an instruction's own address if `is_exact`, else an address
 * that has just been returned to. Each result lies within its frame's instruction, so that a return address
 * is given less one. Returns the count, innermost first. Call it without the process's lock.
 */
size_t unwind(struct thread *thread, uint64_t pc, bool is_exact, uint64_t *pcs, size_t most);
