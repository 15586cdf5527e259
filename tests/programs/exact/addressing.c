// Every register serves as base and index, and a load may overwrite either.
#include "arena.h"

#define EACH ".irp r, rax, rcx, rdx, rbx, rbp, rsi, r8, r9, r10, r11, r12, r13, r14, r15\n"
enum { REGISTERS = 14 };

int main(void) {
    CELL(char *, 8) = ARENA + 64, CELL(char *, 64) = ARENA + 512, CELL(long, 16) = -3;
    writes(8, 8), writes(8, 64), writes(8, 16);
    RUN(EACH "mov %rdi, %\\r; mov 8(%\\r), %\\r; mov (%\\r), %\\r; movb $1, -1(%\\r); .endr");
    for (int i = 0; i < REGISTERS; i++)
        reads(8, 8), reads(8, 64), writes(1, 511);
    RUN(EACH "mov $2, %\\r; mov (%rdi, %\\r, 8), %\\r; incw 100(%rdi, %\\r, 4); .endr");
    for (int i = 0; i < REGISTERS; i++)
        reads(8, 16), updates(2, 88);
    RUN("mov %rdi, %r11; shr $3, %r11; movb $1, 5(, %r11, 8); shl $2, %r11; movb $1, 6(%r11, %r11)");
    writes(1, 5), writes(1, 6);
    RUN("lea 0x7fffffff(%rdi), %rax; movb $1, -0x7ffffff0(%rax)\n"
        "movabs $1 << 63, %rcx; movb $1, (%rdi, %rcx, 2)");
    writes(1, 15), writes(1, 0);
    RUN("movabs 0x234500000020, %rax; movabs %al, 0x234500000021");
    reads(8, 32), writes(1, 33);
}
