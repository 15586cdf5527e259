/* What the kernel gives a signal handler. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* The kernel's, which is shorter than the C library's. */
struct kernel_context {
    uint64_t flags, link;
    stack_t stack;
    mcontext_t machine;
    uint64_t mask;
};
