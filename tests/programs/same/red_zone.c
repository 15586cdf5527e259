// Nothing below the stack pointer changes: not in loops, tail calls, indirect jumps or system calls.
// times: exact
// heavy: yes
#include "check.h"

long below_stack_changed(void);
// clang-format off
__asm__(FUNCTION(below_stack_changed)
        "mov $-512, %rcx; 1: mov %rcx, (%rsp, %rcx, 8); inc %rcx; jnz 1b\n"
        "mov $200000, %esi; 2: mov (%rsp), %rax; movzbl %al, %eax; neg %rax; mov (%rsp, %rax), %dl\n"
        "lock orq $0, -8(%rsp); dec %esi; jnz 2b\n"
        "mov $39, %eax; syscall; jmp tail" END(below_stack_changed)
        FUNCTION(tail) "lea verify(%rip), %rax; jmp *%rax" END(tail)
        FUNCTION(verify) "xor %eax, %eax; mov $-512, %rcx\n"
        "1: mov (%rsp, %rcx, 8), %rdx; xor %rcx, %rdx; or %rdx, %rax; inc %rcx; jnz 1b; ret" END(verify));
// clang-format on

int main(void) {
    CHECK(below_stack_changed() == 0);
}
