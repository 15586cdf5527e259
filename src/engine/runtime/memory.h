/* Keeps `code_map` in step with the program's mappings. These take the process's lock. */
#pragma once

#include "engine/runtime/runtime.h"

/* Maps `size` bytes without access, and keeps the space below them free for arenas until the thread next maps
 * code. Returns their address, or 0. */
uint64_t reserve_with_room(struct thread *thread, uint64_t hint, uint64_t size, uint64_t alignment);

void release_room(struct thread *thread);

struct mapping {
    uint64_t start, size;
    int protection, flags, fd;
    uint64_t offset;
    uint64_t path; /* where the name that the file was opened by may be */
};

void note_mapping(struct thread *thread, const struct mapping *mapping);
void note_vdso(struct thread *thread, uint64_t address);

/* In a child, with the lock held since before the fork. */
void forget_uninherited_code(void);

/* How far the first thread's stack can grow. */
uint64_t stack_limit(void);

/* Any of the memory may be written through /proc, ptrace or a file. From now on all code is checked as it
 * runs. */
void expect_code_to_change(void);
