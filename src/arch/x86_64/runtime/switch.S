/* The transitions between translated code, the runtime and the kernel. */
#include "native/context.h"

#define GS(offset) %gs:offset
#define REGISTER(number) (CONTEXT_REGISTERS + 8 * (number))
#define TRAP_FLAG 0x100
#define ALIGNMENT_FLAG 0x40000

.macro routine name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
\name:
.endm

/* Every register but rax, rcx, rsp and r11. */
.macro for_plain_registers action, base
    \action %rdx, 2, \base
    \action %rbx, 3, \base
    \action %rbp, 5, \base
    \action %rsi, 6, \base
    \action %r8, 8, \base
    \action %r9, 9, \base
    \action %r10, 10, \base
    \action %r12, 12, \base
    \action %r13, 13, \base
    \action %r14, 14, \base
    \action %r15, 15, \base
    \action %rdi, 7, \base
.endm

.macro save register, number, base
    mov \register, GS(REGISTER(\number))
.endm

.macro restore register, number, base
    mov GS(REGISTER(\number)), \register
.endm

.macro restore_from register, number, base
    mov REGISTER(\number)(\base), \register
.endm

.macro switch_stack
    mov %rsp, GS(REGISTER(4))
    mov GS(THREAD_STACK_TOP), %rsp
    pushfq
    popq GS(THREAD_FLAGS)
    cld
    testl $ALIGNMENT_FLAG, GS(THREAD_FLAGS)
    jz 1f
    pushq $2
    popfq
1:
    mov GS(THREAD_SELF), %rdi
.endm

/* With the program's rax already saved. Leaves the thread in rdi, and rcx as it was. */
.macro enter_runtime
    for_plain_registers save
    mov EDGE_RCX(%r11), %rax
    mov %rax, GS(REGISTER(1))
    mov %r11, GS(THREAD_CURSOR)
    switch_stack
.endm

    .text

/* A unit's gate leads here, with its header in rcx. Most failed polls only want a stamp. */
routine gate_routine
    mov %rax, GS(REGISTER(0))
    mov %rdx, GS(REGISTER(2))
    lahf
    seto %al
    mov %eax, GS(CONTEXT_SPILL_RAX)
    cmpl $(GATE_POLL_AT_BLOCK + 1) << GATE_REASON_SHIFT, GS(CONTEXT_GATE_REASON)
    jae .Lslow_gate
    cmp GS(THREAD_STAMP_END), %r11
    jae .Lslow_gate
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    mov %rax, %rdx
    sub GS(THREAD_LAST_STAMP), %rdx
    cmp $LONG_PAUSE, %rdx
    ja .Lslow_gate
    mov %rax, GS(THREAD_LAST_STAMP)
    mov EDGE_RCX(%r11), %rdx
    movb $STAMP_TAG, (%r11)
    mov %rax, 1(%r11)
    add $STAMP_SIZE, %r11
    mov %rdx, EDGE_RCX(%r11)
    mov GS(THREAD_POSITION_BASE), %rax
    add %r11, %rax
    mov GS(THREAD_PUBLISHED), %rdx
    mov %rax, (%rdx)
    lea STAMP_INTERVAL(%r11), %rax
    mov %rax, GS(CONTEXT_LIMIT)
    neg %rax
    mov %rax, GS(CONTEXT_NEGATED_LIMIT)
    /* The chunk was last in the compressor's cache. Asking for it early keeps the log's stores from waiting,
     * even where the cores share no cache. */
    .set ahead, 3 * STAMP_INTERVAL
    .rept STAMP_INTERVAL / 64
    prefetchw ahead(%r11)
    .set ahead, ahead + 64
    .endr
    /* Tested only now, since a signal up to here may have had its zero limit overwritten. */
    cmpl $0, GS(THREAD_ATTENTION)
    jne .Lslow_gate
    mov GS(CONTEXT_GATE_REASON), %eax
    mov %eax, %edx
    and $(1 << GATE_REASON_SHIFT) - 1, %eax
    shr $GATE_REASON_SHIFT, %edx
    imul $ENTRY_SIZE, %eax
    add UNIT_ENTRIES(%rcx), %eax
    add %rcx, %rax
    mov ENTRY_PAST_POLL(%rax,%rdx,ENTRY_BLOCK - ENTRY_PAST_POLL), %eax
    add %rcx, %rax
    mov %rax, GS(THREAD_RESUME)
    mov GS(CONTEXT_SPILL_RAX), %eax
    add $127, %al
    sahf
    mov GS(REGISTER(0)), %rax
    mov GS(REGISTER(2)), %rdx
    mov EDGE_RCX(%r11), %rcx
    jmp *GS(THREAD_RESUME)
.Lslow_gate:
    mov GS(CONTEXT_SPILL_RAX), %eax
    add $127, %al
    sahf
    mov GS(REGISTER(2)), %rdx
    enter_runtime
    mov %rcx, %rsi
    call on_gate
    jmp resume

/* While a hook waits for a return, every slot of the thread's table leads here. */
routine watch_routine
    mov GS(THREAD_NEGATED_WATCH), %rcx
    lea (%rsp,%rcx), %rcx
    bswap %rcx
    movzbl %cl, %ecx
    jrcxz miss_routine
    mov GS(THREAD_REAL_TABLE), %rcx
    not %rax
    mov %ax, %cx
    not %rax
    jmp *(,%rcx,8)

routine miss_routine
    not %rax
    mov %rax, GS(THREAD_PC)
    mov EDGE_RAX(%r11), %rax
    mov %rax, GS(REGISTER(0))
    enter_runtime
    call on_miss
    /* Goes to the code in rax, as if over an edge. */
resume:
    mov %rax, GS(THREAD_RESUME)
    mov GS(THREAD_CURSOR), %r11
    mov GS(REGISTER(1)), %rcx
    mov %rcx, EDGE_RCX(%r11)
.Lresume_in_block:
    for_plain_registers restore
    mov GS(THREAD_FLAGS), %rax
    test $~0xad7, %eax
    jnz .Lrestore_all_flags
    /* Only status flags are set, and popf is slow. */
    shl $8, %eax
    bt $11 + 8, %eax
    setc %al
    add $127, %al
    sahf
.Lflags_restored:
    mov GS(REGISTER(0)), %rax
    mov GS(REGISTER(4)), %rsp
    jmp *GS(THREAD_RESUME)
.Lrestore_all_flags:
    and $~TRAP_FLAG, %eax
    push %rax
    popfq
    jmp .Lflags_restored

/* From within a block, with a struct shadow_site in r11. */
routine shadow_routine
    mov %rax, GS(REGISTER(0))
    mov %rcx, GS(REGISTER(1))
    for_plain_registers save
    switch_stack
    mov %r11, %rsi
    call on_shadow_site
    mov %rax, GS(THREAD_RESUME)
    mov GS(REGISTER(1)), %rcx
    jmp .Lresume_in_block

/* The signal handler returns here after a fault, having put the registers in the thread. */
routine fault_routine
    mov GS(THREAD_SELF), %rdi
    call on_fault
    jmp resume

routine start_thread
    mov THREAD_STACK_TOP(%rdi), %rsp
    call dispatch
    jmp resume

/* iretq is the one way to load the stack pointer, the flags and the pc together. */
routine enter_native
    mov %ss, %eax
    push %rax
    pushq REGISTER(4)(%rdi)
    push %rsi
    mov %cs, %eax
    push %rax
    pushq THREAD_PC(%rdi)
    pushq $2
    popfq /* the nested-task flag would make it fault */
    mov REGISTER(0)(%rdi), %rax
    mov REGISTER(1)(%rdi), %rcx
    mov REGISTER(11)(%rdi), %r11
    for_plain_registers restore_from, %rdi
    iretq

.macro load_syscall_arguments
    mov %rdi, %rax
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 40(%rsi), %r9
    mov 8(%rsi), %rsi
.endm

/* A signal between the test and the kernel's acting on the call sends control to program_syscall_restart. */
routine program_syscall
    load_syscall_arguments
    .globl program_syscall_test, program_syscall_end, program_syscall_restart
    .hidden program_syscall_test, program_syscall_end, program_syscall_restart
program_syscall_test:
    cmpl $0, GS(THREAD_SIGNAL_PENDING)
    jne program_syscall_restart
    syscall
program_syscall_end:
    ret
program_syscall_restart:
    mov $RESTART_SYSCALL, %rax
    ret

/* The child starts on its own runtime stack. */
routine clone_thread
    push %rbx
    mov %rdx, %rbx
    load_syscall_arguments
    syscall
    test %rax, %rax
    jz 1f
    pop %rbx
    ret
1:  mov %rbx, %rdi
    call begin_cloned_thread

/* Once the struct is marked free, another thread may take its stack. */
routine exit_thread
    movl %esi, GS(THREAD_IN_USE)
    mov $60, %eax
    syscall

routine signal_restorer
    mov $15, %eax
    syscall

/* Also a runtime_entry: see abi/attach.h. */
routine _start
    test %rdx, %rdx
    jnz attach_runtime
    mov %rsp, %rdi
    and $-16, %rsp
    call start_runtime

    .section .note.GNU-stack, "", @progbits
