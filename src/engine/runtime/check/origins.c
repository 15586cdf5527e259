/*
 * Where undefined values came from. Making a block or a frame costs nothing more for this: its bytes are
 * SHADOW_FRESH, and only a read of one asks which block or frame it lies in.
 */
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"

/* An origin's record is kept as if it were a stack of these words. */
enum { KIND, STACK, BLOCK_SIZE, SP_OFFSET, FP_OFFSET, RECORD_WORDS };

#define RECORD_TAG UINT64_MAX

static struct origin make_origin(const uint64_t words[RECORD_WORDS], int64_t offset, unsigned size) {
    struct origin origin = {stack_intern(words, RECORD_WORDS, ROUTINE_NONE, RECORD_TAG)};
    if (offset >= -ORIGIN_REACH && offset < ORIGIN_REACH) {
        origin.offset = (uint32_t)(offset + ORIGIN_REACH) & (2 * ORIGIN_REACH - 1);
        origin.size = size & 0x7f;
    }
    return origin;
}

struct origin origin_here(struct thread *thread, enum origin_kind kind) {
    if (!checker.settings->tracks_origins)
        return (struct origin){0};
    return make_origin((uint64_t[RECORD_WORDS]){kind, current_stack(thread, ROUTINE_NONE, 0)}, 0, 0);
}

/* A frame pointer that leads elsewhere is none, and would only make each record a new one. */
static struct origin frame_origin(const struct found_frame *frame, uint64_t address, unsigned size) {
    bool has_pointer = frame->fp >= frame->sp && frame->fp <= frame->cfa;
    uint64_t words[RECORD_WORDS] = {ORIGIN_STACK, stack_intern(&frame->pc, 1, ROUTINE_NONE, process.unloads),
                                    0, frame->sp - frame->cfa, has_pointer ? frame->fp - frame->cfa : 0};
    return make_origin(words, (int64_t)(address - frame->cfa), size);
}

/* A coroutine's stack may be a block. */
struct origin fresh_origin(struct thread *thread, uint64_t address, unsigned size) {
    struct found_frame frame;
    const struct block *block = heap_block_at(address);
    if ((!block || block == heap_block_at(thread->registers[STACK_POINTER])) &&
        find_frame(thread, thread, address, &frame))
        return frame_origin(&frame, address, size);
    for (const struct thread *other = process.threads; !block && other; other = other->next)
        if (other != thread && is_sibling(other) && !is_moving(other) &&
            find_frame(thread, other, address, &frame))
            return frame_origin(&frame, address, size);
    if (!block)
        return make_origin((uint64_t[RECORD_WORDS]){ORIGIN_STACK}, 0, 0);
    return make_origin((uint64_t[RECORD_WORDS]){ORIGIN_HEAP, block->allocated, block->size},
                       (int64_t)(address - block->start), size);
}

void export_origin(struct origin origin, struct check_origin *out) {
    static const uint64_t unknown[RECORD_WORDS];
    const uint64_t *words = origin.record ? stack_at(origin.record)->pcs : unknown;
    out->kind = (uint32_t)words[KIND];
    out->size = origin.size;
    out->offset = (int64_t)origin.offset - ORIGIN_REACH;
    out->block_size = words[BLOCK_SIZE];
    out->sp_offset = (int64_t)words[SP_OFFSET];
    out->fp_offset = (int64_t)words[FP_OFFSET];
    stack_export((uint32_t)words[STACK], &out->stack);
}
