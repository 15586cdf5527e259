#include "runtime/stack_ids.h"

#include "abi/heap_events.h"
#include "runtime/log.h"

enum { EVENT_HEADERS = 64, FIRST_BUCKETS = PAGE / sizeof(uint32_t) };

_Static_assert((int)LOGGED_DEPTH <= (int)STACK_DEPTH_LIMIT, "readers follow no more");

struct known_frame {
    uint64_t pc;
    uint32_t caller;
    uint32_t piece; /* in which it was last defined; its callers then were too */
};

static uint32_t *bucket_for(const struct stack_ids *ids, uint32_t caller, uint64_t pc) {
    const struct known_frame *frames = ids->frames.start;
    uint32_t *buckets = ids->buckets.start;
    size_t mask = ids->buckets.size / sizeof *buckets - 1;
    size_t index = (pc + ((uint64_t)caller << 24)) * 0x9e3779b97f4a7c15 >> 43;
    while (buckets[index &= mask] &&
           (frames[buckets[index]].pc != pc || frames[buckets[index]].caller != caller))
        index++;
    return &buckets[index];
}

/* For one more whole stack. When the IDs run out they are given out afresh. */
static bool make_room(struct stack_ids *ids) {
    size_t needed = ids->count + LOGGED_DEPTH + 1;
    if (2 * needed * sizeof(uint32_t) <= ids->buckets.size)
        return true;
    size_t buckets = greater(FIRST_BUCKETS, 2 * ids->buckets.size / sizeof(uint32_t));
    if (buckets > 2 * FRAME_ID_LIMIT) {
        ids->count = ids->last_depth = 0;
    } else if (!grow_pages(&ids->frames, buckets / 2 * sizeof(struct known_frame)) ||
               !grow_pages(&ids->buckets, buckets * sizeof(uint32_t))) {
        return false;
    }
    memset(ids->buckets.start, 0, ids->buckets.size);
    const struct known_frame *frames = ids->frames.start;
    for (uint32_t id = 1; id <= ids->count; id++)
        *bucket_for(ids, frames[id].caller, frames[id].pc) = id;
    return true;
}

/* Leaves the frames' IDs in `last_ids`, outermost first. */
static void intern(struct stack_ids *ids, const uint64_t *pcs, size_t depth) {
    size_t level = 0;
    while (level < lesser(depth, ids->last_depth) && ids->last_pcs[level] == pcs[depth - 1 - level])
        level++;
    for (; level < depth; level++) {
        uint32_t caller = level ? ids->last_ids[level - 1] : 0;
        uint64_t pc = ids->last_pcs[level] = pcs[depth - 1 - level];
        uint32_t *bucket = bucket_for(ids, caller, pc);
        if (!*bucket)
            ((struct known_frame *)ids->frames.start)[ *bucket = ++ids->count] =
                (struct known_frame){pc, caller, 0};
        ids->last_ids[level] = *bucket;
    }
    ids->last_depth = (uint32_t)depth;
}

static void define_last_stack(struct thread *thread, struct stack_ids *ids) {
    if (thread->log.piece_with_frames != thread->log.pieces) {
        thread->log.piece_with_frames = thread->log.pieces;
        ids->piece++;
    }
    struct known_frame *frames = ids->frames.start;
    size_t first = ids->last_depth;
    while (first && frames[ids->last_ids[first - 1]].piece != ids->piece)
        first--;
    if (first == ids->last_depth)
        return;
    struct event_frame *next = log_payload(thread, EVENT_FRAMES, (ids->last_depth - first) * sizeof *next);
    for (size_t level = first; level < ids->last_depth; level++) {
        struct known_frame *frame = &frames[ids->last_ids[level]];
        frame->piece = ids->piece;
        *next++ = (struct event_frame){ids->last_ids[level], frame->caller, frame->pc};
    }
}

uint32_t log_stack(struct thread *thread, uint64_t pc, bool is_exact, size_t event_size) {
    struct stack_ids *ids = &thread->stack_ids;
    uint64_t pcs[LOGGED_DEPTH + 1];
    size_t depth = unwind(thread, pc, is_exact, pcs, COUNT_OF(pcs));
    if (depth > LOGGED_DEPTH)
        pcs[(depth = LOGGED_DEPTH) - 1] = PC_TRUNCATED;
    if (!depth || !make_room(ids))
        return 0;
    intern(ids, pcs, depth);
    log_reserve(thread, depth * sizeof(struct event_frame) + event_size + EVENT_HEADERS);
    define_last_stack(thread, ids);
    return ids->last_ids[depth - 1];
}
