/* Running the program's own code natively. That is possible at any point, since its state is never disguised.
 */
#pragma once

#include "engine/runtime/runtime.h"

/* Reports the gap. The thread and all that share its signal handlers will go native in dispatch(). */
void detach(struct thread *thread, enum gap reason);

/* Returns only if a signal has to be delivered first. */
void go_native(struct thread *thread);

/* Runs the one instruction at the pc. The thread comes back through on_fault(). */
void step_natively(struct thread *thread);
