#include "engine/runtime/hooks.h"
#include "engine/runtime/check/check.h"

#include "abi/rewritten.h"
#include "engine/runtime/allocations.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/window.h"
#include "memtick/annotate.h"

static const struct hook_handler *const handlers[HOOK_KINDS] = {
    [HOOK_WINDOW] = &window_hook,
    [HOOK_ALLOCATOR] = &allocator_hook,
    [HOOK_STDIO] = &stdio_hook,
    [HOOK_HEAP_CHOICE] = &heap_choice_hook,
    [HOOK_CHECK_ALLOCATOR] = &check_allocator_hook,
    [HOOK_CHECK_UNFOLLOWED] = &check_unfollowed_hook,
    [HOOK_CHECK_RESOLVER] = &check_resolver_hook,
    [HOOK_CHECK_EXIT] = &check_exit_hook,
};

static void return_to_caller(struct thread *thread, const struct hook_call *call) {
    thread->pc = call->return_address;
    thread->registers[STACK_POINTER] += sizeof call->return_address;
}

bool run_hooks(struct thread *thread, const struct hook *hooks, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const struct hook_handler *handler = handlers[hooks[i].kind];
        struct hook_call call = {
            .hook = hooks[i], .function = thread->pc, .stack_pointer = thread->registers[STACK_POINTER]};
        read_word(call.stack_pointer, &call.return_address);
        enum hook_verdict verdict = handler->enter(thread, &call);
        if (verdict == HOOK_WATCH && thread->watch_count < WATCH_LIMIT) {
            thread->watches[thread->watch_count++] = call;
        } else if (verdict == HOOK_WATCH) {
            handler->leave(thread, &call, false);
        } else if (verdict != HOOK_CONTINUE) {
            if (verdict == HOOK_REPLACED)
                return_to_caller(thread, &call);
            if (thread->logging)
                log_sync(thread);
            return true;
        }
    }
    return false;
}

uint64_t watched_stack_pointer(const struct thread *thread) {
    return thread->watches[thread->watch_count - 1].stack_pointer + sizeof(uint64_t);
}

void end_watches(struct thread *thread) {
    uint64_t stack_pointer = thread->registers[STACK_POINTER];
    while (thread->watch_count && stack_pointer >= watched_stack_pointer(thread)) {
        struct hook_call call = thread->watches[thread->watch_count - 1];
        /* A handler's stack may lie above the interrupted one. */
        if (is_on_signal_stack(thread, stack_pointer) && !is_on_signal_stack(thread, call.stack_pointer))
            return;
        bool returned = thread->pc == call.return_address && stack_pointer == watched_stack_pointer(thread);
        thread->watch_count--;
        handlers[call.hook.kind]->leave(thread, &call, returned);
    }
}

void run_annotation(struct thread *thread) {
    uint16_t request = 0;
    read_program(&request, thread->pc - sizeof(uint32_t), sizeof request);
    switch (request) {
    case MEMTICK_REQUEST_START:
    case MEMTICK_REQUEST_STOP:
        set_paused(request == MEMTICK_REQUEST_STOP);
        break;
    case REQUEST_ALREADY_TRACED:
        thread->pc += STUB_JUMP_LENGTH;
        break;
    case REQUEST_FINALISED:
        if (thread->logging)
            LOG_WORDS(thread, EVENT_FINALISED, thread->pc);
        break;
    case MEMTICK_REQUEST_POOL_ALLOCATED ... MEMTICK_REQUEST_POOL_CLEARED:
        log_pool_marker(thread, request);
        break;
    default:
        break;
    }
}
