#include "engine/runtime/detach.h"
#include "engine/runtime/tool.h"

#include "engine/runtime/channel.h"
#include "engine/runtime/log.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"

void detach(struct thread *thread, enum gap reason) {
    if (!__atomic_exchange_n(&thread->group->detached, true, __ATOMIC_SEQ_CST))
        report_gap(thread, reason, thread->pc);
    call_all_threads();
}

static _Noreturn void await_exit(struct thread *thread) {
    log_park(thread);
    swap_mask(UINT64_MAX);
    for (;;)
        SYSCALL(pause);
}

void go_native(struct thread *thread) {
    if (thread->group->is_exiting)
        await_exit(thread);
    if (tool->owns_heap)
        give_up(EXIT_OWN_FAILURE, "the process cannot go on unchecked, as its heap is the checker's");
    acquire_lightly(&process.lock);
    restore_actions(thread->group, UINT64_MAX);
    thread->group->intercepted = 0;
    release(&process.lock);
    if (__atomic_load_n(&thread->signal_pending, __ATOMIC_SEQ_CST))
        return;
    end_channel(thread);
    hand_back_mask(thread);
    SYSCALL(sigaltstack, &thread->signal_stack, NULL);
    set_context(thread->second_base);
    run_natively(thread, thread->wants_single_step);
}

void step_natively(struct thread *thread) {
    uint64_t mask = 0;
    SYSCALL(rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    if (thread->signal_pending)
        return;
    if (mask & signal_bit(SIGTRAP)) {
        detach(thread, GAP_UNSUPPORTED);
        return;
    }
    log_park(thread);
    thread->is_stepping = true;
    thread->stepped_pc = thread->pc;
    run_natively(thread, true);
}
