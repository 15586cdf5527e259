/* 25 instructions, 11 reads and 8 writes, with a branch of each kind that needs no other program. */
        .globl _start
        .type _start, @function
_start: mov $3, %ecx
1:      mov cells(%rip), %rax
        add %rax, cells + 8(%rip)
        dec %ecx
        jnz 1b
        call copy
        lea 2f(%rip), %rax
        jmp *%rax
2:      lock incl cells + 16(%rip)
        mov $60, %eax
        mov $5, %edi
        syscall
        .size _start, . - _start

        .type copy, @function
copy:   lea cells(%rip), %rsi
        lea cells + 32(%rip), %rdi
        mov $3, %ecx
        rep movsq
        ret
        .size copy, . - copy

        .data
        .type cells, @object
cells:  .zero 64
        .size cells, 64

        .section .note.GNU-stack, "", @progbits
