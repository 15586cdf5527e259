/* What a tool adds to the runtime. Any function but `syscall` may be NULL. */
#pragma once

#include "engine/runtime/code.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/syscalls.h"

struct runtime_tool {
    bool logs_allocations;
    bool owns_heap;          /* so the process cannot go native */
    bool sees_fatal_signals; /* all that end the process, and not only faults */

    /* Before the program is loaded. `put_aside` is what `before_traced_exec` returned. */
    void (*start)(struct thread *thread, struct layout_choices put_aside);
    void (*static_program_loaded)(struct thread *thread);
    void (*module_loaded)(struct module *module); /* with the process's lock */
    void (*module_unreadable)(struct thread *thread);

    /* For a process that is already running. The first gives a reason not to attach, or NULL. */
    const char *(*refuse_attaching)(void);
    void (*adopt_mapping)(const struct mapping *mapping);
    void (*catch_up)(void); /* once its mappings are known, if the loader has run */

    /* In place of the call's own handler, which is `perform`. */
    long (*syscall)(struct thread *thread, struct syscall *call, syscall_handler *perform);

    bool (*skips_program)(struct thread *thread, const char *path, uint64_t arguments);
    struct layout_choices (*before_traced_exec)(void);
    void (*traced_exec_failed)(struct layout_choices put_aside);
    void (*before_untraced_exec)(struct thread *thread, const char *path, enum gap reason);
    void (*untraced_exec_failed)(struct thread *thread, const char *path);

    /* For the thread's pending signal. The first comes before the registers become the handler's. */
    void (*entering_handler)(struct thread *thread, uint64_t frame);
    void (*caught_fault)(struct thread *thread);
    void (*fatal_signal)(struct thread *thread, int number);
};

extern const struct runtime_tool logging_tool, check_tool;

/* Set once the session is attached. */
extern const struct runtime_tool *tool;
void choose_tool(void);

#define TELL_TOOL(event, ...) (tool->event ? tool->event(__VA_ARGS__) : (void)0)
