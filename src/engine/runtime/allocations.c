/* The hooks on allocators. A block is logged at the return of the outermost call that made it. */
#include "engine/runtime/allocations.h"

#include "abi/allocators.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "format/heap_events.h"
#include "memtick/annotate.h"

enum { SAVED_SIZE, SAVED_OLD_BLOCK, SAVED_FIRST_ARGUMENT, SAVED_STACK_UPDATES };

static union allocator_signature signature_of(const struct hook_call *call) {
    return (union allocator_signature){call->hook.argument};
}

static const struct hook_call *innermost_allocator(const struct thread *thread) {
    for (uint32_t i = thread->watch_count; i--;)
        if (thread->watches[i].hook.kind == HOOK_ALLOCATOR)
            return &thread->watches[i];
    return NULL;
}

bool is_in_allocator(const struct thread *thread) {
    return innermost_allocator(thread);
}

/* Stamps order the threads that pass an address on, and time the accesses between them. With neither, the
 * clock is a good part of an event's cost. */
static void stamp(struct thread *thread) {
    if (thread->logging || process.threads->next)
        log_stamp(thread);
}

static void log_free(struct thread *thread, enum heap_event kind, uint64_t block, unsigned family) {
    stamp(thread);
    struct event_free *event = log_payload(thread, kind, sizeof *event);
    event->address = family == FAMILY_POOL ? block | FREE_FROM_POOL : block;
}

uint64_t size_asked(const struct thread *thread, union allocator_signature signature) {
    if (signature.size == SIZE_OF_TEXT)
        return 0;
    uint64_t size = signature.size ? argument(thread, signature.size) : signature.fixed_size;
    return signature.count && __builtin_mul_overflow(size, argument(thread, signature.count), &size)
               ? INT64_MAX
               : size;
}

/* A free is logged however it is nested: the second time, readers find no block there. */
static enum hook_verdict enter_allocator(struct thread *thread, struct hook_call *call) {
    union allocator_signature signature = signature_of(call);
    uint64_t block = signature.block ? argument(thread, signature.block) : 0;
    if (!logs_allocations())
        return HOOK_CONTINUE;
    if (signature.action == ACTION_DESTROY_HEAP || signature.action == ACTION_MERGE_HEAP) {
        thread->default_heap =
            thread->default_heap == argument(thread, signature.heap) ? 0 : thread->default_heap;
        stamp(thread);
        LOG_WORDS(thread, EVENT_HEAP_END, argument(thread, signature.heap),
                  signature.action == ACTION_DESTROY_HEAP);
        return HOOK_CONTINUE;
    }
    if (!signature.size && !signature.fixed_size) {
        if (block)
            log_free(thread, EVENT_FREE, block, signature.family);
        return HOOK_CONTINUE;
    }
    const struct hook_call *outer = innermost_allocator(thread);
    if (outer && (signature_of(outer).family != FAMILY_POOL || signature.family == FAMILY_POOL))
        return HOOK_CONTINUE;
    call->saved[SAVED_SIZE] = size_asked(thread, signature);
    call->saved[SAVED_OLD_BLOCK] = block;
    call->saved[SAVED_FIRST_ARGUMENT] = argument(thread, 1);
    update_call_stack(thread, call->return_address, false, call->stack_pointer + sizeof call->return_address);
    prefetch_stack_id(thread);
    call->saved[SAVED_STACK_UPDATES] = thread->call_stack.updates;
    if (block)
        log_free(thread, EVENT_RESIZE, block, signature.family);
    return HOOK_WATCH;
}

static uint64_t text_size(uint64_t text) {
    uint64_t size = 0;
    for (char letter = 1; letter && read_program(&letter, text + size, 1);)
        size++;
    return size;
}

static uint64_t block_returned(const struct thread *thread, const struct hook_call *call) {
    uint64_t block = thread->registers[RESULT_REGISTER];
    if (signature_of(call).action == ACTION_FIT)
        return block >= call->saved[SAVED_SIZE] ? call->saved[SAVED_OLD_BLOCK] : 0;
    if (signature_of(call).stores_result &&
        ((int)block != 0 || !read_word(call->saved[SAVED_FIRST_ARGUMENT], &block)))
        return 0;
    return block;
}

static void leave_allocator(struct thread *thread, const struct hook_call *call, bool returned) {
    union allocator_signature signature = signature_of(call);
    struct event_allocate event = {.address = returned ? block_returned(thread, call) : 0,
                                   .size = returned ? call->saved[SAVED_SIZE] : UINT64_MAX,
                                   .family = signature.family,
                                   .flags = is_in_allocator(thread) ? ALLOCATION_BACKING : 0};
    if (event.address && signature.size == SIZE_OF_TEXT)
        event.size = text_size(event.address);
    if (!event.address && !call->saved[SAVED_OLD_BLOCK])
        return;
    if (event.address &&
        call->saved[SAVED_STACK_UPDATES] != thread->call_stack.updates) /* as by a nested mmap */
        update_call_stack(thread, thread->pc, false, thread->registers[STACK_POINTER]);
    stamp(thread);
    event.stack = event.address ? log_stack(thread, sizeof event) : 0;
    enum heap_event kind = call->saved[SAVED_OLD_BLOCK] ? EVENT_RESIZED : EVENT_ALLOCATE;
    *(struct event_allocate *)log_payload(thread, kind, sizeof event) = event;
    uint64_t heap = signature.heap ? call->saved[SAVED_FIRST_ARGUMENT] : thread->default_heap;
    if (heap && event.address)
        LOG_WORDS(thread, EVENT_HEAP_MEMBER, heap, event.address);
}

const struct hook_handler allocator_hook = {enter_allocator, leave_allocator};

static enum hook_verdict enter_heap_choice(struct thread *thread, struct hook_call *call) {
    call->saved[SAVED_FIRST_ARGUMENT] = argument(thread, 1);
    return HOOK_WATCH;
}

/* The first call returns the heap that the thread began with, which is never destroyed. */
static void leave_heap_choice(struct thread *thread, const struct hook_call *call, bool returned) {
    uint64_t chosen = call->saved[SAVED_FIRST_ARGUMENT];
    thread->first_heap =
        thread->first_heap || !returned ? thread->first_heap : thread->registers[RESULT_REGISTER];
    thread->default_heap = chosen == thread->first_heap ? 0 : chosen;
}

const struct hook_handler heap_choice_hook = {enter_heap_choice, leave_heap_choice};

void log_pool_marker(struct thread *thread, unsigned request) {
    uint64_t address = argument(thread, 1), size = argument(thread, 2);
    if (!logs_allocations() || !address)
        return;
    if (request == MEMTICK_REQUEST_POOL_FREED) {
        log_free(thread, EVENT_FREE, address, FAMILY_POOL);
    } else if (request == MEMTICK_REQUEST_POOL_CLEARED) {
        stamp(thread);
        LOG_WORDS(thread, EVENT_POOL_CLEAR, address, size);
    } else if (!is_in_allocator(thread)) {
        stamp(thread);
        struct event_allocate event = {address, size, log_stack_here(thread, sizeof event), FAMILY_POOL, 0};
        *(struct event_allocate *)log_payload(thread, EVENT_ALLOCATE, sizeof event) = event;
    }
}
