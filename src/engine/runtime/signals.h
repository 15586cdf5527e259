/*
 * The kernel's handler is always the runtime's. It only notes the signal, blocks the others and makes the
 * next poll fail. dispatch() then builds the frame that the kernel would have, from the program's own state.
 * A fault cannot wait, so the state at the faulting instruction is recovered from its unit's table of sites.
 */
#pragma once

#include "engine/runtime/syscalls.h"
#include "native/signal_context.h"

static inline uint64_t signal_bit(int number) {
    return 1ULL << (number - 1);
}

#define FAULT_SIGNALS \
    (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) | signal_bit(SIGTRAP))

/* The usual ways to ask for a core file, which the runtime has to see coming. */
#define DUMPING_SIGNALS (signal_bit(SIGABRT) | signal_bit(SIGQUIT))

enum { HAS_RESTORER = 0x04000000, STACK_DISARMS = INT32_MIN };

static inline bool is_handler(const struct action *action) {
    return action->handler > (uint64_t)SIG_IGN;
}

/* actions.c */
void intercept_faults(struct task_group *group);
void set_action(struct task_group *group, int number, struct action action);
void restore_actions(struct task_group *group, uint64_t signals); /* gives the kernel the program's own */
long emulate_sigaction(struct thread *thread, struct syscall *call);
long emulate_sigaltstack(struct thread *thread, struct syscall *call);
long set_signal_stack(struct thread *thread, const stack_t *stack);
stack_t describe_signal_stack(const struct thread *thread);
bool is_on_signal_stack(const struct thread *thread, uint64_t stack_pointer);

/* masks.c. RESTART_SYSCALL means that a signal came first, which then has to be delivered. */
uint64_t swap_mask(uint64_t mask); /* the kernel's */
long block_signals(uint64_t *old_mask);
long set_program_mask(struct thread *thread, uint64_t mask);
void finish_delivery(struct thread *thread, uint64_t mask);
void hold_fault_signal(struct thread *thread); /* the pending one was sent, but is blocked */
void take_over_mask(struct thread *thread);
void hand_back_mask(const struct thread *thread); /* for code that runs without the runtime */
long emulate_sigprocmask(struct thread *thread, struct syscall *call);

/* arrival.c */
void on_signal(int number, siginfo_t *info, struct kernel_context *context);
void raise_fault(struct thread *thread, struct pending_signal fault);
bool is_in_runtime(uint64_t pc);
void send_to_self(const struct thread *thread, const siginfo_t *info);
_Noreturn void die_by_signal(struct thread *thread, int number, bool has_program_state);

/* core.c. The first returns if the signal would leave no core file. */
void dump_core(struct thread *thread, int number);
_Noreturn void park_for_core(struct thread *thread);

/* recovery.c */
const void *on_fault(struct thread *thread);
bool is_program_instruction(uint64_t address); /* rather than memtick's own, in translated code */

/* delivery.c */
void deliver_signal(struct thread *thread);
long emulate_sigreturn(struct thread *thread, struct syscall *call);

void signal_restorer(void);
