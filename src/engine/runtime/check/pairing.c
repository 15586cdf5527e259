/*
 * Checks that a block is freed by the counterpart of what allocated it.
 *
 * A program's own operators may count, pool or fail, so they run as written, and those of the C++ library
 * then do too. A block from malloc joins the family of the operator that returns it.
 */
#include "engine/runtime/allocations.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"
#include "format/heap_events.h"

enum { SAVED_SIZE, LARGEST_HEADER = 128 };

static void check_family(struct thread *thread, union allocator_signature signature,
                         const struct block *block, uint64_t address) {
    if (block->family != signature.family && checker.settings->finds_mismatches &&
        (!checker.has_own_operators || was_called(thread)))
        report_mistake(thread, (struct mistake){CHECK_MISMATCHED_FREE, signature.routine, address,
                                                .other = checker.has_own_operators, .block = block});
}

static bool has_counterpart(union allocator_signature signature, const struct block *block) {
    return signature.routine && !signature.is_ambiguous && block->family != FAMILY_ANY;
}

void check_pairing(struct thread *thread, union allocator_signature signature, const struct block *block) {
    if (!has_counterpart(signature, block))
        return;
    if (block->family != signature.family)
        return check_family(thread, signature, block, block->start);
    uint64_t size = argument(thread, signature.known_size), alignment = argument(thread, signature.alignment);
    if (signature.known_size && size != block->size)
        report_mistake(thread, (struct mistake){CHECK_MISMATCHED_SIZE, signature.routine, block->start, size,
                                                signature.family, block});
    if (signature.family != FAMILY_MALLOC && alignment != alignment_asked_for(block))
        report_mistake(thread, (struct mistake){CHECK_MISMATCHED_ALIGNMENT, signature.routine, block->start,
                                                alignment, alignment_asked_for(block), block});
}

/* An operator may keep a header before what it returns. */
static struct block *block_behind(uint64_t address) {
    struct block *block = heap_block_at(address);
    return is_live(block) && address - block->start < LARGEST_HEADER ? block : NULL;
}

enum hook_verdict follow_operator(struct thread *thread, struct hook_call *call) {
    union allocator_signature signature = {call->hook.argument};
    if (signature.size) {
        call->saved[SAVED_SIZE] = size_asked(thread, signature);
        return HOOK_WATCH;
    }
    uint64_t address = argument(thread, signature.block);
    struct block *block = block_behind(address);
    if (block && has_counterpart(signature, block))
        check_family(thread, signature, block, address);
    if (block)
        block->family = FAMILY_ANY;
    return HOOK_CONTINUE;
}

/* A block that is much larger than was asked for is a pool's. */
void leave_operator(struct thread *thread, const struct hook_call *call, bool returned) {
    union allocator_signature signature = {call->hook.argument};
    struct block *block = returned ? block_behind(thread->registers[RESULT_REGISTER]) : NULL;
    if (block)
        block->family = signature.is_ambiguous || block->size - call->saved[SAVED_SIZE] >= LARGEST_HEADER
                            ? FAMILY_ANY
                            : signature.family;
}
