/* The ends of threads and processes, by an exit or a signal, and the faults that a program survives. */
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/signals.h"

#include <linux/futex.h>

enum { PAGE_FAULT_TRAP = 14, WRITE_ERROR = 2, FETCH_ERROR = 16 };

/* After _exit(), the caches are freed behind the program's back. */
static struct {
    bool has_begun;
    uint64_t status;
} abrupt_exit;

static bool is_alone(const struct thread *thread) {
    for (const struct thread *other = process.threads; other; other = other->next)
        if (other != thread && other->in_use && other->pid == thread->pid)
            return false;
    return true;
}

/* The C library keeps the stack for another thread. What is left on it must not keep blocks reachable. */
static void end_thread(struct thread *thread) {
    heap_flush(&own(thread)->cache);
    lock_checker(thread);
    struct range stack = stack_around(thread->registers[STACK_POINTER]);
    if (stack.end && stack.end != USER_SPACE_END)
        assign_range(&checker.dead_stacks, stack.start, thread->registers[STACK_POINTER], 1);
    release(&checker.lock);
    own(thread)->silence = 0;
    own(thread)->has_called_exit = false;
}

/* Only with no other thread that could be using them. */
static bool starts_freeing_caches(struct thread *thread, uint64_t status) {
    static bool has_started;
    uint64_t *imports = (uint64_t *)replacement_address(checker.replacements->imports);
    if (has_started || !is_alone(thread) || !(checker.settings->frees_libc || checker.settings->frees_cxx))
        return false;
    has_started = true;
    if (!checker.settings->frees_libc)
        imports[IMPORT_FREE_LIBC] = 0;
    acquire_lightly(&process.lock);
    if (!checker.settings->frees_cxx || !module_at(imports[IMPORT_FREE_CXX]))
        imports[IMPORT_FREE_CXX] = 0;
    release(&process.lock);
    if (own(thread)->has_called_exit) {
        thread->registers[STACK_POINTER] =
            own(thread)->at_exit[STACK_POINTER]; /* as if exit() were that function */
    } else {
        abrupt_exit.has_begun = own(thread)->has_called_exit = true;
        abrupt_exit.status = status;
        memcpy(own(thread)->at_exit, thread->registers, sizeof thread->registers);
        thread->registers[STACK_POINTER] =
            ((thread->registers[STACK_POINTER] - STACK_RED_ZONE) & -UINT64_C(16)) - sizeof(uint64_t);
    }
    thread->pc = replacement_address(checker.replacements->free_caches);
    return true;
}

void check_has_heap(struct thread *thread) {
    if (!checker.has_c_library)
        send_text(thread, CHECK_NO_MALLOC, "");
    checker.has_c_library = true;
}

/* Returns 0, or one more than the status with which the process must exit. */
static uint64_t finish_process(struct thread *thread) {
    check_has_heap(thread);
    if (checker.settings->finds_leaks)
        search_for_leaks(thread, checker.settings->listed_leaks, SEARCH_AT_EXIT);
    send_repeats(thread);
    return send_text(thread, CHECK_END, "");
}

/* Of threads that race to end the process, the first does. */
static bool becomes_ender(struct thread *thread) {
    return __atomic_compare_exchange_n(&checker.ender, &(const struct thread *){NULL}, thread, false,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

long check_exit(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    if (thread->signal_pending)
        return RESTART_SYSCALL;
    if (thread->pid != checker.pid || (call->number == SYS_exit && !is_alone(thread))) {
        end_thread(thread);
        return perform(thread, call);
    }
    if ((call->sets_registers = starts_freeing_caches(thread, call->arguments[0])))
        return 0;
    if (becomes_ender(thread)) {
        checker.verdict = finish_process(thread);
    } else if (checker.ender != thread) {
        wait_still(thread, &(struct syscall){.number = SYS_pause}, pass_on);
        return RESTART_SYSCALL;
    }
    call->arguments[0] = checker.verdict ? checker.verdict - 1 : call->arguments[0];
    tell_debugger_of_exit((uint8_t)call->arguments[0]);
    return perform(thread, call);
}

static long complete_abrupt_exit(struct thread *thread) {
    return check_exit(thread, &(struct syscall){SYS_exit_group, {abrupt_exit.status}}, emulate_exit);
}

/* The C library flushes its streams as it frees them, and may wait for a lock that no one will release. */
bool suppresses_call(struct thread *thread, const struct syscall *call, long *result) {
    if (!abrupt_exit.has_begun || call->number == SYS_munmap || call->number == SYS_rt_sigreturn ||
        (call->number == SYS_futex && ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAKE))
        return false;
    if (call->number == SYS_write)
        *result = (long)call->arguments[2];
    else
        *result = call->number == SYS_lseek || call->number == SYS_close ? 0 : complete_abrupt_exit(thread);
    return true;
}

/* A fault just below the stack is an overflow of that. */
static bool is_wild(const struct thread *thread, const struct pending_signal *signal) {
    enum { FRAME_REACH = 1 << 20 };
    return signal->info.si_code == SEGV_MAPERR &&
           signal->fault_address - (thread->registers[STACK_POINTER] - FRAME_REACH) >=
               UINT64_C(2) * FRAME_REACH;
}

static bool is_in_module(uint64_t pc) {
    acquire_lightly(&process.lock);
    bool found = module_at(pc);
    release(&process.lock);
    return found;
}

/* Programs protect pages in order to catch accesses, and generated code tests for null by faulting. */
static void check_fault(struct thread *thread, bool is_caught) {
    const struct pending_signal *signal = &thread->signal;
    bool is_fetch = signal->error_code & FETCH_ERROR;
    if (abrupt_exit.has_begun || signal->info.si_signo != SIGSEGV || signal->trap_number != PAGE_FAULT_TRAP ||
        (is_caught && (!is_wild(thread, signal) || !(is_fetch || is_in_module(thread->pc)))))
        return;
    enum check_message_kind kind = is_fetch                           ? CHECK_JUMP
                                   : signal->error_code & WRITE_ERROR ? CHECK_WRITE
                                                                      : CHECK_READ;
    report_mistake(thread, (struct mistake){kind, .address = signal->fault_address, .is_fault = !is_fetch});
}

void check_caught_fault(struct thread *thread) {
    check_fault(thread, true);
}

void check_fatal_signal(struct thread *thread, int number) {
    bool is_fault = thread->signal.is_fault;
    if (abrupt_exit.has_begun) {
        uint64_t verdict = finish_process(thread);
        SYSCALL(exit_group, verdict ? verdict - 1 : abrupt_exit.status);
    }
    if (is_fault)
        check_fault(thread, false);
    uint32_t stack = current_stack(thread, ROUTINE_NONE, 0);
    bool is_own_process = thread->pid == checker.pid;
    if (is_own_process && !becomes_ender(thread)) {
        __atomic_store_n(&own(thread)->is_still, 1, __ATOMIC_RELEASE);
        while (checker.ender != thread)
            SYSCALL(pause);
        return;
    }
    struct check_message *message = new_message(thread, CHECK_FATAL_SIGNAL);
    message->size = (uint64_t)number;
    message->other = is_fault;
    stack_export(stack, &message->stack);
    if (send_message(thread) & REPLY_STOP_FOR_DEBUGGER) /* gdb has the same numbers for these two */
        stop_for_debugger(thread, number == SIGSEGV || number == SIGABRT ? number : GDB_TRAP);
    heap_include_in_core();
    own(thread)->has_called_exit = false; /* its registers and frames are all in use */
    if (is_own_process)
        finish_process(thread);
}

static enum hook_verdict note_exit(struct thread *thread, struct hook_call *call) {
    static const uint8_t preserved[] = {PRESERVED_REGISTERS};
    (void)call;
    own(thread)->has_called_exit = true;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        own(thread)->at_exit[preserved[i]] = thread->registers[preserved[i]];
    return HOOK_CONTINUE;
}

const struct hook_handler check_exit_hook = {.enter = note_exit};
