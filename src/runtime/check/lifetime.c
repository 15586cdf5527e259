/* Follows the system calls by which memory, threads and processes come and go. */
#include "runtime/check/state.h"
#include "runtime/guarded.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

static void note_result(const struct syscall *call, uint64_t result) {
    const uint64_t *arguments = call->arguments;
    struct shmid_ds segment = {0};
    if (call->number == SYS_mmap) {
        note_program_mapping(result, arguments[1], arguments[3] & MAP_STACK ? MAPPING_STACK : MAPPING_PLAIN);
    } else if (call->number == SYS_munmap) {
        note_program_mapping(arguments[0], arguments[1], 0);
    } else if (call->number == SYS_mremap) {
        if (!(arguments[3] & MREMAP_DONTUNMAP))
            note_program_mapping(arguments[0], arguments[1], 0);
        note_program_mapping(result, arguments[2], MAPPING_PLAIN);
    } else if (call->number == SYS_shmat && !SYSCALL(shmctl, arguments[0], IPC_STAT, &segment)) {
        note_program_mapping(result, segment.shm_segsz, MAPPING_PLAIN);
    }
}

/* Under the lock, so that no search reads memory as it goes away. */
static long change_memory(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    bool is_fixed = call->number == SYS_mmap && (call->arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE));
    lock_checker(thread);
    if ((is_fixed && !make_way(call->arguments[0], call->arguments[1])) ||
        (call->number == SYS_munmap && is_checkers_own(call->arguments[0], call->arguments[1]))) {
        release(&checker.lock);
        if (is_fixed)
            send_notice(thread,
                        "an mmap at a fixed address fails, as `check` keeps its heap or shadow there");
        return is_fixed ? -ENOMEM : 0;
    }
    if (call->number == SYS_brk && !checker.first_break)
        checker.first_break = (uint64_t)SYSCALL(brk, 0);
    long result = perform(thread, call);
    if (!is_error(result))
        note_result(call, (uint64_t)result);
    release(&checker.lock);
    return result;
}

static long create_task(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    uint64_t flags = call->number == SYS_clone   ? call->arguments[0]
                     : call->number == SYS_vfork ? CLONE_VM
                                                 : 0;
    if (call->number == SYS_clone3)
        read_word(call->arguments[0], &flags);
    if (flags & CLONE_VM)
        return perform(thread, call);
    lock_checker(thread);
    heap_lock();
    long result = perform(thread, call);
    if (result == 0) {
        checker.pid = thread->pid;
        checker.forks++;
        checker.ender = NULL;
    }
    heap_unlock();
    release(&checker.lock);
    return result;
}

static bool is_abort(const struct thread *thread, const struct syscall *call) {
    return call->arguments[0] == thread->pid && (int)call->arguments[2] == SIGABRT &&
           thread->group->actions[SIGABRT].handler == (uint64_t)SIG_DFL;
}

static long wait_still(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    if (call->number == SYS_tgkill && is_abort(thread, call))
        check_fatal_signal(thread, SIGABRT);
    __atomic_store_n(&own(thread)->is_still, 1, __ATOMIC_RELEASE);
    long result = perform(thread, call);
    __atomic_store_n(&own(thread)->is_still, 0, __ATOMIC_SEQ_CST);
    return result;
}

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
    struct range stack = stack_around(thread->registers[RSP]);
    if (stack.end && stack.end != USER_SPACE_END)
        assign_range(&checker.dead_stacks, stack.start, thread->registers[RSP], 1);
    release(&checker.lock);
    own(thread)->silence = 0;
    own(thread)->has_called_exit = false;
}

/* Only after exit(), as they flush the streams, and only with no other thread that could be using them. */
static bool starts_freeing_caches(struct thread *thread) {
    static bool has_started;
    uint64_t *imports = (uint64_t *)stand_in_address(checker.stand_ins->imports);
    if (has_started || !own(thread)->has_called_exit || !is_alone(thread) ||
        !(checker.settings->frees_libc || checker.settings->frees_cxx))
        return false;
    has_started = true;
    if (!checker.settings->frees_libc)
        imports[IMPORT_FREE_LIBC] = 0;
    acquire_lightly(&process.lock);
    if (!checker.settings->frees_cxx || !module_at(imports[IMPORT_FREE_CXX]))
        imports[IMPORT_FREE_CXX] = 0;
    release(&process.lock);
    thread->registers[RSP] = own(thread)->at_exit[RSP]; /* as if exit() were that function */
    thread->pc = stand_in_address(checker.stand_ins->free_caches);
    return true;
}

static void finish_process(struct thread *thread) {
    if (!checker.has_malloc)
        send_notice(thread,
                    "no malloc was found by name, so its heap was not checked; keep its symbols, or link "
                    "it dynamically");
    if (checker.settings->finds_leaks)
        search_for_leaks(thread, checker.settings->listed_leaks, true);
    send_repeats(thread);
}

/* Of threads that race to end the process, the first does, and the others wait for it. */
static long end(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    const struct thread *first = NULL;
    if (thread->signal_pending)
        return RESTART_SYSCALL;
    if (thread->pid != checker.pid || (call->number == SYS_exit && !is_alone(thread))) {
        end_thread(thread);
    } else if ((call->sets_registers = starts_freeing_caches(thread))) {
        return 0;
    } else if (__atomic_compare_exchange_n(&checker.ender, &first, thread, false, __ATOMIC_RELAXED,
                                           __ATOMIC_RELAXED)) {
        finish_process(thread);
    } else if (first != thread) {
        wait_still(thread, &(struct syscall){.number = SYS_pause}, pass_on);
        return RESTART_SYSCALL;
    }
    return perform(thread, call);
}

long check_syscall(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    check_buffers(thread, call);
    switch (call->number) {
    case SYS_brk:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_shmat:
    case SYS_shmdt:
        return change_memory(thread, call, perform);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return create_task(thread, call, perform);
    case SYS_execve:
    case SYS_execveat:
        send_repeats(thread);
        return perform(thread, call);
    case SYS_exit:
    case SYS_exit_group:
        return end(thread, call, perform);
    case SYS_mlockall:
        send_notice(thread, "mlockall fails, as it would lock terabytes of shadow");
        return -ENOMEM;
    default:
        return wait_still(thread, call, perform);
    }
}

static enum hook_verdict note_exit(struct thread *thread, struct hook_call *call) {
    static const uint8_t preserved[] = {RBX, RSP, RBP, 12, 13, 14, 15};
    (void)call;
    own(thread)->has_called_exit = true;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        own(thread)->at_exit[preserved[i]] = thread->registers[preserved[i]];
    return HOOK_CONTINUE;
}

const struct hook_handler check_exit_hook = {.enter = note_exit};
