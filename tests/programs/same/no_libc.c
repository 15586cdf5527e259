// The first instruction sees the kernel's start-up state: cleared registers and argc on an aligned stack.
// flags: -nostdlib -static
__asm__(".globl _start; _start:\n"
        ".irp r, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15; or %\\r, %rdi; .endr\n"
        "mov %esp, %eax; and $15, %eax; or %rax, %rdi\n"
        "mov (%rsp), %rax; dec %rax; or %rax, %rdi\n"
        "setnz %dil; mov $60, %eax; syscall");
