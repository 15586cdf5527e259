/* Decides whether a thread is inside a window, where its accesses are logged. */
#pragma once

#include "engine/runtime/hooks.h"

extern const struct hook_handler window_hook;

void update_window(struct thread *thread);
void set_paused(bool paused);

/* How far the cursor may move before the next poll fails. */
uint64_t poll_interval(const struct thread *thread);
