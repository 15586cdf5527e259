/*
 * Lets a tool step in when a function is called. To add one: name a kind in abi/hooks.h, choose its functions
 * in engine/supervisor/hooks.c, and list its handler in hooks.c.
 */
#pragma once

#include "engine/runtime/runtime.h"

enum hook_verdict {
    HOOK_CONTINUE,
    HOOK_WATCH,    /* also call `leave` */
    HOOK_REPLACED, /* the handler has done the function's work and set its result: return to the caller */
    HOOK_DIVERTED, /* the handler has set the pc itself */
};

/* Handlers see and may change the thread's registers. They run without the process's lock. */
struct hook_handler {
    enum hook_verdict (*enter)(struct thread *thread, struct hook_call *call);
    /* `returned` is false if the call was unwound past instead, as by longjmp or an exception. */
    void (*leave)(struct thread *thread, const struct hook_call *call, bool returned);
};

/* At a function's entry. Arguments are numbered from 1; the second gives 0 for number 0. */
static inline uint64_t *argument_register(const struct thread *thread, unsigned number) {
    static const uint8_t registers[] = {ARGUMENT_REGISTERS};
    return (uint64_t *)&thread->registers[registers[number - 1]];
}

static inline uint64_t argument(const struct thread *thread, unsigned number) {
    return number ? *argument_register(thread, number) : 0;
}

/* Returns whether the pc has changed. */
bool run_hooks(struct thread *thread, const struct hook *hooks, uint32_t count);

/* Calls `leave` for the watched calls that the thread is no longer in. */
void end_watches(struct thread *thread);

/* An indirect branch at or above this stack pointer may end the innermost watched call. */
uint64_t watched_stack_pointer(const struct thread *thread);

/* Acts on the marker of memtick/annotate.h that the thread has just passed. */
void run_annotation(struct thread *thread);
