/* The kernel's handler, and other ways in which a signal becomes pending. */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"

#include <sys/time.h>
#include <time.h>

extern const char __executable_start[], etext[]; /* NOLINT: the linker's names for the runtime's own code */

static uint64_t *in_context(struct kernel_context *context, unsigned reg) {
    return (uint64_t *)((char *)context + offset_in_context(reg));
}

static uint64_t *pc_in(struct kernel_context *context) {
    return in_context(context, REGISTERS);
}

void send_to_self(const struct thread *thread, const siginfo_t *info) {
    SYSCALL(rt_tgsigqueueinfo, thread->pid, thread->tid, info->si_signo, info);
}

void die_by_signal(struct thread *thread, int number, bool has_program_state) {
    log_park(thread);
    report_wait_status(thread, number);
    if (has_program_state)
        dump_core(thread, number);
    SYSCALL(rt_sigaction, number, &(struct action){0}, NULL, sizeof(uint64_t));
    swap_mask(~signal_bit(number));
    SYSCALL(tgkill, thread->pid, thread->tid, number);
    /* The first process of a PID namespace ignores that, but not a real fault. */
    swap_mask(UINT64_MAX);
    __builtin_trap();
}

/* A fault goes first. A signal that was waiting is handed back to the kernel, which will send it again. */
static void make_pending(struct thread *thread, struct pending_signal signal) {
    if (thread->signal_pending) {
        signal.mask = thread->signal.mask;
        send_to_self(thread, &thread->signal.info);
    }
    thread->signal = signal;
    thread->signal_pending = 1;
    call_attention(thread);
}

void raise_fault(struct thread *thread, struct pending_signal fault) {
    fault.is_fault = true;
    fault.mask = swap_mask(UINT64_MAX);
    make_pending(thread, fault);
    swap_mask(~FAULT_SIGNALS);
}

static bool lies_in(uint64_t pc, const char *start, const char *end) {
    return pc >= (uint64_t)start && pc < (uint64_t)end;
}

bool is_in_runtime(uint64_t pc) {
    return lies_in(pc, __executable_start, etext);
}

/* A program may send itself a signal that looks like a fault, which arrives as a system call returns. */
static bool is_fault(int number, const siginfo_t *info, uint64_t pc) {
    return (FAULT_SIGNALS & signal_bit(number)) && info->si_code > 0 &&
           !(is_in_runtime(pc) && follows_syscall(pc));
}

/* In nanoseconds; 0 unless the signal comes from a periodic timer. */
static uint64_t period_of(const siginfo_t *info) {
    struct itimerspec timer = {0};
    struct itimerval old_timer = {0};
    int number = info->si_signo;
    if (info->si_code == SI_TIMER)
        SYSCALL(timer_gettime, info->si_timerid, &timer);
    else if (info->si_code == SI_KERNEL && (number == SIGALRM || number == SIGVTALRM || number == SIGPROF))
        SYSCALL(getitimer,
                number == SIGALRM   ? ITIMER_REAL
                : number == SIGPROF ? ITIMER_PROF
                                    : ITIMER_VIRTUAL,
                &old_timer);
    return (uint64_t)((timer.it_interval.tv_sec + old_timer.it_interval.tv_sec) * 1000000000 +
                      timer.it_interval.tv_nsec + old_timer.it_interval.tv_usec * 1000);
}

/* A delivery takes longer than natively, so a very fast timer would leave the program no time of its own. A
 * tick that closely follows a handler is merged with the next, as when the kernel falls behind. */
static bool is_overrun(const struct thread *thread, const siginfo_t *info, struct kernel_context *context) {
    enum { RESPITE_TICKS = 100000, FAST_PERIOD_NS = 50000 };
    bool ends_call = *pc_in(context) == (uint64_t)program_syscall_end &&
                     *in_context(context, RESULT_REGISTER) == (uint64_t)-EINTR;
    return read_clock() - thread->handler_tsc < RESPITE_TICKS && !ends_call &&
           period_of(info) - 1 < FAST_PERIOD_NS;
}

static void defer(struct thread *thread, const siginfo_t *info, struct kernel_context *context) {
    if (thread->signal_pending) {
        send_to_self(thread, info);
        context->mask |= signal_bit(info->si_signo);
        return;
    }
    if (info->si_code == SI_USER && (uint32_t)info->si_pid != process.session->supervisor_pid &&
        thread->pid == process.session->first_pid)
        __atomic_store_n(&process.session->signal_heard[info->si_signo], read_clock(), __ATOMIC_RELAXED);
    make_pending(thread, describe_signal(info, context, false));
    context->mask = ~FAULT_SIGNALS;
    if (lies_in(*pc_in(context), program_syscall_test, program_syscall_end))
        *pc_in(context) = (uint64_t)program_syscall_restart;
}

/* Returns to fault_routine rather than calling on, so that the kernel puts the vector state back. */
static void divert(struct thread *thread, const siginfo_t *info, struct kernel_context *context) {
    thread->displaced_before_fault = thread->registers[CURSOR_REGISTER];
    copy_from_context(thread, context);
    if (!thread->is_stepping || info->si_signo != SIGTRAP || info->si_code != TRAP_TRACE) {
        make_pending(thread, describe_signal(info, context, true));
        context->mask = ~FAULT_SIGNALS;
    }
    *pc_in(context) = (uint64_t)fault_routine;
    *in_context(context, STACK_POINTER) = (uint64_t)thread->stack_top;
    reset_flags_in(context);
}

void on_signal(int number, siginfo_t *info, struct kernel_context *context) {
    reset_own_flags();
    if (process.has_native_threads && is_native_thread())
        return deliver_natively(number, info, context);
    struct thread *thread = current_thread();
    uint64_t pc = *pc_in(context);
    if (!is_fault(number, info, pc)) {
        if (thread->awaits_core && is_in_runtime(pc))
            park_for_core(thread);
        if (!thread->awaits_core && !is_overrun(thread, info, context))
            defer(thread, info, context);
    } else if (excuse_misalignment(thread, info, context)) {
        return;
    } else if (lies_in(pc, guarded_start, guarded_end)) {
        *pc_in(context) = (uint64_t)guarded_failure;
    } else if (number == SIGTRAP && info->si_code == TRAP_TRACE && !thread->is_stepping) {
        reset_single_step_in(context);
        thread->wants_single_step = true;
        call_attention(thread);
    } else if (is_in_runtime(pc)) {
        char text[128];
        append_number(append_text(text, "internal error: a fault in the runtime at offset 0x"),
                      pc - (uint64_t)__executable_start, 16);
        warn(text);
        thread->log.is_open = false;
        die_by_signal(thread, number, false);
    } else {
        divert(thread, info, context);
    }
}
