// FS and GS bases are added in, however and whenever they were set; other segment prefixes add nothing.
// needs: fsgsbase
#include "arena.h"

#include <asm/prctl.h>

#define WITH_FS(text) "rdfsbase %r15; lea 0x2000(%rdi), %rax; wrfsbase %rax\n" text "\nwrfsbase %r15"

int main(void) {
    RUN(WITH_FS(
        "mov %fs:8, %rax; mov $-16, %r11; incl %fs:(%r11); .byte 0x64; lea 8(%rdi), %rax; movb $1, (%rax)"));
    reads(8, 0x2008), updates(4, 0x1ff0), writes(1, 8);
    RUN(WITH_FS("mov $4, %esi; mov $2, %ecx; rep movsb %fs:(%rsi), %es:(%rdi); lodsb %fs:(%rsi), %al"));
    reads(1, 0x2004), writes(1, 0), reads(1, 0x2005), writes(1, 1), reads(1, 0x2006);
    RUN(WITH_FS("mov $-1, %rax; mov %fs:9(%eax), %cl"));
    reads(1, 0x2008);
    RUN("rdfsbase %r15; mov %rdi, %rsi; mov $0x1002, %edi; mov $158, %eax\n"
        "syscall; movb $1, %fs:3; wrfsbase %r15");
    writes(1, 3);

    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, ARENA + 0x3000) == 0);
    RUN("mov %gs:0, %rax; mov %r11, %gs:8; mov $4, %ecx\n"
        "lock incl %gs:16(%rax, %rcx, 4); push %gs:40; pop %gs:48");
    reads(8, 0x3000), writes(8, 0x3008), updates(4, 0x3020), reads(8, 0x3028), writes(8, 0x3030);
    RUN("wrgsbase %rdi; lea 1f(%rip), %rax; mov %rax, %gs:64; call *%gs:64\n"
        "1: mov %gs:7, %al");
    writes(8, 64), reads(8, 64), reads(1, 7);
    RUN("mov %cs:1(%rdi), %al; mov %ss:2(%rdi), %al; mov %es:3(%rdi), %al");
    reads(1, 1), reads(1, 2), reads(1, 3);
}
