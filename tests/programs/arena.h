/*
 * For programs that list their own accesses. The first line of output is the arena's range; each further line
 * is an access within it, `r|w SIZE ADDRESS`, in order. A size of `*` stands for any.
 */
#pragma once

#include "check.h"

#ifndef ARENA
#define ARENA ((char *)0x234500000000)
#endif
enum { ARENA_SIZE = 1 << 20, ANY_SIZE = 0 };

__attribute__((constructor)) static void open_arena(void) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    CHECK(mmap(ARENA, ARENA_SIZE, READ_WRITE, flags, -1, 0) == ARENA);
    dprintf(1, "%p-%p\n", ARENA, ARENA + ARENA_SIZE);
}

static inline void expect(char kind, int size, long offset) {
    if (size == ANY_SIZE)
        printf("%c * %p\n", kind, ARENA + offset);
    else
        printf("%c %d %p\n", kind, size, ARENA + offset);
}

static inline void reads(int size, long offset) {
    expect('r', size, offset);
}

static inline void writes(int size, long offset) {
    expect('w', size, offset);
}

static inline void updates(int size, long offset) {
    reads(size, offset);
    writes(size, offset);
}

#define CELL(type, offset) (*(volatile type *)(ARENA + (offset)))

/* Runs assembly as a function of its own, with the arena in rdi and `argument` in rsi, and yields rax.
 * It may change any register, and rsp too. */
#define RUN_WITH(argument, text) RUN_NUMBERED(__COUNTER__, argument, text)
#define RUN(text) RUN_WITH(0, text)
#define RUN_NUMBERED(number, argument, text) RUN_NAMED(number, argument, text)
#define RUN_NAMED(number, argument, text)                                                            \
    ({                                                                                               \
        long snippet_##number(char *, long);                                                         \
        __asm__(".ifndef snippet_" #number "; .pushsection .text.snippets, \"ax\"; snippet_" #number \
                ":" SAVE_REGISTERS "mov %rsp, real_stack(%rip)\n" text                               \
                "\nmov real_stack(%rip), %rsp\n" RESTORE_REGISTERS "ret; .popsection; .endif");      \
        snippet_##number(ARENA, (long)(argument));                                                   \
    })

__attribute__((used)) static long real_stack;

/* Makes a page fault once. The handler, which has a stack of its own, writes 2 bytes at HANDLER_MARK. */
enum { HANDLER_MARK = 0xff000 };

static inline void lift_guard(int number, siginfo_t *info, void *context) {
    CELL(short, HANDLER_MARK) = 1;
    protect((void *)((uintptr_t)info->si_addr & -PAGE), READ_WRITE);
}

static inline void guard(long offset, int protection) {
    static bool installed;
    if (!installed)
        use_alternate_stack();
    installed = true;
    handle(SIGSEGV, lift_guard, SA_ONSTACK);
    protect(ARENA + offset, protection);
}

static inline void faults(void) {
    writes(2, HANDLER_MARK);
}
