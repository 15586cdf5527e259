/* Takes over a process that is already running, at the call of a rewritten file's stub: see abi/rewritten.h.
 */
#pragma once

#include "abi/attach.h"
#include "engine/runtime/code.h"
#include "engine/runtime/signals.h"

/* attach.c */
runtime_entry attach_runtime;
/* Returns the status that the results call for, or 0 for the program's own. */
uint32_t leave_session(struct thread *thread); /* the process is about to exit, with signals blocked */

/* attach_mappings.c */
bool read_mappings(void);
void adopt_mappings(struct thread *thread, uint64_t stub); /* those that were read */
bool adopt_code_at_pc(struct thread *thread); /* mapped by an earlier thread; false if there is none */
/* With the process's lock. The distance from the module at which its images will fit, if any does. */
uint64_t choose_gap(const struct module *module, bool is_fixed, const struct module_request *reply);

/* attach_threads.c. Threads that were there before stay native, and so do those that they start. */
void take_over_actions(struct task_group *group);
bool is_native_thread(void);
void deliver_natively(int number, siginfo_t *info, struct kernel_context *context);

/* start.c */
void relocate_self(void);
