/*
 * Code that changes from outside its process: through ptrace or /proc/PID/mem, or in its file.
 *
 * A writer that is itself traced gives notice first, and the change is then followed. One from outside the
 * run cannot, so its work is found afterwards, and reported as a gap.
 */
#pragma once

#include "engine/runtime/runtime.h"

void announce_patch_of_thread(struct thread *thread, uint32_t tid);
void announce_patch_of_file(struct thread *thread, int fd); /* if it is a module of some process */

/* Before the process exits or execs. */
void report_patched_code(struct thread *thread);
