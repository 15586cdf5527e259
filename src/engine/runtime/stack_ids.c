#include "engine/runtime/stack_ids.h"

#include "engine/runtime/log.h"
#include "format/heap_events.h"

enum { EVENT_HEADERS = 64, FIRST_CAPACITY = 4 * CALL_STACK_LIMIT };

_Static_assert((int)CALL_STACK_LIMIT <= (int)STACK_DEPTH_LIMIT, "readers follow no more");

struct known_stack {
    uint64_t hash;
    uint32_t id;    /* 0 if the slot is unused */
    uint32_t scope; /* in which it was last defined; its callers then were too */
};

static inline struct known_stack *slot_for(const struct stack_ids *ids, uint64_t hash) {
    uint32_t index = (uint32_t)(hash >> 32);
    while (ids->slots[index &= ids->capacity - 1].hash != hash && ids->slots[index].id)
        index++;
    return &ids->slots[index];
}

/* For one more whole stack. When the IDs run out they are given out afresh. */
static bool make_room(struct stack_ids *ids) {
    if (2 * (ids->count + CALL_STACK_LIMIT) < ids->capacity)
        return true;
    struct stack_ids old = *ids;
    bool starts_afresh = !old.capacity || old.capacity == 2 * FRAME_ID_LIMIT;
    uint32_t capacity = starts_afresh ? FIRST_CAPACITY : 2 * old.capacity;
    struct known_stack *slots = map_dense_pages(capacity * sizeof *slots);
    if (!slots)
        return false;
    *ids = (struct stack_ids){slots, capacity, starts_afresh ? 0 : old.count, old.scope};
    for (uint32_t i = 0; !starts_afresh && i < old.capacity; i++)
        if (old.slots[i].id)
            *slot_for(ids, old.slots[i].hash) = old.slots[i];
    if (old.slots)
        SYSCALL(munmap, old.slots, old.capacity * sizeof *slots);
    return true;
}

/* A run without accesses is never stored, so its reader sees every piece. */
static void update_scope(struct log *log, struct stack_ids *ids) {
    bool may_be_read_alone = process.session->modes[FOR_CHOSEN_MODULES];
    if (!log->piece_with_frames || (may_be_read_alone && log->piece_with_frames != log->pieces))
        ids->scope++;
    log->piece_with_frames = log->pieces;
}

static uint32_t define_stack(struct thread *thread, struct stack_ids *ids, const struct call_stack *stack) {
    size_t level = stack->depth;
    uint32_t id = 0;
    for (; level && !id; level -= !id) {
        const struct known_stack *known = slot_for(ids, stack->frames[level - 1].hash);
        id = known->scope == ids->scope ? known->id : 0;
    }
    if (level == stack->depth)
        return id;
    struct event_frame *next = log_payload(thread, EVENT_FRAMES, (stack->depth - level) * sizeof *next);
    for (const struct stack_frame *frame = &stack->frames[level]; level++ < stack->depth; frame++) {
        struct known_stack *known = slot_for(ids, frame->hash);
        *known = (struct known_stack){frame->hash, known->id ? known->id : ++ids->count, ids->scope};
        *next++ = (struct event_frame){known->id, id, frame->pc};
        id = known->id;
    }
    return id;
}

uint32_t log_stack(struct thread *thread, size_t event_size) {
    struct stack_ids *ids = &thread->stack_ids;
    const struct call_stack *stack = &thread->call_stack;
    if (!make_room(ids))
        return 0;
    log_reserve(thread, stack->depth * sizeof(struct event_frame) + event_size + EVENT_HEADERS);
    update_scope(&thread->log, ids);
    return define_stack(thread, ids, stack);
}

uint32_t log_stack_here(struct thread *thread, size_t event_size) {
    update_call_stack(thread, thread->pc - 1, true, thread->registers[STACK_POINTER]);
    return log_stack(thread, event_size);
}

void prefetch_stack_id(const struct thread *thread) {
    const struct call_stack *stack = &thread->call_stack;
    const struct stack_ids *ids = &thread->stack_ids;
    if (stack->depth && ids->slots)
        __builtin_prefetch(&ids->slots[stack->frames[stack->depth - 1].hash >> 32 & (ids->capacity - 1)]);
}
