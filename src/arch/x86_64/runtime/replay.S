/* What the runtime does with the program's vector and mask registers, which it otherwise leaves alone. */

/* In a struct replay_frame, whose vectors start at 64. */
#define GENERAL(slot) (384 + 8 * (slot))
#define MASK(slot) (424 + 8 * (slot))

.macro label name
    .globl \name
    .hidden \name
    .p2align 3
\name:
.endm

.macro stores move, name, numbers:vararg
    .irp number, \numbers
    \move %\name\number, (%rdi)
    ret
    .p2align 3
    .endr
.endm

    .text
label vector_stores
    stores movups, xmm, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    stores vmovups, ymm, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    stores vmovups, zmm, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    stores vmovups, zmm, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    stores kmovw, k, 0, 1, 2, 3, 4, 5, 6, 7
    stores kmovq, k, 0, 1, 2, 3, 4, 5, 6, 7
    stores movq, mm, 0, 1, 2, 3, 4, 5, 6, 7

/* The program's own values wait on the stack, at the offsets that they have in the frame. */
.macro swap_in move, register, offset
    \move \register, \offset(%rsp)
    \move \offset(%rdi), \register
.endm

.macro swap_out move, register, offset
    \move \register, \offset(%rdi)
    \move \offset(%rsp), \register
.endm

.macro for_slots action, move, name, has_masks
    .irp slot, 0, 1, 2, 3, 4
    \action \move, %\name\slot, (64+64*\slot)
    .if \has_masks
    \action kmovq, %k\slot, (424+8*\slot)
    .endif
    .endr
.endm

.macro replay_routine size, move, name, has_masks
label replay_\size
    sub $MASK(5), %rsp
    for_slots swap_in, \move, \name, \has_masks
    mov GENERAL(0)(%rdi), %rax
    mov GENERAL(1)(%rdi), %rcx
    mov GENERAL(2)(%rdi), %rdx
    call *%rsi
    mov %rax, GENERAL(0)(%rdi)
    mov %rcx, GENERAL(1)(%rdi)
    mov %rdx, GENERAL(2)(%rdi)
    for_slots swap_out, \move, \name, \has_masks
    add $MASK(5), %rsp
    ret
.endm

    replay_routine 16, movups, xmm, 0
    replay_routine 32, vmovups, ymm, 0
    replay_routine 64, vmovups, zmm, 1

    .section .note.GNU-stack, "", @progbits
