/* What an architecture supplies to the runtime, from its own `runtime` folder. So are the assembly routines
 * of runtime.h, syscalls.h and guarded.h. */
#pragma once

#include "engine/runtime/signals.h"

/* ---- Registers ---- */

void start_registers(struct thread *thread, uint64_t stack_pointer); /* as after execve */
void read_thread_pointer(struct thread *thread);

/* The register through which translated code finds its thread. Natively it holds the program's second base.
 */
void set_context(uint64_t address);
uint64_t context_address(void);

void emulate_instruction(struct thread *thread); /* one that is SPECIAL_EMULATED */

/* Leaves the runtime. With `steps`, a SIGTRAP follows the first instruction. */
_Noreturn void run_natively(const struct thread *thread, bool steps);
bool is_single_stepping(const struct thread *thread);
void end_single_step(struct thread *thread);

/* ---- Calls ---- */

struct syscall read_syscall(const struct thread *thread);
void set_syscall_result(struct thread *thread, long result); /* which may be RESTART_SYSCALL */
syscall_handler run_native_syscall;                          /* one that the runtime has no handler for */
bool follows_syscall(uint64_t pc);                           /* in the runtime's own code */
bool follows_call(uint64_t address);

/* At a function's entry: rather than reached by a jump, which may be all that is left of an inlined caller.
 */
bool was_called(const struct thread *thread);

/* ---- Signals ---- */

size_t offset_in_context(unsigned reg); /* in a struct kernel_context; REGISTERS stands for the pc */
void copy_from_context(struct thread *thread, const struct kernel_context *context);
bool restore_vector_frame(const struct kernel_context *context);
struct pending_signal describe_signal(const siginfo_t *info, const struct kernel_context *context,
                                      bool fault);
void raise_fetch_fault(struct thread *thread, uint64_t address);

/* Returns the frame's address, or 0 if there is no room for it. */
uint64_t push_signal_frame(const struct thread *thread, const struct action *action);
size_t signal_frame_size(void); /* at most */
void call_handler(struct thread *thread, int number, const struct action *action, uint64_t frame);

/* For a core file. The first sets all registers and the signal mask at once. The second counts itself and
 * waits for ever, under what a debugger takes for the frame of a signal that interrupted the program. */
_Noreturn void return_to_program_state(const struct thread *thread, uint64_t mask);
_Noreturn void wait_in_program_state(const struct thread *thread, uint32_t *count);

/* The registers in the order of gdb's remote protocol. Only the calling thread's vectors are at hand. */
enum { DEBUGGER_REGISTERS_LIMIT = 1024 };
size_t list_registers_for_debugger(const struct thread *thread, uint8_t bytes[DEBUGGER_REGISTERS_LIMIT]);

/* The program's flags may be ones that the runtime cannot run with. */
void reset_own_flags(void);
void reset_flags_in(struct kernel_context *context);
void reset_single_step_in(struct kernel_context *context);

/* True if the signal is only for a misaligned access of memtick's own, and has been dealt with. */
bool excuse_misalignment(struct thread *thread, const siginfo_t *info, struct kernel_context *context);

/* ---- Within translated code ---- */

/* After a fault, these give back what translated code had borrowed: at a site, or during an indirect branch.
 */
void recover_registers(struct thread *thread, const struct unit_site *site);
void recover_lookup(struct thread *thread);
void keep_completed_elements(const struct unit_site *site, uint8_t *logged_mask);

struct operation;
struct replay_frame;

/* Of the string instruction that is about to run. The addresses are its first elements'. */
struct string_operands {
    uint64_t source, target, count;
    bool descends;
};
struct string_operands read_string_operands(const struct thread *thread, const struct operation *step);

/* Of a vector, mask or MMX register, by its number in the IR. It may write as much as the widest holds. */
void read_register_value(unsigned reg, unsigned size, void *bytes);
unsigned flags_that_are_set(const struct thread *thread); /* enum condition_flag */
bool condition_holds(const struct thread *thread, unsigned condition);
unsigned top_of_real_stack(void);

/* Runs the code of a RULE_REPLAY, and leaves the program's registers as they were. */
void replay(const void *code, struct replay_frame *frame, bool is_narrow);
