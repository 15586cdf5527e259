/* See guarded.h. These routines use no stack, so that guarded_failure can return from any of them. */

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

    .text
label guarded_start
label guarded_copy
    mov %rdx, %rcx
    rep movsb
    mov $1, %eax
    ret

label read_word
    mov (%rdi), %rax
    mov %rax, (%rsi)
    mov $1, %eax
    ret

label read_text
1:  sub $1, %rdx
    jc guarded_failure
    lodsb
    stosb
    test %al, %al
    jnz 1b
    mov $1, %eax
    ret

label save_vector_state
    mov %esi, %eax
    xor %edx, %edx
    xsave64 (%rdi)
    mov $1, %eax
    ret

label restore_vector_state
    mov %esi, %eax
    xor %edx, %edx
    xrstor64 (%rdi)
    mov $1, %eax
    ret

label restore_legacy_state
    fxrstor64 (%rdi)
    mov $1, %eax
    ret
label guarded_end

label guarded_failure
    xor %eax, %eax
    ret

    .section .note.GNU-stack, "", @progbits
