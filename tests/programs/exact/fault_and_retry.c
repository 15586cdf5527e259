// An instruction that faults counts once, after the handler, and addresses derived around it stay right.
#include "arena.h"

static void skip_load(int number, siginfo_t *info, void *context) {
    SAVED(context, RIP) += 2;
    SAVED(context, RDI) += 40;
}

int main(void) {
    guard(0x2000, PROT_NONE);
    RUN("mov (%rdi), %rax; lea 8(%rdi, %rax), %r11; movb $1, (%r11)\n"
        "mov 0x2000(%r11), %rcx; movb $1, 1(%r11, %rcx)");
    reads(8, 0), writes(1, 8), faults(), reads(8, 0x2008), writes(1, 9);

    guard(0x2000, PROT_READ);
    RUN("incl 0x1ffe(%rdi)");
    faults(), updates(4, 0x1ffe);
    guard(0x2000, PROT_READ);
    RUN("lock incl 0x2000(%rdi)");
    faults(), updates(4, 0x2000);

    guard(0x2000, PROT_NONE), guard(0x4000, PROT_NONE);
    RUN("lea 0x2000(%rdi), %rsi; add $0x4000, %rdi; movsb");
    faults(), faults(), reads(1, 0x2000), writes(1, 0x4000);

    guard(0x2000, PROT_NONE);
    RUN("lea 0x3000(%rdi), %rsp; lea 1f(%rip), %rax; mov %rax, 16(%rdi); call *16(%rdi); 1:");
    writes(8, 16), faults(), reads(8, 16), writes(8, 0x2ff8);
    guard(0x2000, PROT_NONE);
    RUN("lea 0x3008(%rdi), %rsp; call 1f; 1: call 2f; 2:");
    writes(8, 0x3000), faults(), writes(8, 0x2ff8);

    RUN("lea 1f(%rip), %rax; mov %rax, 0x2000(%rdi); jmp 2f; 1: ret; 2:");
    guard(0x2000, PROT_NONE);
    RUN("call *0x2000(%rdi)");
    writes(8, 0x2000), faults(), reads(8, 0x2000);

    guard(0x2000, PROT_NONE);
    RUN("add $0x2000 - 16, %rdi; mov $4, %ecx; 1: mov %rcx, (%rdi); add $8, %rdi; dec %ecx; jnz 1b");
    writes(8, 0x1ff0), writes(8, 0x1ff8), faults(), writes(8, 0x2000), writes(8, 0x2008);

    handle(SIGSEGV, skip_load, 0);
    protect(ARENA + 0x2000, PROT_NONE);
    RUN("add $0x2000, %rdi; movb $1, -1(%rdi); mov (%rdi), %eax; movb $1, -0x1000(%rdi)");
    writes(1, 0x1fff), writes(1, 0x1028);
}
