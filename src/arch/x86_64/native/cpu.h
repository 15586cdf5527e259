/* What the engine knows of the processor that it is built for. This needs no C library. */
#pragma once

#include "arch/x86_64/native/registers.h"

#include <stddef.h>
#include <stdint.h>

#define ELF_MACHINE EM_X86_64
#define RELATIVE_RELOCATION R_X86_64_RELATIVE
#define SECCOMP_MACHINE AUDIT_ARCH_X86_64

enum { PAGE = 4096, STACK_RED_ZONE = 128 /* a function may use so much below the stack pointer */ };

enum {
    REGISTERS = GENERAL_REGISTERS,
    STACK_POINTER = RSP,
    FRAME_POINTER = RBP,
    BASE_POINTER = RBX,    /* the one other register that a frame which makes calls may count from */
    CURSOR_REGISTER = R11, /* translated code keeps the log's cursor there, and the program's value aside */
    RESULT_REGISTER = RAX,
    SYSCALL_NUMBER_REGISTER = RAX,
    REQUEST_REGISTER = RAX, /* points to a client request of valgrind.h */
    REPLY_REGISTER = RDX,   /* holds the reply to give if nothing serves it */
};

#define ARGUMENT_REGISTERS RDI, RSI, RDX, RCX, R8, R9
#define SYSCALL_REGISTERS RDI, RSI, RDX, R10, R8, R9
#define SYSCALL_OUTPUTS (1U << RAX | 1U << RCX | 1U << R11)
#define PRESERVED_REGISTERS RBX, RSP, RBP, R12, R13, R14, R15

/* Where an instruction that saves all state puts the first 16 bytes of each vector. */
enum { SAVED_VECTORS = 16, SAVED_VECTORS_OFFSET = 160 };

/* As DWARF numbers those three pointers and the return address. The general registers come below the last. */
enum { DWARF_BP = 3, DWARF_FP = 6, DWARF_SP = 7, DWARF_RETURN = 16 };
#define REGISTERS_BY_DWARF_NUMBER RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15

/* From the stack pointer to the CFA, in a PLT entry that pushes its number half way. */
static inline int64_t plt_frame_size(uint64_t pc) {
    return pc % 16 < 11 ? 8 : 16;
}

static inline long raw_syscall(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                               uint64_t f) {
    register uint64_t r10 __asm__("r10") = d;
    register uint64_t r8 __asm__("r8") = e;
    register uint64_t r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Sets `result` to the word at this constant offset in the thread's context. */
#define LOAD_FROM_CONTEXT(result, offset) __asm__("mov %%gs:%c1, %0" : "=r"(result) : "i"(offset))

/* These two suit long runs. */
static inline __attribute__((always_inline)) void copy_run(void *to, const void *from, size_t size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline __attribute__((always_inline)) void fill_run(void *to, int byte, size_t size) {
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

/* Faults the page in for writing, and changes nothing. */
static inline void touch_for_writing(uint32_t *word) {
    __asm__ volatile("orl $0, %0" : "+m"(*word));
}

#define USES_CRC __attribute__((target("crc32")))
USES_CRC static inline uint64_t crc_word(uint64_t crc, uint64_t word) {
    return __builtin_ia32_crc32di(crc, word);
}

/* The x87, SSE, AVX and AVX-512 components that this machine has on: they set the size of an xsave. */
static inline uint32_t saved_state_components(void) {
    uint32_t low;
    __asm__("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low & 0xe7;
}
