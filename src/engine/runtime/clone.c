/* The beginnings and ends of threads and processes. */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/patches.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/sequences.h"
#include "engine/runtime/signals.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/wait.h>
#include <time.h>

enum { CLONE_ARGUMENTS_LIMIT = PAGE, CHILD_STACK_SIZE = PAGE };

long clone_thread(long number, const uint64_t arguments[6], struct thread *child);
_Noreturn void begin_cloned_thread(struct thread *thread);
_Noreturn void exit_thread(uint64_t code, uint32_t stays_in_use);

/* Any of the four calls, as clone or clone3. */
struct cloning {
    struct syscall call;
    union {
        struct clone_args arguments;
        uint8_t bytes[CLONE_ARGUMENTS_LIMIT];
    };
    uint64_t flags, stack_pointer, thread_pointer;
    uint64_t mask; /* the signals that were blocked before */
    struct channel *channel;
    uint32_t channel_number, begun_before;
};

static long describe_birth(struct cloning *cloning) {
    uint64_t *arguments = cloning->call.arguments;
    if (cloning->call.number == SYS_clone3) {
        if (arguments[1] > sizeof cloning->bytes)
            return -E2BIG;
        if (!read_program(cloning->bytes, arguments[0], arguments[1]))
            return -EFAULT;
        if (!cloning->arguments.stack != !cloning->arguments.stack_size)
            return -EINVAL;
        arguments[0] = (uint64_t)cloning->bytes;
        cloning->flags = cloning->arguments.flags;
        cloning->stack_pointer = cloning->arguments.stack + cloning->arguments.stack_size;
        cloning->thread_pointer = cloning->arguments.tls;
        return 0;
    }
    if (cloning->call.number != SYS_clone)
        cloning->call = (struct syscall){
            SYS_clone,
            .arguments = {cloning->call.number == SYS_vfork ? CLONE_VM | CLONE_VFORK | SIGCHLD : SIGCHLD}};
    cloning->flags = (uint32_t)arguments[0];
    cloning->stack_pointer = arguments[1];
    cloning->thread_pointer = arguments[4];
    return 0;
}

/* The kernel starts the child in the runtime, so it is given the runtime's stack. */
static void set_kernel_stack(struct cloning *cloning, uint64_t top) {
    if (cloning->call.number == SYS_clone) {
        cloning->call.arguments[1] = top;
    } else {
        cloning->arguments.stack_size = top ? CHILD_STACK_SIZE : 0;
        cloning->arguments.stack = top - cloning->arguments.stack_size;
    }
}

static void cancel_channel(struct thread *thread, const struct cloning *cloning) {
    thread->channel->mailbox.channel = (int32_t)cloning->channel_number;
    ask_supervisor(thread, REQUEST_CANCEL_CHANNEL);
}

static bool reserve_channel(struct thread *thread, struct cloning *cloning) {
    if (!ask_supervisor(thread, REQUEST_RESERVE_CHANNEL) || thread->channel->mailbox.channel < 0)
        return false;
    cloning->channel_number = (uint32_t)thread->channel->mailbox.channel;
    cloning->channel = attach_channel(thread, cloning->channel_number);
    if (!cloning->channel)
        cancel_channel(thread, cloning);
    return cloning->channel;
}

/* `child` holds the parent's state so far. */
static void apply_clone(struct thread *child, const struct cloning *cloning) {
    if (cloning->stack_pointer)
        child->registers[STACK_POINTER] = cloning->stack_pointer;
    if (cloning->flags & CLONE_SETTLS)
        child->thread_pointer = cloning->thread_pointer;
    child->has_foreign_pid |= child->children_get_foreign_pids || (cloning->flags & CLONE_NEWPID);
    child->channel = cloning->channel;
    child->channel_number = cloning->channel_number;
    child->clone_flags = cloning->flags;
    child->clone_mask = cloning->mask;
    child->logging = false;
}

static void begin_child(struct thread *thread) {
    adopt_thread(thread);
    if (thread->clone_flags & CLONE_CLEAR_SIGHAND) {
        struct task_group *group = thread->group;
        for (int number = 1; number <= SIGNALS; number++)
            if (group->intercepted & signal_bit(number))
                set_action(group, number,
                           (struct action){.handler = group->actions[number].handler == (uint64_t)SIG_IGN});
    }
    begin_channel(thread, thread->clone_flags & CLONE_VM ? BY_SHARING_MEMORY : BY_FORK,
                  thread->clone_flags & CLONE_THREAD);
    swap_mask(thread->clone_mask);
}

void begin_cloned_thread(struct thread *thread) {
    begin_child(thread);
    start_thread(thread);
}

static void inherit(struct thread *child, const struct thread *parent, uint64_t flags) {
    memcpy(child->registers, parent->registers, sizeof child->registers);
    child->flags = parent->flags;
    child->pc = parent->pc;
    child->thread_pointer = parent->thread_pointer;
    child->second_base = parent->second_base;
    child->blocked_faults = parent->blocked_faults;
    child->has_foreign_pid = parent->has_foreign_pid;
    child->children_get_foreign_pids = parent->children_get_foreign_pids;
    child->group = parent->group;
    if (flags & CLONE_THREAD) {
        child->pid = parent->pid; /* it counts as one of the process's threads before it first runs */
        child->parentage = parent->parentage;
    }
    if (!(flags & CLONE_SIGHAND)) {
        child->own_group = *parent->group;
        child->group = &child->own_group;
    }
    if (flags & CLONE_VFORK) {
        child->signal_stack = parent->signal_stack;
        child->in_chosen_function = parent->in_chosen_function;
        child->is_freed_by_parent = true;
    }
}

static long share_memory(struct thread *thread, struct cloning *cloning) {
    struct thread *child = allocate_thread();
    if (!child)
        return -ENOMEM;
    inherit(child, thread, cloning->flags);
    apply_clone(child, cloning);
    set_syscall_result(child, 0);
    set_kernel_stack(cloning, (uint64_t)child->stack_top);
    long result = clone_thread(cloning->call.number, cloning->call.arguments, child);
    if (is_error(result) || (cloning->flags & CLONE_VFORK))
        __atomic_store_n(&child->in_use, 0, __ATOMIC_RELEASE);
    else if (child->has_foreign_pid && !(cloning->flags & (CLONE_THREAD | CLONE_PARENT)))
        child->parentage = (struct parentage){thread->group, thread->pid, (uint32_t)result};
    return result;
}

/* The child's space starts as a copy of this one, so no module may come or go until the supervisor has made
 * it. */
static void await_child(const struct cloning *cloning) {
    struct timespec patience = {.tv_sec = 1};
    while (SYSCALL(futex, &cloning->channel->begun, FUTEX_WAIT, cloning->begun_before, &patience) == -EINTR)
        continue;
}

static long copy_memory(struct thread *thread, struct cloning *cloning) {
    set_kernel_stack(cloning, 0);
    cloning->begun_before = cloning->channel->begun;
    acquire_lightly(&process.lock);
    long result = program_syscall(cloning->call.number, cloning->call.arguments);
    if (result == 0) {
        for (struct thread *other = process.threads; other; other = other->next) {
            other->in_use = other == thread || &other->own_group == thread->group;
            other->cache_epoch = 0;
        }
        forget_uninherited_code();
    } else if (!is_error(result)) {
        await_child(cloning);
    }
    release(&process.lock);
    if (result == 0) {
        reset_sequences_after_fork();
        apply_clone(thread, cloning);
        begin_child(thread);
    }
    return result;
}

long emulate_clone(struct thread *thread, struct syscall *call) {
    struct cloning cloning = {.call = *call};
    long result = describe_birth(&cloning);
    if (result || (result = block_signals(&cloning.mask)))
        return result;
    if (!reserve_channel(thread, &cloning)) {
        detach(thread, GAP_NO_MEMORY);
        result = RESTART_SYSCALL;
    } else {
        result = cloning.flags & CLONE_VM ? share_memory(thread, &cloning) : copy_memory(thread, &cloning);
        call->starts_thread = result == 0;
        if (is_error(result))
            cancel_channel(thread, &cloning);
    }
    if (result)
        swap_mask(cloning.mask);
    return result;
}

long emulate_exit(struct thread *thread, struct syscall *call) {
    if (block_signals(NULL))
        return RESTART_SYSCALL;
    if (call->number == SYS_exit_group)
        report_patched_code(thread);
    bool is_alone = true;
    for (const struct thread *other = process.threads; other; other = other->next)
        is_alone &= other == thread || !other->in_use || other->group != thread->group;
    if (call->number == SYS_exit_group || (is_alone && thread->pid == thread->tid))
        report_wait_status(thread, W_EXITCODE((int)call->arguments[0] & 0xff, 0));
    if (call->number == SYS_exit_group && process.session->supervisor_is_orphan)
        call->arguments[0] = leave_session(thread) ?: call->arguments[0];
    end_channel(thread);
    if (call->number == SYS_exit_group)
        SYSCALL(exit_group, call->arguments[0]);
    exit_thread(call->arguments[0], thread->is_freed_by_parent || thread->group == &thread->own_group);
}

/* Only its parent learns which signal killed a process, or that the runtime gave up in it. */
long emulate_wait(struct thread *thread, struct syscall *call) {
    int status = 0;
    siginfo_t info = {0};
    bool is_wait4 = call->number == SYS_wait4;
    uint64_t *address = &call->arguments[is_wait4 ? 1 : 2];
    if (!*address)
        *address = is_wait4 ? (uint64_t)&status : (uint64_t)&info;
    long result = pass_on(thread, call);
    if (is_wait4 && result > 0 && read_program(&status, *address, sizeof status))
        info.si_pid = WIFSIGNALED(status) || status == W_EXITCODE(EXIT_OWN_FAILURE, 0) ? (int)result : 0;
    else if (!is_wait4 && result == 0 && read_program(&info, *address, sizeof info))
        status = info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED ? info.si_status
                 : info.si_code == CLD_EXITED && info.si_status == EXIT_OWN_FAILURE
                     ? W_EXITCODE(EXIT_OWN_FAILURE, 0)
                     : 0;
    if (info.si_pid && status && !thread->has_foreign_pid) {
        thread->channel->mailbox.child.pid = (uint32_t)info.si_pid;
        thread->channel->mailbox.child.wait_status = status;
        ask_supervisor(thread, REQUEST_REPORT_CHILD);
    }
    return result;
}

long emulate_namespace_change(struct thread *thread, struct syscall *call) {
    uint64_t kinds = call->arguments[call->number == SYS_setns ? 1 : 0];
    long result = pass_on(thread, call);
    if (result == 0 && ((kinds & CLONE_NEWPID) || (call->number == SYS_setns && !kinds)))
        thread->children_get_foreign_pids = true;
    return result;
}
