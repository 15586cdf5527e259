/* Follows the system calls that concern the checker. */
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* Only memory that has been writable can hold a pointer to a block. */
static void note_writable(uint64_t start, uint64_t end) {
    if (stack_around(start).end)
        return;
    for (const struct range_value *next; start < end; start = next ? next->end : end) {
        next = first_overlap(&checker.mappings, start, end);
        if (!next || next->start > start) {
            assign_range(&checker.mappings, start, next ? next->start : end, MAPPING_PLAIN);
            next = first_overlap(&checker.mappings, start, end);
        }
    }
}

/* What the mapping holds goes with it. */
static void note_remapping(struct thread *thread, const uint64_t *arguments, uint64_t result) {
    bool was_writable = first_overlap(&checker.mappings, arguments[0], arguments[0] + 1);
    uint64_t old_size = page_up(arguments[1]), size = page_up(arguments[2]), kept = lesser(old_size, size);
    uint64_t unmoved = result == arguments[0] ? kept : 0;
    note_program_mapping(result + unmoved, size - unmoved, was_writable ? MAPPING_PLAIN : 0);
    copy_definedness(thread, result, arguments[0], kept - unmoved, false);
    if (arguments[3] & MREMAP_DONTUNMAP)
        reset_shadow(arguments[0], old_size);
    else
        note_program_mapping(arguments[0] + unmoved, old_size - unmoved, 0);
}

static void note_result(struct thread *thread, const struct syscall *call, uint64_t result) {
    const uint64_t *arguments = call->arguments;
    struct shmid_ds segment = {0};
    if (call->number == SYS_mmap) {
        note_program_mapping(result, arguments[1],
                             arguments[3] & MAP_STACK    ? MAPPING_STACK
                             : arguments[2] & PROT_WRITE ? MAPPING_PLAIN
                                                         : 0);
    } else if ((call->number == SYS_mprotect || call->number == SYS_pkey_mprotect) &&
               (arguments[2] & PROT_WRITE)) {
        note_writable(arguments[0], arguments[0] + page_up(arguments[1]));
    } else if (call->number == SYS_munmap) {
        note_program_mapping(arguments[0], arguments[1], 0);
    } else if (call->number == SYS_mremap) {
        note_remapping(thread, arguments, result);
    } else if (call->number == SYS_brk) {
        reset_shadow(result, greater(checker.last_break, result) - result);
        checker.last_break = result;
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
            send_text(thread, CHECK_NOTICE,
                      "an mmap at a fixed address fails, as `check` keeps its heap or shadow there");
        return is_fixed ? -ENOMEM : 0;
    }
    if (call->number == SYS_brk && !checker.first_break)
        checker.first_break = (uint64_t)SYSCALL(brk, 0);
    long result = perform(thread, call);
    if (!is_error(result))
        note_result(thread, call, (uint64_t)result);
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
        checker.verdict = 0;
    }
    heap_unlock();
    release(&checker.lock);
    return result;
}

long wait_still(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    __atomic_store_n(&own(thread)->is_still, 1, __ATOMIC_RELEASE);
    long result = perform(thread, call);
    __atomic_store_n(&own(thread)->is_still, 0, __ATOMIC_SEQ_CST);
    return result;
}

static long carry_out(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    switch (call->number) {
    case SYS_brk:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_pkey_mprotect:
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
        return check_exit(thread, call, perform);
    case SYS_getrlimit:
    case SYS_prlimit64:
    case SYS_setrlimit:
        return emulate_limit_call(thread, call);
    case SYS_mlockall:
        send_text(thread, CHECK_NOTICE, "mlockall locks nothing, as it would lock terabytes of shadow");
        return 0;
    default:
        return wait_still(thread, call, perform);
    }
}

/* Many buffers may be null, and the kernel knows which. */
long check_syscall(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    long result;
    if (suppresses_call(thread, call, &result))
        return result;
    const struct syscall as_given = *call; /* handlers may change it */
    uint64_t frame = thread->registers[STACK_POINTER] - sizeof(uint64_t);
    check_arguments(thread, call);
    check_buffers(thread, call);
    thread->negated_stack_reach = NEGATED_WIDEST_STACK_REACH;
    result = carry_out(thread, call, perform);
    if (result == -EFAULT)
        check_null_buffers(thread, call);
    if (call->number == SYS_rt_sigreturn && call->sets_registers)
        restore_after_handler(thread, frame);
    else if (!checker.settings->ignores_undefined)
        define_kernel_writes(thread, &as_given, result);
    return result;
}
