/* Logs what the program allocates and maps, and what it calls its generated code: see format/heap_events.h.
 */
#pragma once

#include "abi/allocators.h"
#include "engine/runtime/hooks.h"
#include "engine/runtime/tool.h"

/* allocations.c */
extern const struct hook_handler allocator_hook, heap_choice_hook;

/* A product that overflows gives a size that must fail. */
uint64_t size_asked(const struct thread *thread, union allocator_signature signature);
bool is_in_allocator(const struct thread *thread);
void log_pool_marker(struct thread *thread, unsigned request);

/* mapping_events.c: memory is logged as gone before it goes, and as there once it is. */
void log_unmapping(struct thread *thread, const struct syscall *call);
void log_mapping(struct thread *thread, const struct syscall *call, long result);

/* jit_files.c */
extern const struct hook_handler stdio_hook;
void follow_jit_files(struct thread *thread, const struct syscall *call, long result);

static inline bool logs_allocations(void) {
    return tool->logs_allocations && !process.session->stopped;
}

/* kernel_buffers.c */
void log_kernel_buffers(struct thread *thread, const struct syscall *call, long result);
