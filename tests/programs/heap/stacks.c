// Call stacks without frame pointers: through inlining, odd frames, longjmp and signal handlers.
// stack: inlined outer main
// stack: variable realigned variable_caller main
// stack: after_jump descend descend descend descend descend descend descend descend main
// stack: handler __restore_rt faulting main
// stack: other_stack_handler __restore_rt faulting main
#include "keep.h"

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

__attribute__((always_inline)) static inline void inlined(void) {
    KEEP(malloc(1));
}

APART static void outer(void) {
    inlined();
}

APART static void variable(size_t size) {
    KEEP(__builtin_alloca(size));
    KEEP(malloc(1));
}

APART static void realigned(size_t size) {
    __attribute__((aligned(256))) char line[256];
    KEEP(&line[0]);
    KEEP(__builtin_alloca(size));
    variable(size);
    KEEP(0);
}

APART static void variable_caller(size_t size) {
    KEEP(__builtin_alloca(size));
    realigned(size);
    KEEP(0);
}

static sigjmp_buf back;

APART static void after_jump(void) {
    KEEP(malloc(1));
}

APART static void descend(int depth, int jumps) {
    if (depth > 1)
        descend(depth - 1, jumps);
    else if (jumps)
        siglongjmp(back, 1);
    else
        after_jump();
    KEEP(0);
}

static void handler(int number) {
    KEEP(malloc(number));
    siglongjmp(back, 1);
}

static void other_stack_handler(int number) {
    KEEP(malloc(number + 1));
    siglongjmp(back, 1);
}

APART static void faulting(void) {
    __builtin_trap();
}

int main(void) {
    outer();
    variable_caller(100);
    if (!sigsetjmp(back, 1))
        descend(5, 1);
    descend(8, 0);

    signal(SIGILL, handler);
    if (!sigsetjmp(back, 1))
        faulting();
    static char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_handler = other_stack_handler, .sa_flags = SA_ONSTACK}, NULL);
    if (!sigsetjmp(back, 1))
        faulting();
    return 0;
}
