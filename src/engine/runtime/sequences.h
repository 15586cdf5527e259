/*
 * Restartable sequences (rseq). The kernel aborts one only if the pc lies in it, which a translation never
 * does. So the runtime gives the same guarantee another way: sequences run one at a time, in a process and
 * among processes that share memory, and a signal aborts them. The program's registration stays real, so the
 * kernel keeps its CPU number up to date.
 */
#pragma once

#include "engine/runtime/syscalls.h"

long emulate_rseq(struct thread *thread, struct syscall *call);
long emulate_membarrier(struct thread *thread, struct syscall *call);

/* For a thread that was running before the runtime came. */
void find_rseq_area(struct thread *thread);

/* After a store that may have named a sequence's descriptor. */
void enter_sequence(struct thread *thread);

/* Leaves the thread's sequence if the pc has, or aborts it for a pending signal. Returns whether the thread
 * is still on its way through, which no signal may then interrupt. */
bool follow_sequence(struct thread *thread);

/* Before a system call: reports a gap if the thread has been in a sequence that translation did not
 * recognise. */
void report_unseen_sequence(struct thread *thread);

void reset_sequences_after_fork(void);
