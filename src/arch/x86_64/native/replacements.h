/* What the replacement functions need of the processor. All is inlined into them. */
#pragma once

#include "native/cpu.h"

#include <stdbool.h>

typedef char chunk_16 __attribute__((vector_size(16), aligned(1), may_alias));

/* Each byte is all ones or all zeros. */
static inline __attribute__((always_inline)) bool any_is_set(chunk_16 bytes) {
    return __builtin_ia32_pmovmskb128(bytes);
}

/* As valgrind.h spells it. */
static inline __attribute__((always_inline)) void send_client_request(const uint64_t request[6]) {
    __asm__ volatile("rol $3, %%rdi; rol $13, %%rdi; rol $61, %%rdi; rol $51, %%rdi; xchg %%rbx, %%rbx"
                     :
                     : "a"(request)
                     : "rdx", "cc", "memory");
}

/* It leaves the other registers alone, in which the search for leaks will look. */
static inline __attribute__((always_inline)) void call_kernel_with(long number, int argument) {
    __asm__ volatile("syscall" : : "a"(number), "D"(argument));
}
