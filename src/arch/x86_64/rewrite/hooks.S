/* The two hooks of a rewritten file. `memtick rewrite` fills in the header and aims the links. */
#include "abi/rewritten.h"

.macro marker request
    .byte 0x0f, 0x1f, 0x80
    .short \request, 0x4d54
.endm

.macro for_registers action, first, rest:vararg
    \action %\first
    .ifnb \rest
    for_registers \action, \rest
    .endif
.endm

    .section .head, "ax", @progbits
    .globl rewritten
    .hidden rewritten
rewritten:
    .ascii REWRITTEN_MAGIC
    .long start_hook - rewritten, start_link - rewritten
    .long end_hook - rewritten, end_link - rewritten
    .long only_return - rewritten
    .org REWRITTEN_HEADER_SIZE

start_hook:
    endbr64
    marker REQUEST_ALREADY_TRACED
    {disp32} jmp save_state
resume:
    {disp32} jmp only_return
start_link:

end_hook:
    endbr64
    push %rbp
    mov %rsp, %rbp
    call only_return
end_link:
    marker REQUEST_FINALISED
    pop %rbp
only_return:
    ret

/* Lays the registers and flags out as in struct attach_request. The call returns only if nothing is traced. */
save_state:
    pushfq
    for_registers push, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax
    lea 17 * 8(%rsp), %rax
    mov %rax, 4 * 8(%rsp)
    mov %rsp, %rdi
    mov %rsp, %rbx
    and $-16, %rsp
    call begin_tracing
    mov %rbx, %rsp
    for_registers pop, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    popfq
    jmp resume

/* long run_child(flags, stack, function, argument): a clone that calls the function, and then exits. */
    .globl run_child
    .hidden run_child
run_child:
    mov %rdx, %r9
    mov %rcx, %r8
    mov $56, %eax
    syscall
    test %rax, %rax
    jnz only_return
    mov %r8, %rdi
    call *%r9
    xor %edi, %edi
    mov $60, %eax
    syscall

    .section .note.GNU-stack, "", @progbits
