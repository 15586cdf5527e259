/* The one gate for the program's system calls. Most pass straight through. */
#include "engine/runtime/syscalls.h"
#include "engine/runtime/tool.h"

#include "engine/runtime/detach.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/patches.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/sequences.h"
#include "engine/runtime/signals.h"

#include <linux/io_uring.h>
#include <sys/ptrace.h>

long pass_on(struct thread *thread, struct syscall *call) {
    (void)thread;
    return program_syscall(call->number, call->arguments);
}

/* A debugger would read the runtime's registers, and set breakpoints in code that never runs. */
static long emulate_ptrace(struct thread *thread, struct syscall *call) {
    if (call->arguments[0] == PTRACE_POKETEXT || call->arguments[0] == PTRACE_POKEDATA)
        announce_patch_of_thread(thread, (uint32_t)call->arguments[1]);
    if (call->arguments[0] != PTRACE_TRACEME || tool->owns_heap)
        return pass_on(thread, call);
    detach(thread, GAP_DEBUGGED);
    return RESTART_SYSCALL;
}

/* The address of the mask that the call waits under, or 0. */
static uint64_t waiting_mask(const struct syscall *call) {
    uint64_t address = 0;
    switch (call->number) {
    case SYS_rt_sigsuspend:
        return call->arguments[0];
    case SYS_ppoll:
        return call->arguments[3];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return call->arguments[4];
    case SYS_io_uring_enter:
        if (!(call->arguments[3] & IORING_ENTER_EXT_ARG))
            return call->arguments[4];
        return read_word(call->arguments[4], &address) ? address : 0;
    default:
        return call->arguments[5] && read_word(call->arguments[5], &address) ? address : 0;
    }
}

/* A handler that interrupts such a call runs under the call's mask, and returns to the earlier one.
 * io_uring_enter gives the count that it submitted even then. */
static long wait_under_mask(struct thread *thread, struct syscall *call) {
    long result = pass_on(thread, call);
    struct pending_signal *signal = &thread->signal;
    if (thread->signal_pending && (result == -EINTR || signal->mask & signal_bit(signal->info.si_signo)) &&
        waiting_mask(call))
        signal->interrupts_wait = read_word(waiting_mask(call), &signal->call_mask);
    return result;
}

static long (*const handlers[])(struct thread *thread, struct syscall *call) = {
    [SYS_access] = emulate_path_call,
    [SYS_brk] = emulate_brk,
    [SYS_clone] = emulate_clone,
    [SYS_clone3] = emulate_clone,
    [SYS_epoll_pwait] = wait_under_mask,
    [SYS_epoll_pwait2] = wait_under_mask,
    [SYS_execve] = emulate_exec,
    [SYS_execveat] = emulate_exec,
    [SYS_exit] = emulate_exit,
    [SYS_exit_group] = emulate_exit,
    [SYS_faccessat] = emulate_path_call,
    [SYS_faccessat2] = emulate_path_call,
    [SYS_fork] = emulate_clone,
    [SYS_io_pgetevents] = wait_under_mask,
    [SYS_io_uring_enter] = wait_under_mask,
    [SYS_madvise] = emulate_madvise,
    [SYS_membarrier] = emulate_membarrier,
    [SYS_mmap] = emulate_mmap,
    [SYS_mprotect] = emulate_mprotect,
    [SYS_mremap] = emulate_mremap,
    [SYS_munmap] = emulate_munmap,
    [SYS_newfstatat] = emulate_path_call,
    [SYS_open] = emulate_path_call,
    [SYS_openat] = emulate_path_call,
    [SYS_openat2] = emulate_path_call,
    [SYS_pkey_mprotect] = emulate_mprotect,
    [SYS_ppoll] = wait_under_mask,
    [SYS_prctl] = emulate_seccomp,
    [SYS_process_madvise] = emulate_madvise,
    [SYS_pselect6] = wait_under_mask,
    [SYS_ptrace] = emulate_ptrace,
    [SYS_readlink] = emulate_readlink,
    [SYS_readlinkat] = emulate_readlink,
    [SYS_rseq] = emulate_rseq,
    [SYS_rt_sigaction] = emulate_sigaction,
    [SYS_rt_sigprocmask] = emulate_sigprocmask,
    [SYS_rt_sigreturn] = emulate_sigreturn,
    [SYS_rt_sigsuspend] = wait_under_mask,
    [SYS_seccomp] = emulate_seccomp,
    [SYS_setns] = emulate_namespace_change,
    [SYS_shmat] = emulate_shmat,
    [SYS_shmdt] = emulate_shmdt,
    [SYS_sigaltstack] = emulate_sigaltstack,
    [SYS_stat] = emulate_path_call,
    [SYS_statx] = emulate_path_call,
    [SYS_unshare] = emulate_namespace_change,
    [SYS_vfork] = emulate_clone,
    [SYS_wait4] = emulate_wait,
    [SYS_waitid] = emulate_wait,
};

void run_syscall(struct thread *thread) {
    struct syscall call = read_syscall(thread);
    uint64_t number = (uint64_t)call.number;
    if (thread->rseq_area)
        report_unseen_sequence(thread);
    syscall_handler *handler =
        number < COUNT_OF(handlers) && handlers[number] ? handlers[number] : run_native_syscall;
    long result = tool->syscall(thread, &call, handler);
    if (!call.sets_registers)
        set_syscall_result(thread, result);
}
