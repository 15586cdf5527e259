/* Enters and leaves the program's signal handlers. */
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

static uint64_t mask_in_force(const struct pending_signal *signal) {
    return signal->interrupts_wait ? signal->call_mask : signal->mask;
}

static void raise_bad_frame(struct thread *thread) {
    raise_fault(thread, (struct pending_signal){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL}});
}

static void enter_handler(struct thread *thread, int number, const struct action *action, uint64_t frame) {
    uint64_t interrupted = thread->pc;
    if (thread->signal_stack.ss_flags & STACK_DISARMS)
        thread->signal_stack = (stack_t){.ss_flags = SS_DISABLE};
    TELL_TOOL(entering_handler, thread, frame);
    call_handler(thread, number, action, frame);
    thread->handler_tsc = read_clock();
    if (thread->logging) {
        log_sync(thread);
        LOG_WORDS(thread, EVENT_SIGNAL, (uint64_t)number, interrupted, action->handler);
    }
    finish_delivery(thread, mask_in_force(&thread->signal) | action->mask |
                                (action->flags & SA_NODEFER ? 0 : signal_bit(number)));
}

static struct action take_action(struct thread *thread, int number) {
    acquire_lightly(&process.lock);
    struct action action = thread->group->actions[number], reset = action;
    reset.handler = (uint64_t)SIG_DFL;
    if (is_handler(&action) && (action.flags & SA_RESETHAND))
        set_action(thread->group, number, reset);
    release(&process.lock);
    return action;
}

static _Noreturn void end_by_signal(struct thread *thread, int number) {
    TELL_TOOL(fatal_signal, thread, number);
    die_by_signal(thread, number, true);
}

/* The first process of a PID namespace ignores what it has no handler for. */
static void act_without_handler(struct thread *thread, int number, const struct action *action) {
    bool is_ignored = action->handler == (uint64_t)SIG_IGN || thread->pid == 1;
    if (thread->signal.is_fault || (!is_ignored && (thread->group->intercepted & signal_bit(number))))
        end_by_signal(thread, number);
    if (!is_ignored) /* its handler was removed after the signal came */
        send_to_self(thread, &thread->signal.info);
    finish_delivery(thread, thread->signal.mask);
}

void deliver_signal(struct thread *thread) {
    int number = thread->signal.info.si_signo;
    thread->signal.mask |= thread->blocked_faults;
    if (mask_in_force(&thread->signal) & FAULT_SIGNALS & signal_bit(number)) {
        if (thread->signal.is_fault)
            end_by_signal(thread, number);
        hold_fault_signal(thread);
        return;
    }
    struct action action = take_action(thread, number);
    if (thread->signal.is_fault && is_handler(&action))
        TELL_TOOL(caught_fault, thread);
    if (!is_handler(&action)) {
        act_without_handler(thread, number, &action);
        return;
    }
    if (number == SIGSYS && thread->signal.info.si_code > 0)
        thread->signal.info.si_call_addr = (void *)thread->pc;
    uint64_t frame = push_signal_frame(thread, &action);
    if (frame) {
        enter_handler(thread, number, &action, frame);
    } else if (number == SIGSEGV) {
        end_by_signal(thread, SIGSEGV);
    } else {
        finish_delivery(thread, thread->signal.mask);
        raise_bad_frame(thread);
    }
}

long emulate_sigreturn(struct thread *thread, struct syscall *call) {
    struct kernel_context context;
    if (!read_program(&context, thread->registers[STACK_POINTER], sizeof context)) {
        raise_bad_frame(thread);
        return 0;
    }
    thread->handler_tsc = read_clock();
    if (set_program_mask(thread, context.mask) == RESTART_SYSCALL)
        return RESTART_SYSCALL;
    call->sets_registers = true;
    copy_from_context(thread, &context);
    thread->wants_single_step = is_single_stepping(thread);
    set_signal_stack(thread, &context.stack);
    if (!restore_vector_frame(&context))
        raise_bad_frame(thread);
    return (long)thread->registers[RESULT_REGISTER];
}
