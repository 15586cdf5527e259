/*
 * The program's signal mask. The runtime needs faults of its own to reach it, and the kernel kills a thread
 * that faults with the signal blocked. So the blocking of fault signals is only noted here, until one is
 * sent.
 */
#include "engine/runtime/guarded.h"
#include "engine/runtime/signals.h"

enum { MASK_SIZE = sizeof(uint64_t) };

uint64_t swap_mask(uint64_t mask) {
    uint64_t old = 0;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, &old, MASK_SIZE);
    return old;
}

static long change_mask(uint64_t how, uint64_t mask, uint64_t *old) {
    return program_syscall(SYS_rt_sigprocmask,
                           (const uint64_t[6]){how, (uint64_t)&mask, (uint64_t)old, MASK_SIZE});
}

long block_signals(uint64_t *old_mask) {
    return change_mask(SIG_SETMASK, UINT64_MAX, old_mask);
}

static uint64_t for_kernel(const struct thread *thread, uint64_t mask) {
    return mask & (~FAULT_SIGNALS | thread->held_faults);
}

static void note_mask(struct thread *thread, uint64_t mask) {
    thread->blocked_faults = mask & FAULT_SIGNALS;
    thread->held_faults &= mask;
}

long set_program_mask(struct thread *thread, uint64_t mask) {
    long result = change_mask(SIG_SETMASK, for_kernel(thread, mask), NULL);
    if (!result)
        note_mask(thread, mask);
    return result;
}

void finish_delivery(struct thread *thread, uint64_t mask) {
    note_mask(thread, mask);
    __atomic_store_n(&thread->signal_pending, 0, __ATOMIC_SEQ_CST);
    /* A fault signal that is sent just now finds the runtime's mask in place, not the program's. */
    if (set_program_mask(thread, mask) == RESTART_SYSCALL)
        thread->signal.mask = mask;
}

void hold_fault_signal(struct thread *thread) {
    thread->held_faults |= signal_bit(thread->signal.info.si_signo);
    siginfo_t info = thread->signal.info;
    uint64_t mask = thread->signal.mask | signal_bit(info.si_signo);
    swap_mask(UINT64_MAX);
    send_to_self(thread, &info);
    finish_delivery(thread, mask);
}

void take_over_mask(struct thread *thread) {
    uint64_t faults = FAULT_SIGNALS, old = 0;
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &faults, &old, MASK_SIZE);
    thread->blocked_faults |= old & faults;
}

void hand_back_mask(const struct thread *thread) {
    if (thread->blocked_faults)
        SYSCALL(rt_sigprocmask, SIG_BLOCK, &thread->blocked_faults, NULL, MASK_SIZE);
}

long emulate_sigprocmask(struct thread *thread, struct syscall *call) {
    int how = (int)call->arguments[0];
    uint64_t new_address = call->arguments[1], old_address = call->arguments[2];
    uint64_t mask = 0, old = 0, before = thread->blocked_faults;
    if (call->arguments[3] != MASK_SIZE)
        return -EINVAL;
    if (!new_address)
        how = SIG_BLOCK;
    else if (!read_word(new_address, &mask))
        return -EFAULT;
    long result = change_mask((uint64_t)how, how == SIG_UNBLOCK ? mask : for_kernel(thread, mask), &old);
    if (result)
        return result;
    note_mask(thread, how == SIG_SETMASK ? mask : how == SIG_BLOCK ? before | mask : before & ~mask);
    old |= before;
    return !old_address || write_program(old_address, &old, sizeof old) ? 0 : -EFAULT;
}
