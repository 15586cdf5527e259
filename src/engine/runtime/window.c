#include "engine/runtime/window.h"

#include "engine/runtime/log.h"

/* A loop can run this many instructions for each byte of log. */
enum { INSTRUCTIONS_PER_BYTE = BLOCK_INSTRUCTION_LIMIT };

/* With no more room than an entry's own record takes, a loop's first poll would fail again and again. */
enum { LEAST_INTERVAL = sizeof(uint32_t) + REGISTERS * sizeof(uint64_t) + 1 };

static enum hook_verdict enter_window(struct thread *thread, struct hook_call *call) {
    (void)call;
    if (thread->in_chosen_function)
        return HOOK_CONTINUE;
    thread->in_chosen_function = true;
    return HOOK_WATCH;
}

static void leave_window(struct thread *thread, const struct hook_call *call, bool returned) {
    (void)call;
    (void)returned;
    thread->in_chosen_function = false;
}

const struct hook_handler window_hook = {enter_window, leave_window};

void set_paused(bool paused) {
    __atomic_store_n(&process.session->paused, paused, __ATOMIC_RELAXED);
    call_all_threads();
}

static uint64_t left_of(uint64_t limit, const uint64_t *count) {
    return limit - lesser(limit, __atomic_load_n(count, __ATOMIC_RELAXED));
}

static uint64_t left_to_skip(void) {
    return left_of(process.session->skip_instructions, &process.session->skipped_instructions);
}

static uint64_t left_to_log(void) {
    const struct session *session = process.session;
    return session->instruction_limit ? left_of(session->instruction_limit, &session->logged_instructions)
                                      : UINT64_MAX;
}

static void add_up_instructions(struct thread *thread) {
    uint64_t count = thread->instructions - thread->counted_instructions;
    thread->counted_instructions = thread->instructions;
    if (count && thread->logging)
        __atomic_fetch_add(&process.session->logged_instructions, count, __ATOMIC_RELAXED);
    else if (count && left_to_skip())
        __atomic_fetch_add(&process.session->skipped_instructions, count, __ATOMIC_RELAXED);
}

void update_window(struct thread *thread) {
    const struct session *session = process.session;
    if (!session->modes[FOR_CHOSEN_MODULES])
        return;
    add_up_instructions(thread);
    bool logging = !__atomic_load_n(&session->paused, __ATOMIC_RELAXED) &&
                   !(__atomic_load_n(&session->stopped, __ATOMIC_RELAXED) && session->uses_outside_mode) &&
                   (thread->in_chosen_function || !session->only_in_functions) && !left_to_skip() &&
                   left_to_log();
    if (logging == thread->logging)
        return;
    thread->logging = logging;
    log_sync(thread);
    if (session->uses_outside_mode || !logging)
        LOG_WORDS(thread, EVENT_WINDOW, logging);
}

uint64_t poll_interval(const struct thread *thread) {
    if (thread->logging)
        return lesser(STAMP_INTERVAL, greater(left_to_log() / INSTRUCTIONS_PER_BYTE, LEAST_INTERVAL));
    uint64_t left = left_to_skip();
    return left ? lesser(QUIET_POLL_INTERVAL, left) : QUIET_POLL_INTERVAL;
}
