/* Enters and leaves the program's signal handlers, with frames laid out as the kernel's. */
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

enum {
    RED_ZONE = 128,
    CONTEXT_FLAGS = 7, /* it has extended state and a stack segment, which is restored as it is */
    EDITABLE_FLAGS = 0x40dd5,
    RESUME_FLAG = 0x10000,
};

#define USER_SEGMENTS 0x002b000000000033 /* cs, gs, fs and ss */

struct frame {
    uint64_t return_address;
    struct kernel_context context;
    siginfo_t info;
};

static const uint8_t context_index[REGISTERS] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                 REG_R12, REG_R13, REG_R14, REG_R15};

void copy_from_context(struct thread *thread, const mcontext_t *machine) {
    for (size_t i = 0; i < REGISTERS; i++)
        thread->registers[i] = (uint64_t)machine->gregs[context_index[i]];
    thread->pc = (uint64_t)machine->gregs[REG_RIP];
    thread->flags =
        (thread->flags & ~(uint64_t)EDITABLE_FLAGS) | ((uint64_t)machine->gregs[REG_EFL] & EDITABLE_FLAGS);
}

static void fill_context(const struct thread *thread, struct kernel_context *context, uint64_t vector_frame) {
    const struct pending_signal *signal = &thread->signal;
    greg_t *registers = context->machine.gregs;
    *context =
        (struct kernel_context){.flags = CONTEXT_FLAGS, .stack = thread->signal_stack, .mask = signal->mask};
    for (size_t i = 0; i < REGISTERS; i++)
        registers[context_index[i]] = (greg_t)thread->registers[i];
    registers[REG_RIP] = (greg_t)thread->pc;
    registers[REG_EFL] =
        (greg_t)(thread->flags | (signal->is_fault && signal->info.si_signo != SIGTRAP ? RESUME_FLAG : 0));
    registers[REG_CSGSFS] = USER_SEGMENTS;
    registers[REG_ERR] = (greg_t)signal->error_code;
    registers[REG_TRAPNO] = (greg_t)signal->trap_number;
    registers[REG_OLDMASK] = (greg_t)signal->mask;
    registers[REG_CR2] = (greg_t)signal->fault_address;
    context->machine.fpregs = (fpregset_t)vector_frame;
}

/* Returns the frame's address, or 0 if there is no room for it. */
static uint64_t push_frame(const struct thread *thread, const struct action *action) {
    const stack_t *stack = &thread->signal_stack;
    uint64_t top = thread->registers[RSP] - RED_ZONE;
    bool nested = is_on_signal_stack(thread, thread->registers[RSP]);
    bool switches = (action->flags & SA_ONSTACK) && stack->ss_size && !is_on_signal_stack(thread, top);
    if (switches)
        top = (uint64_t)stack->ss_sp + stack->ss_size;
    uint64_t vector_frame = (top - vector_frame_size()) & ~63ULL;
    uint64_t address = ((vector_frame - sizeof(struct frame) + 8) & ~15ULL) - 8;
    if (((nested || switches) && address <= (uint64_t)stack->ss_sp) || !(action->flags & HAS_RESTORER))
        return 0;
    struct frame frame = {.return_address = action->restorer, .info = thread->signal.info};
    fill_context(thread, &frame.context, vector_frame);
    return save_vector_frame(vector_frame) && write_program(address, &frame, sizeof frame) ? address : 0;
}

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
    thread->registers[RDI] = (uint64_t)number;
    thread->registers[RSI] = frame + offsetof(struct frame, info);
    thread->registers[RDX] = frame + offsetof(struct frame, context);
    thread->registers[RAX] = 0;
    thread->registers[RSP] = frame;
    thread->flags &= ~(uint64_t)DIRECTION_FLAG;
    thread->pc = action->handler;
    thread->handler_tsc = read_clock();
    reset_vector_state();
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
    die_by_signal(thread, number);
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
    uint64_t frame = push_frame(thread, &action);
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
    if (!read_program(&context, thread->registers[RSP], sizeof context)) {
        raise_bad_frame(thread);
        return 0;
    }
    thread->handler_tsc = read_clock();
    if (set_program_mask(thread, context.mask) == RESTART_SYSCALL)
        return RESTART_SYSCALL;
    call->sets_registers = true;
    copy_from_context(thread, &context.machine);
    thread->wants_single_step = thread->flags & TRAP_FLAG;
    set_signal_stack(thread, &context.stack);
    if (!restore_vector_frame((uint64_t)context.machine.fpregs))
        raise_bad_frame(thread);
    return (long)thread->registers[RAX];
}
