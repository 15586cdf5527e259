/* Does the work of malloc, new and their kin. */
#include "abi/heap_events.h"
#include "runtime/check/state.h"
#include "runtime/guarded.h"

/* Every allocator refuses this, and sets errno or throws as it should. */
#define IMPOSSIBLE_SIZE (UINT64_MAX / 2 + 1)

static enum allocator_family family_of(enum check_routine routine) {
    if (routine <= ROUTINE_FREE)
        return FAMILY_MALLOC;
    bool is_array =
        routine >= ROUTINE_DELETE ? routine >= ROUTINE_DELETE_ARRAY : routine >= ROUTINE_NEW_ARRAY;
    return is_array ? FAMILY_NEW_ARRAY : FAMILY_NEW;
}

static enum hook_verdict give(struct thread *thread, uint64_t result) {
    thread->registers[RAX] = result;
    thread->pc = stand_in_address(checker.stand_ins->only_return);
    return HOOK_DIVERTED;
}

static enum hook_verdict refuse(struct thread *thread, unsigned size_register) {
    thread->registers[size_register] = IMPOSSIBLE_SIZE;
    return HOOK_CONTINUE;
}

static struct block *take(struct thread *thread, enum check_routine routine, uint64_t size,
                          uint64_t alignment) {
    if (alignment & (alignment - 1))
        alignment =
            alignment < IMPOSSIBLE_SIZE ? UINT64_C(2) << (63 - __builtin_clzll(alignment)) : IMPOSSIBLE_SIZE;
    struct block_request request = {size, alignment, current_stack(thread, routine, 0),
                                    (uint8_t)family_of(routine), routine == ROUTINE_CALLOC};
    return heap_allocate(&own(thread)->cache, request);
}

static enum hook_verdict allocate(struct thread *thread, enum check_routine routine, unsigned size_register,
                                  uint64_t alignment) {
    const struct block *block = take(thread, routine, thread->registers[size_register], alignment);
    return block ? give(thread, block->start) : refuse(thread, size_register);
}

static enum hook_verdict allocate_array(struct thread *thread) {
    uint64_t size = 0;
    if (__builtin_mul_overflow(thread->registers[RDI], thread->registers[RSI], &size))
        return HOOK_CONTINUE;
    const struct block *block = take(thread, ROUTINE_CALLOC, size, 0);
    return block ? give(thread, block->start) : refuse(thread, RSI);
}

static enum hook_verdict allocate_into(struct thread *thread) {
    uint64_t alignment = thread->registers[RSI];
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return give(thread, EINVAL);
    const struct block *block = take(thread, ROUTINE_POSIX_MEMALIGN, thread->registers[RDX], alignment);
    if (block && !write_program(thread->registers[RDI], &block->start, sizeof block->start))
        return HOOK_CONTINUE; /* to fault there */
    return give(thread, block ? 0 : ENOMEM);
}

static struct block *live_block(uint64_t address) {
    struct block *block = heap_block_at(address);
    return is_live(block) && block->start == address ? block : NULL;
}

/* NULL, after a report, unless the address is one to free. */
static struct block *block_to_free(struct thread *thread, enum check_routine routine, uint64_t address) {
    struct block *block = live_block(address);
    if (!block)
        report_mistake(thread,
                       (struct mistake){.kind = CHECK_BAD_FREE, .routine = routine, .address = address});
    else if (block->family != family_of(routine) && checker.settings->finds_mismatches &&
             !checker.has_own_operators && !checker.has_aliased_frees)
        report_mistake(thread, (struct mistake){CHECK_MISMATCHED_FREE, routine, address, .block = block});
    return block;
}

static void finish_free(struct thread *thread, enum check_routine routine, struct block *block,
                        uint32_t stack) {
    if (!heap_free(&own(thread)->cache, block, stack))
        report_mistake(thread, (struct mistake){CHECK_BAD_FREE, routine, block->start, .block = block});
}

static enum hook_verdict free_block(struct thread *thread, enum check_routine routine) {
    uint64_t address = thread->registers[RDI];
    if (!address)
        return give(thread, 0);
    heap_expect_free(address);
    uint32_t stack = current_stack(thread, routine, 0);
    struct block *block = block_to_free(thread, routine, address);
    if (block)
        finish_free(thread, routine, block, stack);
    return give(thread, 0);
}

/* The block always moves, so that a use of the old address shows. */
static enum hook_verdict resize(struct thread *thread, enum check_routine routine) {
    uint64_t address = thread->registers[RDI], size = thread->registers[RSI];
    if (!address)
        return allocate(thread, routine, RSI, 0);
    if (!size)
        return free_block(thread, routine);
    struct block *old = block_to_free(thread, routine, address);
    if (!old)
        return give(thread, 0);
    const struct block *block = take(thread, routine, size, 0);
    if (!block) {
        thread->registers[RDI] = 0;
        return refuse(thread, RSI);
    }
    read_program((void *)block->start, address, lesser(size, old->size));
    finish_free(thread, routine, old, block->allocated);
    return give(thread, block->start);
}

static enum hook_verdict resize_array(struct thread *thread) {
    uint64_t *registers = thread->registers;
    if (__builtin_mul_overflow(registers[RSI], registers[RDX], &registers[RSI]))
        registers[RSI] = IMPOSSIBLE_SIZE;
    registers[RDX] = 1;
    return resize(thread, ROUTINE_REALLOCARRAY);
}

static enum hook_verdict enter_operator(struct thread *thread, enum check_routine routine) {
    if (routine >= ROUTINE_DELETE) {
        const struct block *block = checker.has_own_operators ? live_block(thread->registers[RDI]) : NULL;
        bool is_ours = !checker.has_own_operators || (block && block->family != FAMILY_MALLOC);
        return is_ours ? free_block(thread, routine) : HOOK_CONTINUE;
    }
    bool is_aligned =
        (routine - ROUTINE_NEW) % (ROUTINE_NEW_ARRAY - ROUTINE_NEW) >= ROUTINE_NEW_ALIGNED - ROUTINE_NEW;
    return checker.has_own_operators
               ? HOOK_CONTINUE
               : allocate(thread, routine, RDI, is_aligned ? thread->registers[RSI] : 0);
}

static bool may_get_foreign_block(const struct hook *hook) {
    enum check_routine routine = hook->argument;
    bool takes_block = routine == ROUTINE_FREE || routine == ROUTINE_REALLOC ||
                       routine == ROUTINE_REALLOCARRAY || routine == ROUTINE_USABLE_SIZE ||
                       routine >= ROUTINE_DELETE;
    return hook->kind == HOOK_CHECK_SHARED_FREE || (checker.has_earlier_blocks && takes_block);
}

static enum hook_verdict enter(struct thread *thread, struct hook_call *call) {
    enum check_routine routine = call->hook.argument;
    uint64_t first = thread->registers[RDI];
    if (first && !is_heap_address(first) && may_get_foreign_block(&call->hook))
        return HOOK_CONTINUE;
    switch (routine) {
    case ROUTINE_MALLOC:
        return allocate(thread, routine, RDI, 0);
    case ROUTINE_CALLOC:
        return allocate_array(thread);
    case ROUTINE_REALLOC:
        return resize(thread, routine);
    case ROUTINE_REALLOCARRAY:
        return resize_array(thread);
    case ROUTINE_MEMALIGN:
    case ROUTINE_ALIGNED_ALLOC:
        return allocate(thread, routine, RSI, first);
    case ROUTINE_POSIX_MEMALIGN:
        return allocate_into(thread);
    case ROUTINE_PVALLOC:
        thread->registers[RDI] = greater(page_up(first), first);
        return allocate(thread, routine, RDI, PAGE);
    case ROUTINE_VALLOC:
        return allocate(thread, routine, RDI, PAGE);
    case ROUTINE_USABLE_SIZE:
        return give(thread, live_block(first) ? live_block(first)->size : 0);
    case ROUTINE_FREE:
        return free_block(thread, routine);
    default:
        return enter_operator(thread, routine);
    }
}

const struct hook_handler check_allocator_hook = {.enter = enter};
