// Pushes, pops, calls and returns of every form, on a stack inside the arena.
#include "arena.h"

enum { TOP = 0x8000 };
#define ON_STACK(text) RUN("lea 0x8000(%rdi), %rsp\n" text)

int main(void) {
    ON_STACK("push %r11; push $1; pushw $2; pushf; popf; pop %ax; pop %r11; pop %rcx");
    writes(8, TOP - 8), writes(8, TOP - 16), writes(2, TOP - 18), writes(8, TOP - 26);
    reads(8, TOP - 26), reads(2, TOP - 18), reads(8, TOP - 16), reads(8, TOP - 8);

    ON_STACK("push 16(%rdi); push (%rsp); pop 24(%rdi); pop 8(%rsp)"); /* pop's operand uses the new rsp */
    reads(8, 16), writes(8, TOP - 8), reads(8, TOP - 8), writes(8, TOP - 16);
    reads(8, TOP - 16), writes(8, 24), reads(8, TOP - 8), writes(8, TOP + 8);

    ON_STACK("push %rsp; subq $64, (%rsp); pop %rsp; push %rax");
    writes(8, TOP - 8), updates(8, TOP - 8), reads(8, TOP - 8), writes(8, TOP - 72);

    ON_STACK("lea 1f(%rip), %rax; push %rax; call *(%rsp); push %rax; jmp 2f; 1: ret $8; 2:");
    writes(8, TOP - 8), reads(8, TOP - 8), writes(8, TOP - 16), reads(8, TOP - 16), writes(8, TOP - 8);

    ON_STACK("call 1f; jmp 2f; 1: push %rbp; mov %rsp, %rbp; and $-64, %rsp\n"
             "push %rax; leave; ret; 2: call 3f; 3:");
    writes(8, TOP - 8), writes(8, TOP - 16), writes(8, TOP - 72), reads(8, TOP - 16), reads(8, TOP - 8);
    writes(8, TOP - 8);

    ON_STACK("lea 512(%rdi), %rax; xchg %rax, %rsp; push %rax; mov $32, %ecx; sub %rcx, %rsp; push %fs");
    writes(8, 504), writes(8, 464);
}
