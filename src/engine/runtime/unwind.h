/* Finds a thread's call stack, by .eh_frame, by what the supervisor makes of a module's code, or else by the
 * frame pointer. It logs nothing. */
#pragma once

#include "engine/runtime/rule_cache.h"

struct thread;

/*
 * Starts from the thread's registers, at `pc`: an instruction's own address if `is_exact`, else an address
 * that has just been returned to. Each result lies within its frame's instruction, so that a return address
 * is given less one. Returns the count, innermost first. Call it without the process's lock.
 */
size_t unwind(struct thread *thread, uint64_t pc, bool is_exact, uint64_t *pcs, size_t most);

/* Where such a walk from the thread's pc ends. */
uint64_t outermost_stack_pointer(struct thread *thread);

enum { CALL_STACK_LIMIT = 128 };

struct stack_frame {
    uint64_t sp, key, fp; /* as the walk had them here */
    uint64_t fp_place;    /* where its callee saved fp, if that matters; else 0 */
    uint64_t pc;
    uint64_t hash; /* of this pc and all its callers' */
    bool needs_fp; /* to find its callers */
};

struct call_stack {
    uint32_t updates, depth;
    uint32_t repeatable; /* outer frames that depend on nothing but what is noted in them */
    struct stack_frame frames[CALL_STACK_LIMIT]; /* outermost first; PC_TRUNCATED if there were more */
};

/* Puts the whole stack in the thread's `call_stack`, walking only the part that has changed since the last
 * time. */
void update_call_stack(struct thread *thread, uint64_t pc, bool is_exact, uint64_t sp);

struct found_frame {
    uint64_t pc, sp, fp, cfa;
};

/* The frame that holds the address. `owner` is the calling thread, or one that is waiting in the runtime. */
bool find_frame(struct thread *thread, const struct thread *owner, uint64_t address,
                struct found_frame *place);
