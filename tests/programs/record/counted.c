// Runs 4 instructions a round for 100,000 rounds, writing one byte of `cells` in each, and nothing else.
__asm__(".bss; cells: .skip 100000; .text\n"
        ".globl _start; _start: xor %eax, %eax\n"
        "1: movb $1, cells(%rax); inc %eax; cmp $100000, %eax; jne 1b\n"
        "mov $60, %eax; xor %edi, %edi; syscall");
