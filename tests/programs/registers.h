/* Gives each general register but rsp a value of its own, and checks them in a signal's context. */
#pragma once

#include "check.h"

/* In the order of ucontext's gregs. */
#define EACH_REGISTER ".irp r, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx\n"
#define FILL_REGISTERS ".set n, 0\n" EACH_REGISTER "movabs $0x5a5a00001000 + n, %\\r; .set n, n + 1; .endr\n"
#define STORE_REGISTERS(array) \
    ".set n, 0\n" EACH_REGISTER "mov %\\r, " #array " + n(%rip); .set n, n + 8; .endr\n"

enum { FILLED_REGISTERS = 15, ARITHMETIC_FLAGS = 0x8d5, DIRECTION_FLAG = 0x400 };

static inline void check_filled(const greg_t *registers, long added) {
    for (int i = 0; i < FILLED_REGISTERS; i++)
        CHECK(registers[i] == 0x5a5a00001000 + i + added);
}
