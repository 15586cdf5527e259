/*
 * Keeps the program's resource limits and memory layout from getting in the checker's way.
 *
 * The kernel's limits on address space and data are the program's plus CHECKERS_ALLOWANCE, so they pass
 * through an exec as they are. The heap is held to the program's limit by the checker itself.
 */
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <linux/personality.h>

static const int memory_limits[] = {RLIMIT_AS, RLIMIT_DATA};

static uint64_t without_allowance(uint64_t limit) {
    return limit == RLIM_INFINITY || limit < CHECKERS_ALLOWANCE ? limit : limit - CHECKERS_ALLOWANCE;
}

static struct rlimit kernels_limit(int resource) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(getrlimit, resource, &limit);
    return limit;
}

void note_memory_limit(void) {
    uint64_t limit =
        without_allowance(lesser(kernels_limit(RLIMIT_AS).rlim_cur, kernels_limit(RLIMIT_DATA).rlim_cur));
    checker.memory_limit = limit == RLIM_INFINITY ? 0 : greater(limit, 1);
}

long emulate_limit_call(struct thread *thread, struct syscall *call) {
    bool has_pid = call->number == SYS_prlimit64;
    uint32_t pid = has_pid ? (uint32_t)call->arguments[0] : 0;
    int resource = (int)call->arguments[has_pid];
    uint64_t new_address = call->number == SYS_getrlimit ? 0 : call->arguments[1 + has_pid];
    uint64_t old_address = has_pid                         ? call->arguments[3]
                           : call->number == SYS_getrlimit ? call->arguments[1]
                                                           : 0;
    struct rlimit limit = {0};
    if ((resource != RLIMIT_AS && resource != RLIMIT_DATA) || (pid && pid != thread->pid) ||
        (new_address && !read_program(&limit, new_address, sizeof limit)) || (!new_address && !old_address))
        return pass_on(thread, call);
    struct rlimit old = kernels_limit(resource);
    limit = (struct rlimit){with_allowance(limit.rlim_cur), with_allowance(limit.rlim_max)};
    long result = new_address ? SYSCALL(prlimit64, 0, resource, &limit, NULL) : 0;
    note_memory_limit();
    old = (struct rlimit){without_allowance(old.rlim_cur), without_allowance(old.rlim_max)};
    return result || !old_address || write_program(old_address, &old, sizeof old) ? result : -EFAULT;
}

void withdraw_allowance(bool withdraws) {
    for (size_t i = 0; i < COUNT_OF(memory_limits); i++) {
        struct rlimit limit = kernels_limit(memory_limits[i]);
        if (limit.rlim_cur == RLIM_INFINITY)
            continue;
        limit.rlim_cur = withdraws ? without_allowance(limit.rlim_cur) : with_allowance(limit.rlim_cur);
        SYSCALL(setrlimit, memory_limits[i], &limit);
    }
}

static bool swap_stack_limit(uint64_t from, uint64_t to) {
    struct rlimit limit = kernels_limit(RLIMIT_STACK);
    return limit.rlim_cur == from &&
           !SYSCALL(setrlimit, RLIMIT_STACK, &((struct rlimit){to, limit.rlim_max}));
}

struct layout_choices check_choose_usual_layout(void) {
    long persona = SYSCALL(personality, UINT32_MAX);
    struct layout_choices put_aside = {swap_stack_limit(RLIM_INFINITY, STACK_LIMIT_DURING_EXEC),
                                       !is_error(persona) && (persona & ADDR_COMPAT_LAYOUT)};
    if (put_aside.is_legacy)
        SYSCALL(personality, persona & ~ADDR_COMPAT_LAYOUT);
    return put_aside;
}

void check_restore_layout(struct layout_choices put_aside) {
    if (put_aside.has_unlimited_stack)
        swap_stack_limit(STACK_LIMIT_DURING_EXEC, RLIM_INFINITY);
    long persona = put_aside.is_legacy ? SYSCALL(personality, UINT32_MAX) : 0;
    if (put_aside.is_legacy)
        SYSCALL(personality, persona | ADDR_COMPAT_LAYOUT);
}
