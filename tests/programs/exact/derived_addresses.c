// Addresses that follow from earlier arithmetic, where a careless replay of it would go wrong.
// needs: bmi2
#include "arena.h"

/* Computes rax from rsi, whose value the translator cannot know, then uses it as an offset. */
#define GIVES(offset, input, text)                                                                        \
    RUN_WITH(                                                                                             \
        input,                                                                                            \
        "movb $0, (%rdi); mov %rsi, %rax; lea (%rdi, %rsi), %rdx; sub %rax, %rdx; movb $0, (%rdx)\n" text \
        "\nmovb $1, (%rdi, %rax)"),                                                                       \
        writes(1, 0), writes(1, 0), writes(1, offset)

static void widths(void) {
    GIVES(1, 0xffffffff, "add $2, %eax");
    GIVES(5, 0x700000005, "mov %eax, %eax");
    GIVES(0x100, 0x1ff, "inc %al");
    GIVES(0x10000, 0x1ffff, "inc %ax");
    GIVES(0x10734, 0x11234, "mov $7, %ah");
    GIVES(0x12, 0x1234, "movzbl %ah, %eax");
    GIVES(0x10000, 0x11234, "xor %ax, %ax");
    GIVES(8, 0xfe, "movsbq %al, %rax; add $10, %rax");
    GIVES(8, 0xfffffffe, "cltq; add $10, %rax");
    GIVES(0x10005, 0x1ff05, "cbtw");
    GIVES(3, 0xffffffff, "lea 4(%rax), %eax");
    GIVES(0x10003, 0x1ffff, "lea 4(%rax), %ax");
    GIVES(4, -4, "lea 8(%eax), %rax");
    GIVES(5, 0x700000005, "xor %ecx, %ecx; cmovnz %ecx, %eax");
    GIVES(9, 0x700000009, "xchg %eax, %eax; nop");
    GIVES(1, 0, "mov $-1, %eax; shr $31, %rax");
}

static void shifts(void) {
    GIVES(2, 0x80000001, "shl $1, %eax");
    GIVES(6, 3, "shl $33, %eax");
    GIVES(3, 0x700000003, "shl $0, %eax");
    GIVES(1, 0x780000000, "shr $31, %eax");
    GIVES(9, 0x80000000, "sar $31, %eax; add $10, %eax");
    GIVES(9, -1, "sar $63, %rax; add $10, %rax");
    GIVES(0x30, 3, "mov $68, %ecx; shl %cl, %rax");
    GIVES(0x18, 0x80000001, "rorx $28, %eax, %eax");
}

static void others(void) {
    GIVES(0x120, 0x12f, "and $-16, %rax");
    GIVES(0x120, 0x70000012f, "and $-16, %eax");
    GIVES(21, -7, "imul $-3, %rax, %rax");
    GIVES(7, -7, "neg %rax");
    GIVES(6, -7, "not %rax");
    GIVES(9, 7, "stc; adc $1, %rax");
    GIVES(1, 7, "stc; sbb %rax, %rax; add $2, %rax");
    GIVES(14, 7, "xadd %rax, %rax");
    GIVES(7, 7, "xor %ecx, %ecx; bsf %rcx, %rax");
    GIVES(3, 7, "mov $3, %ecx; cmpxchg %rdx, %rcx");
    GIVES(1, -7, "cqto; mov %rdx, %rax; neg %rax");
    GIVES(2, 17, "xor %edx, %edx; mov $5, %ecx; div %rcx; mov %rdx, %rax");
    GIVES(0, 7, "mov %rax, %rcx; 1: loop 1b; mov %rcx, %rax");
    GIVES(7, 7, "movq %rax, %xmm0; xor %eax, %eax; movq %xmm0, %rax");
    GIVES(38, 9999, "syscall; neg %rax");
}

int main(void) {
    widths();
    shifts();
    others();
}
