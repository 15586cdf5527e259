/* Keeps the program's signal actions and alternate stack, while the kernel has the runtime's. */
#include "engine/runtime/guarded.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

enum { MASK_SIZE = sizeof(uint64_t), SMALLEST_SIGNAL_STACK = 2048, EXPOSES_TAG_BITS = 0x800 };

#define KERNEL_SIDE_FLAGS (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)
#define KNOWN_FLAGS                                                                           \
    (KERNEL_SIDE_FLAGS | SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESETHAND | HAS_RESTORER | \
     EXPOSES_TAG_BITS)

static uint64_t intercepted_by_default(void) {
    uint64_t harmless = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) |
                        signal_bit(SIGWINCH) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) |
                        signal_bit(SIGTTOU);
    return tool->sees_fatal_signals ? ~(harmless | signal_bit(SIGKILL) | signal_bit(SIGSTOP))
                                    : FAULT_SIGNALS | DUMPING_SIGNALS;
}

void set_action(struct task_group *group, int number, struct action action) {
    struct action installed = action;
    group->actions[number] = action;
    group->intercepted &= ~signal_bit(number);
    uint64_t intercepted = action.handler == (uint64_t)SIG_DFL ? intercepted_by_default() : FAULT_SIGNALS;
    if (is_handler(&action) || (intercepted & signal_bit(number))) {
        uint64_t flags = is_handler(&action) ? action.flags & KERNEL_SIDE_FLAGS : SA_RESTART;
        installed = (struct action){(uint64_t)on_signal, flags | SA_SIGINFO | SA_ONSTACK | HAS_RESTORER,
                                    (uint64_t)signal_restorer, UINT64_MAX};
        group->intercepted |= signal_bit(number);
    }
    SYSCALL(rt_sigaction, number, &installed, NULL, MASK_SIZE);
}

void intercept_faults(struct task_group *group) {
    for (int number = 1; number <= SIGNALS; number++) {
        if (intercepted_by_default() & signal_bit(number)) {
            struct action action = group->actions[number];
            if (!(group->intercepted & signal_bit(number)))
                SYSCALL(rt_sigaction, number, NULL, &action, MASK_SIZE);
            set_action(group, number, action);
        }
    }
}

void restore_actions(struct task_group *group, uint64_t signals) {
    for (int number = 1; number <= SIGNALS; number++)
        if (signals & group->intercepted & signal_bit(number))
            SYSCALL(rt_sigaction, number, &group->actions[number], NULL, MASK_SIZE);
}

long emulate_sigaction(struct thread *thread, struct syscall *call) {
    struct task_group *group = thread->group;
    int number = (int)call->arguments[0];
    uint64_t new_address = call->arguments[1], old_address = call->arguments[2];
    struct action action = {0}, old = {0};
    if (number < 1 || number > SIGNALS || number == SIGKILL || number == SIGSTOP ||
        call->arguments[3] != MASK_SIZE)
        return pass_on(thread, call);
    if (new_address && !read_program(&action, new_address, sizeof action))
        return -EFAULT;
    action.flags &= KNOWN_FLAGS;
    action.mask &= ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP));
    acquire_lightly(&process.lock);
    if (group->intercepted & signal_bit(number))
        old = group->actions[number];
    else if (old_address)
        SYSCALL(rt_sigaction, number, NULL, &old, MASK_SIZE);
    if (new_address)
        set_action(group, number, action);
    release(&process.lock);
    return !old_address || write_program(old_address, &old, sizeof old) ? 0 : -EFAULT;
}

bool is_on_signal_stack(const struct thread *thread, uint64_t stack_pointer) {
    const stack_t *stack = &thread->signal_stack;
    return !(stack->ss_flags & STACK_DISARMS) && stack_pointer - (uint64_t)stack->ss_sp - 1 < stack->ss_size;
}

stack_t describe_signal_stack(const struct thread *thread) {
    stack_t stack = thread->signal_stack;
    stack.ss_flags &= STACK_DISARMS;
    if (!stack.ss_size)
        stack.ss_flags |= SS_DISABLE;
    else if (is_on_signal_stack(thread, thread->registers[STACK_POINTER]))
        stack.ss_flags |= SS_ONSTACK;
    return stack;
}

long set_signal_stack(struct thread *thread, const stack_t *stack) {
    int mode = stack->ss_flags & ~STACK_DISARMS;
    if (is_on_signal_stack(thread, thread->registers[STACK_POINTER]))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && stack->ss_size < SMALLEST_SIGNAL_STACK)
        return -ENOMEM;
    thread->signal_stack = mode == SS_DISABLE ? (stack_t){.ss_flags = stack->ss_flags} : *stack;
    return 0;
}

long emulate_sigaltstack(struct thread *thread, struct syscall *call) {
    stack_t old = describe_signal_stack(thread), stack;
    long result = 0;
    if (call->arguments[0])
        result = read_program(&stack, call->arguments[0], sizeof stack) ? set_signal_stack(thread, &stack)
                                                                        : -EFAULT;
    if (!result && call->arguments[1] && !write_program(call->arguments[1], &old, sizeof old))
        return -EFAULT;
    return result;
}
