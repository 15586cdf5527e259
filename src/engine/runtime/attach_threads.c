/* Signal actions belong to the whole process, so the runtime's handler also runs in threads that it does not
 * have. There it calls the program's. */
#include "engine/runtime/attach.h"
#include "engine/runtime/processor.h"

static struct task_group *shared_group;

void take_over_actions(struct task_group *group) {
    shared_group = group;
    for (int number = 1; number <= SIGNALS; number++) {
        struct action action = {0};
        if (!SYSCALL(rt_sigaction, number, NULL, &action, sizeof action.mask) && is_handler(&action))
            set_action(group, number, action);
    }
    intercept_faults(group);
}

bool is_native_thread(void) {
    const struct thread *own = (const struct thread *)context_address(),
                        *thread = __atomic_load_n(&process.threads, __ATOMIC_ACQUIRE);
    while (thread && thread != own)
        thread = thread->next;
    return !thread;
}

/* The signal stays blocked until the handler returns, and then takes its default course. */
static void take_default_action(int number) {
    long pid = SYSCALL(getpid), tid = SYSCALL(gettid);
    SYSCALL(rt_sigaction, number, &(struct action){0}, NULL, sizeof(uint64_t));
    SYSCALL(tgkill, pid, tid, number);
}

void deliver_natively(int number, siginfo_t *info, struct kernel_context *context) {
    struct action action = shared_group->actions[number];
    if (!is_handler(&action)) {
        if (action.handler == (uint64_t)SIG_DFL || info->si_code > 0)
            take_default_action(number);
        return;
    }
    if (action.flags & SA_RESETHAND)
        set_action(shared_group, number, (struct action){0});
    swap_mask(context->mask | action.mask | (action.flags & SA_NODEFER ? 0 : signal_bit(number)));
    ((void (*)(int, siginfo_t *, void *))action.handler)(number, info, context);
}
