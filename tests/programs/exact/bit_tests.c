// A bit offset in a register is signed and reaches other words; an immediate one stays in its word.
#include "arena.h"

int main(void) {
    RUN("mov $200, %eax; bt %rax, 1024(%rdi); bt %eax, 1024(%rdi); bt %ax, 1025(%rdi)");
    reads(8, 1048), reads(4, 1048), reads(2, 1049);
    RUN("mov $-1, %r11; bts %r11, 1024(%rdi); mov $-33, %ecx; lock btr %ecx, 1024(%rdi)");
    updates(8, 1016), updates(4, 1016);
    RUN("mov $0x7ffef, %eax; btc %ax, 1024(%rdi); btl $77, 1024(%rdi); btsq $255, 1024(%rdi)");
    updates(2, 1020), reads(4, 1024), updates(8, 1024);
    RUN("mov $128, %ecx; bt %rcx, (%rdi, %rcx, 2); movabs $1 << 40, %rax\n"
        "movabs $-(1 << 37), %rdx; bt %rax, (%rdi, %rdx)");
    reads(8, 272), reads(8, 0);
}
