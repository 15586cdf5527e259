/* The runtime's memory for each thread: a guard page, its stack, its signal stack, then its struct. */
#include "engine/runtime/processor.h"
#include "engine/runtime/runtime.h"

#include <sys/mman.h>
#include <sys/wait.h>

struct process process;

static struct thread *map_thread(void) {
    uint8_t *start = map_pages(PAGE + STACK_SIZE + SIGNAL_STACK_SIZE + sizeof(struct thread));
    if (!start)
        return NULL;
    SYSCALL(mprotect, start, PAGE, PROT_NONE);
    struct thread *thread = (struct thread *)(start + PAGE + STACK_SIZE + SIGNAL_STACK_SIZE);
    thread->next = process.threads;
    __atomic_store_n(&process.threads, thread, __ATOMIC_RELEASE);
    return thread;
}

struct thread *allocate_thread(void) {
    acquire_lightly(&process.lock);
    struct thread *thread = process.threads;
    while (thread && __atomic_load_n(&thread->in_use, __ATOMIC_ACQUIRE))
        thread = thread->next;
    if (!thread)
        thread = map_thread();
    if (thread) {
        /* The list is walked without the lock, so its link must never be cleared. */
        size_t after_link = offsetof(struct thread, next) + sizeof(struct thread *);
        memset(thread, 0, offsetof(struct thread, next));
        memset((uint8_t *)thread + after_link, 0, offsetof(struct thread, exec_arguments) - after_link);
        thread->in_use = 1;
        thread->self = thread;
        thread->gate = gate_routine;
        thread->miss = miss_routine;
        thread->shadow = shadow_routine;
        thread->stack_top = (uint8_t *)thread - SIGNAL_STACK_SIZE;
        thread->signal_stack.ss_flags = SS_DISABLE;
    }
    release(&process.lock);
    return thread;
}

void adopt_thread(struct thread *thread) {
    stack_t stack = {.ss_sp = thread->stack_top, .ss_size = SIGNAL_STACK_SIZE};
    set_context((uint64_t)thread);
    SYSCALL(sigaltstack, &stack, NULL);
    thread->pid = (uint32_t)SYSCALL(getpid);
    thread->tid = (uint32_t)SYSCALL(gettid);
}

/* The supervisor cannot watch a process in another PID namespace, but its parent can. */
static bool is_dead_child(struct parentage child) {
    siginfo_t info = {0};
    return child.own_pid && child.parent_group == current_thread()->group &&
           child.parent_pid == current_thread()->pid &&
           (SYSCALL(waitid, P_PID, child.own_pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == -ECHILD ||
            info.si_pid);
}

bool is_gone(const struct thread *thread) {
    return !__atomic_load_n(&thread->in_use, __ATOMIC_ACQUIRE) || is_dead_child(thread->parentage) ||
           (thread->channel_use && (int32_t)(__atomic_load_n(&thread->channel->closed, __ATOMIC_ACQUIRE) -
                                             thread->channel_use) >= 0);
}

void call_all_threads(void) {
    for (struct thread *thread = __atomic_load_n(&process.threads, __ATOMIC_ACQUIRE); thread;
         thread = thread->next)
        call_attention(thread);
}
