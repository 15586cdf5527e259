/* Makes a core file show each thread as the program has it, and not in translated code or in the runtime. */
#include "engine/runtime/processor.h"

#include <sys/resource.h>
#include <time.h>

enum { NAP_NS = 100 * 1000, MOST_NAPS = 2000 };

static uint32_t parked_count;

static bool dumps_core(int number) {
    struct rlimit limit = {0};
    uint64_t dumping =
        FAULT_SIGNALS | DUMPING_SIGNALS | signal_bit(SIGSYS) | signal_bit(SIGXCPU) | signal_bit(SIGXFSZ);
    return (dumping & signal_bit(number)) && !SYSCALL(getrlimit, RLIMIT_CORE, &limit) && limit.rlim_cur;
}

void park_for_core(struct thread *thread) {
    swap_mask(UINT64_MAX);
    wait_in_program_state(thread, &parked_count);
}

/* The signal reaches a thread that is waiting in a system call. */
static void park_others(const struct thread *thread) {
    uint32_t others = 0;
    for (struct thread *other = process.threads; other; other = other->next)
        if (other != thread && other->in_use && other->pid == thread->pid && !other->awaits_core) {
            __atomic_store_n(&other->awaits_core, true, __ATOMIC_SEQ_CST);
            call_attention(other);
            others += !SYSCALL(tgkill, other->pid, other->tid, SIGBUS);
        }
    for (unsigned naps = 0; __atomic_load_n(&parked_count, __ATOMIC_ACQUIRE) < others && naps < MOST_NAPS;
         naps++)
        SYSCALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

/* The signal is left pending, and is unblocked in the same step that brings the program's registers back. */
void dump_core(struct thread *thread, int number) {
    if (!dumps_core(number) || thread->pid == 1)
        return;
    swap_mask(UINT64_MAX);
    park_others(thread);
    SYSCALL(rt_sigaction, number, &(struct action){0}, NULL, sizeof(uint64_t));
    if (thread->signal.info.si_signo == number)
        send_to_self(thread, &thread->signal.info);
    SYSCALL(tgkill, thread->pid, thread->tid, number);
    return_to_program_state(thread, ~signal_bit(number));
}
