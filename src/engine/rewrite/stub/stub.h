/* The code that a rewritten file carries. It runs before the C library may be used, and leaves no mark on it.
 */
#pragma once

#include "abi/rewritten.h"
#include "base/text.h"
#include "engine/runtime/system.h"

#include <sys/mman.h>

#pragma GCC visibility push(hidden)

/* hooks.S */
extern const struct rewritten rewritten;
long run_child(uint64_t flags, void *stack, void (*function)(void *), void *argument);

/* begin.c */
void begin_tracing(const uint64_t *registers);

/* supervisor.c. False once the user has been told why not. */
bool start_supervisor(const char *memtick, char *const *environment, struct invitation *invitation);
void warn_untraced(const char *cause, const char *path, const char *remedy);

#pragma GCC visibility pop

/* Not map_pages(), which keeps state: the stub can have no data. */
static inline void *map_zeroed(size_t size) {
    long start = SYSCALL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return is_error(start) ? NULL : (void *)start;
}

static inline const char *stored_command(void) {
    return (const char *)((uint64_t)&rewritten + rewritten.command);
}
