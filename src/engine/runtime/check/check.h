/* Where the rest of the runtime calls the heap checker. Only while is_checking(). */
#pragma once

#include "engine/runtime/code.h"
#include "engine/runtime/hooks.h"
#include "engine/runtime/syscalls.h"

static inline bool is_checking(void) {
    return process.session->checks_heap;
}

/* Before the program is loaded. */
void check_start(struct thread *thread);

/* For a process that is already running. The last puts the replacements where resolvers have been asked. */
struct mapping;
bool check_has_room(void);
void check_adopt_mapping(const struct mapping *mapping);
void check_catch_up(void);

/* With the process's lock. It takes the entries that are only notes out of the module's hooks. */
void check_note_module(struct module *module);

/* In place of the call's own handler, which is `perform`. */
long check_syscall(struct thread *thread, struct syscall *call, syscall_handler *perform);

/* Around an exec of the runtime. What the first puts aside, the second takes up in the new process. */
struct layout_choices check_choose_usual_layout(void);
void check_restore_layout(struct layout_choices put_aside);

/* Around an exec that is not followed. */
bool check_skips_program(struct thread *thread, const char *path, uint64_t arguments);
void check_withdraw_allowance(bool withdraws);
void check_announce_departure(struct thread *thread, const char *path,
                              enum gap reason); /* GAP_NONE: it failed */

void check_has_heap(struct thread *thread); /* says so, if no malloc has been found */
void check_unread_module(struct thread *thread);

/* For the pending signal. */
void check_fault(struct thread *thread, bool is_caught);
void check_fatal_signal(struct thread *thread, int number);

/* While it is set, threads wait in check_pause() so that another can search for leaks. */
extern uint32_t check_wants_pause;
void check_pause(struct thread *thread);

extern const struct hook_handler check_allocator_hook, check_unfollowed_hook, check_resolver_hook,
    check_exit_hook;

/* For shadow_routine. Returns the code to go on at, and leaves r11's value in `spill_rdx`. */
struct shadow_site;
const void *on_shadow_site(struct thread *thread, const struct shadow_site *site);
