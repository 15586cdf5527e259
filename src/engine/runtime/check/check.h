/* What the rest of the runtime knows of the heap checker, besides its entry in the table of tools. */
#pragma once

#include "engine/runtime/hooks.h"
#include "engine/runtime/tool.h"

/* While it is set, threads wait in check_pause() so that another can search for leaks. */
extern uint32_t check_wants_pause;
void check_pause(struct thread *thread);

extern const struct hook_handler check_allocator_hook, check_unfollowed_hook, check_resolver_hook,
    check_exit_hook;

/* For shadow_routine. Returns the code to go on at. */
struct shadow_site;
const void *on_shadow_site(struct thread *thread, const struct shadow_site *site);
