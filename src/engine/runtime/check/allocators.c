/* Does the work of malloc, new and their kin. */
#include "engine/runtime/allocations.h"
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "format/heap_events.h"

/* Every allocator refuses this, and sets errno or throws as it should. */
#define IMPOSSIBLE_SIZE (UINT64_C(1) << 62)

enum { JEMALLOC_ALIGNMENT_BITS = 0x3f, JEMALLOC_ZERO = 0x40, JEMALLOC_ARENA_SHIFT = 20 };

static enum hook_verdict give(struct thread *thread, uint64_t result) {
    thread->registers[RESULT_REGISTER] = result;
    thread->pc = replacement_address(checker.replacements->only_return);
    define_scratch_registers(thread);
    return HOOK_DIVERTED;
}

/* Lets the function itself fail, without the block. */
static enum hook_verdict refuse(struct thread *thread, union allocator_signature signature) {
    if (signature.size == SIZE_OF_TEXT)
        return give(thread, 0);
    *argument_register(thread, signature.size) = IMPOSSIBLE_SIZE;
    if (signature.block)
        *argument_register(thread, signature.block) = 0;
    return signature.block && signature.flags ? give(thread, 0) : HOOK_CONTINUE;
}

struct check_amount heap_in_use(void) {
    struct check_amount sum = {0};
    for (const struct thread *thread = process.threads; thread; thread = thread->next) {
        const struct heap_cache *cache = thread->check ? &thread->check->cache : NULL;
        sum.bytes += cache ? cache->allocated.bytes - cache->freed_total.bytes : 0;
        sum.blocks += cache ? cache->allocated.blocks - cache->freed_total.blocks : 0;
    }
    return sum;
}

static void check_sign(struct thread *thread, union allocator_signature signature, unsigned number,
                       const char *name) {
    uint64_t value = number == SIZE_OF_TEXT ? 0 : argument(thread, number);
    if ((int64_t)value < 0)
        report_mistake(thread,
                       (struct mistake){CHECK_NEGATIVE_SIZE, signature.routine, .size = value, .text = name});
}

static uint64_t alignment_asked(const struct thread *thread, union allocator_signature signature) {
    uint64_t alignment = signature.flags
                             ? UINT64_C(1) << (argument(thread, signature.flags) & JEMALLOC_ALIGNMENT_BITS)
                         : signature.alignment == PAGE_ALIGNED ? PAGE
                                                               : argument(thread, signature.alignment);
    if (alignment & (alignment - 1))
        return alignment < IMPOSSIBLE_SIZE ? UINT64_C(2) << (63 - __builtin_clzll(alignment))
                                           : IMPOSSIBLE_SIZE;
    return alignment;
}

static bool zeroes(const struct thread *thread, union allocator_signature signature) {
    return signature.zeroes || (argument(thread, signature.flags) & JEMALLOC_ZERO);
}

/* Or NULL. */
static struct block *take(struct thread *thread, union allocator_signature signature, uint64_t size) {
    check_sign(thread, signature, signature.size, "size");
    if (signature.size != SIZE_OF_TEXT)
        check_sign(thread, signature, signature.count, "nmemb");
    if (checker.memory_limit && size + heap_in_use().bytes > checker.memory_limit)
        return NULL;
    struct block_request request = {
        .size = signature.routine == ROUTINE_PVALLOC ? greater(page_up(size), size) : size,
        .alignment = alignment_asked(thread, signature),
        .stack = current_stack(thread, signature.routine, 0),
        .family = signature.is_ambiguous || !signature.routine ? FAMILY_ANY : signature.family,
        .zeroed = zeroes(thread, signature),
    };
    return heap_allocate(&own(thread)->cache, request);
}

static enum hook_verdict allocate(struct thread *thread, union allocator_signature signature) {
    const struct block *block = take(thread, signature, size_asked(thread, signature));
    return block ? give(thread, block->start) : refuse(thread, signature);
}

static enum hook_verdict allocate_into(struct thread *thread, union allocator_signature signature) {
    uint64_t alignment = argument(thread, signature.alignment);
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return give(thread, EINVAL);
    const struct block *block = take(thread, signature, size_asked(thread, signature));
    if (block && !write_defined(argument(thread, 1), &block->start, sizeof block->start))
        return HOOK_CONTINUE; /* to fault there */
    return give(thread, block ? 0 : ENOMEM);
}

static enum hook_verdict copy_text(struct thread *thread, union allocator_signature signature) {
    uint64_t text = argument(thread, 1), length = 0;
    uint64_t limit = signature.count ? argument(thread, signature.count) : UINT64_MAX;
    for (char letter; length < limit; length++) {
        if (!read_program(&letter, text + length, 1))
            return HOOK_CONTINUE;
        if (check_access(thread, ACCESS_READ, text + length, 1) && !defined_bytes(text + length, 1))
            report_mistake(
                thread, (struct mistake){CHECK_UNDEFINED_BRANCH, .origin = origin_at(thread, text + length)});
        if (!letter)
            break;
    }
    const struct block *block = take(thread, signature, length + 1);
    if (!block)
        return give(thread, 0);
    read_program((void *)block->start, text, length);
    ((char *)block->start)[length] = '\0';
    define_bytes(block->start, length + 1);
    return give(thread, block->start);
}

static struct block *live_block(uint64_t address) {
    struct block *block = heap_block_at(address);
    return is_live(block) && block->start == address ? block : NULL;
}

/* NULL, after a report, unless the address is one to free. */
static struct block *block_to_free(struct thread *thread, union allocator_signature signature,
                                   uint64_t address) {
    struct block *block = live_block(address);
    if (block)
        check_pairing(thread, signature, block);
    else
        report_mistake(thread, (struct mistake){CHECK_BAD_FREE, signature.routine, .address = address});
    return block;
}

static void finish_free(struct thread *thread, enum check_routine routine, struct block *block,
                        uint32_t stack) {
    if (!heap_free(&own(thread)->cache, block, stack))
        report_mistake(thread, (struct mistake){CHECK_BAD_FREE, routine, block->start, .block = block});
}

static enum hook_verdict free_block(struct thread *thread, union allocator_signature signature,
                                    uint64_t address) {
    if (!address)
        return give(thread, 0);
    heap_expect_free(address);
    uint32_t stack = current_stack(thread, signature.routine, 0);
    struct block *block = block_to_free(thread, signature, address);
    if (block)
        finish_free(thread, signature.routine, block, stack);
    return give(thread, 0);
}

/* The block always moves, so that a use of the old address shows. */
static enum hook_verdict resize(struct thread *thread, union allocator_signature signature,
                                uint64_t address) {
    uint64_t size = size_asked(thread, signature);
    if (!size && signature.routine && checker.settings->reports_zero_resize)
        report_mistake(thread, (struct mistake){CHECK_ZERO_RESIZE, signature.routine, .address = address});
    if (!size && signature.routine && checker.settings->zero_resize_frees)
        return free_block(thread, signature, address);
    struct block *old = block_to_free(thread, signature, address);
    if (!old)
        return give(thread, 0);
    struct block *block = take(thread, signature, size);
    if (!block)
        return refuse(thread, signature);
    if (zeroes(thread, signature) || !heap_move_pages(block, old))
        read_program((void *)block->start, address, lesser(size, old->size));
    copy_definedness(thread, block->start, address, lesser(size, old->size), false);
    finish_free(thread, signature.routine, old, block->allocated);
    return give(thread, block->start);
}

static enum hook_verdict summarise(struct thread *thread, size_t field_size) {
    enum { ARENA, IN_USE = 7, FIELDS = 10 };
    uint64_t place = argument(thread, 1), bytes = heap_in_use().bytes;
    for (size_t i = 0; i < FIELDS; i++)
        if (!write_defined(place + i * field_size, &(uint64_t){i == ARENA || i == IN_USE ? bytes : 0},
                           field_size))
            return HOOK_CONTINUE;
    return give(thread, place);
}

/* A block never changes its size in place, which every allocator is free to refuse. */
static enum hook_verdict answer(struct thread *thread, union allocator_signature signature,
                                uint64_t address) {
    const struct block *block = live_block(address);
    uint64_t size = block ? block->size : 0;
    switch (signature.action) {
    case ACTION_EXPAND:
        return give(thread, block && size_asked(thread, signature) <= size ? address : 0);
    case ACTION_FIT:
    case ACTION_MEASURE:
        return give(thread, size);
    case ACTION_RECOGNISE:
        return give(thread, block != NULL);
    case ACTION_SUMMARISE:
        return summarise(thread, signature.fixed_size);
    default:
        return HOOK_CONTINUE;
    }
}

/* The library may free such a block with others, or place it as the checker cannot. */
static bool is_for_library(const struct thread *thread, union allocator_signature signature) {
    return signature.shares_library &&
           (signature.heap || thread->default_heap || argument(thread, signature.offset) ||
            (uint32_t)argument(thread, signature.flags) >> JEMALLOC_ARENA_SHIFT);
}

static enum hook_verdict leave_to_library(struct thread *thread) {
    static bool has_told;
    if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED))
        send_text(thread, CHECK_NOTICE,
                  "blocks from an allocator's separate heaps or arenas are not checked");
    return HOOK_CONTINUE;
}

/* The allocator that is replaced would have branched on it. */
static void check_defined(struct thread *thread, union allocator_signature signature, unsigned number) {
    unsigned reg = number && number != SIZE_OF_TEXT
                       ? (unsigned)(argument_register(thread, number) - thread->registers)
                       : REGISTER_ZERO;
    if (register_bits(thread, reg))
        report_mistake(thread, (struct mistake){CHECK_UNDEFINED_BRANCH, signature.routine,
                                                .origin = register_origin(thread, reg)});
}

static enum hook_verdict enter(struct thread *thread, struct hook_call *call) {
    union allocator_signature signature = {call->hook.argument};
    uint64_t address = argument(thread, signature.block);
    if (signature.family != FAMILY_MALLOC && checker.has_own_operators && !signature.shares_library)
        return follow_operator(thread, call);
    if (address && !is_heap_address(address) && (signature.shares_library || checker.has_earlier_blocks))
        return HOOK_CONTINUE;
    if (thread->undefined) {
        check_defined(thread, signature, signature.block);
        check_defined(thread, signature, signature.size);
        check_defined(thread, signature, signature.count);
        check_defined(thread, signature, signature.known_size);
        check_defined(thread, signature, signature.alignment == PAGE_ALIGNED ? 0 : signature.alignment);
    }
    if (signature.action != ACTION_BY_ARGUMENTS)
        return answer(thread, signature, address);
    if (!signature.size)
        return free_block(thread, signature, address);
    if (address)
        return resize(thread, signature, address);
    if (is_for_library(thread, signature))
        return leave_to_library(thread);
    return signature.size == SIZE_OF_TEXT ? copy_text(thread, signature)
           : signature.stores_result      ? allocate_into(thread, signature)
                                          : allocate(thread, signature);
}

const struct hook_handler check_allocator_hook = {enter, leave_operator};

static enum hook_verdict name_unfollowed(struct thread *thread, struct hook_call *call) {
    static uint32_t told_in; /* the count of forks + 1 */
    (void)call;
    if (__atomic_load_n(&told_in, __ATOMIC_RELAXED) > checker.forks)
        return HOOK_CONTINUE;
    __atomic_store_n(&told_in, checker.forks + 1, __ATOMIC_RELAXED);
    uint32_t stack = current_stack(thread, ROUTINE_NONE, 0);
    stack_export(stack, &new_message(thread, CHECK_UNFOLLOWED)->stack);
    send_message(thread);
    return HOOK_CONTINUE;
}

const struct hook_handler check_unfollowed_hook = {.enter = name_unfollowed};
