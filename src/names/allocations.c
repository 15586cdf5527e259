/*
 * Follows heap and pool blocks. They are kept apart, since a pool's first block often has the address of
 * the heap block that it was cut from. A pool's blocks end with the memory that they lie in.
 */
#include "names/state.h"

#include "base/arrays.h"

void names_observe(struct names *names, struct block_observer *observer) {
    names->observer = observer;
}

static bool is_observed(const struct names *names, const struct block *block) {
    return names->observer && block && !block->is_backing && !block->is_inherited;
}

void announce_birth(struct names *names, struct block *block, const struct block *replaced) {
    if (is_observed(names, block))
        names->observer->born(names->observer, block, replaced);
}

void announce_end(struct names *names, const struct block *block, enum block_end end) {
    if (is_observed(names, block))
        names->observer->ended(names->observer, block, end);
}

struct ending {
    struct names *names;
    enum block_end end;
};

static void end_block(struct block *block, void *context) {
    const struct ending *ending = context;
    announce_end(ending->names, block, ending->end);
}

void clear_pool(struct names *names, struct space *space, uint64_t start, uint64_t size) {
    names->data_epochs.blocks++;
    if (space->pool.count)
        blocks_remove_range(&space->pool, start, start + size, end_block, &(struct ending){names, END_FREED});
}

static struct blocks *blocks_for(struct space *space, bool is_pool) {
    return is_pool ? &space->pool : &space->heap;
}

/* False if a younger block has the address. */
static bool free_block(struct names *names, struct space *space, struct blocks *blocks, uint64_t start,
                       uint64_t tsc) {
    struct block block;
    names->data_epochs.blocks++;
    enum removal removal = blocks_remove(blocks, start, tsc, &block);
    if (removal != REMOVAL_DONE)
        return removal == REMOVAL_NONE;
    if (block.kind == BLOCK_HEAP)
        clear_pool(names, space, block.start, block.size);
    announce_end(names, &block, END_FREED);
    return true;
}

void on_free(struct names *names, struct space *space, uint64_t tsc, uint64_t address) {
    free_block(names, space, blocks_for(space, address & FREE_FROM_POOL), address & ~FREE_FROM_POOL, tsc);
}

/* An address that is handed out again was freed, even if in a way that the hooks do not see. */
static struct block *place(struct names *names, struct space *space, const struct block *block) {
    struct blocks *blocks = blocks_for(space, block->kind == BLOCK_POOL);
    return free_block(names, space, blocks, block->start, block->born) ? blocks_add(blocks, block) : NULL;
}

static void add_block(struct names *names, struct thread *thread, uint64_t tsc,
                      const struct event_allocate *event, const struct block *replaced) {
    if (!event->address || event->address >= ADDRESS_LIMIT || event->size >= ADDRESS_LIMIT)
        return;
    struct block block = {.start = event->address,
                          .size = event->size,
                          .born = tsc,
                          .stack = resolve_stack(names, thread, event->stack),
                          .kind = event->family == FAMILY_POOL ? BLOCK_POOL : BLOCK_HEAP,
                          .is_backing = event->flags & ALLOCATION_BACKING};
    announce_birth(names, place(names, thread->space, &block), replaced);
}

void on_allocate(struct names *names, struct thread *thread, uint64_t tsc,
                 const struct event_allocate *event) {
    add_block(names, thread, tsc, event, NULL);
}

static void put_back(struct names *names, struct space *space, struct block *waiting) {
    if (waiting->start && !place(names, space, waiting))
        announce_end(names, waiting, END_FREED);
    waiting->start = 0;
}

/* A realloc that never returns leaves the block as one that fails does. */
void abandon_resizes(struct names *names, struct thread *thread) {
    put_back(names, thread->space, &thread->resized[BLOCK_HEAP]);
    put_back(names, thread->space, &thread->resized[BLOCK_POOL]);
}

/* From here on another thread may be given the old address, so the block waits with this one. */
void on_resize(struct names *names, struct thread *thread, uint64_t tsc, uint64_t address) {
    names->data_epochs.blocks++;
    struct block block;
    struct blocks *blocks = blocks_for(thread->space, address & FREE_FROM_POOL);
    if (blocks_remove(blocks, address & ~FREE_FROM_POOL, tsc, &block) != REMOVAL_DONE)
        return;
    put_back(names, thread->space, &thread->resized[block.kind]);
    thread->resized[block.kind] = block;
}

void on_resized(struct names *names, struct thread *thread, uint64_t tsc,
                const struct event_allocate *event) {
    struct block *waiting = &thread->resized[event->family == FAMILY_POOL], old = *waiting;
    if (!event->address && event->size)
        return put_back(names, thread->space, waiting);
    waiting->start = 0;
    if (old.start && old.kind == BLOCK_HEAP && old.start != event->address)
        clear_pool(names, thread->space, old.start, old.size);
    if (old.start)
        announce_end(names, &old, event->address ? END_RESIZED : END_FREED);
    add_block(names, thread, tsc, event, old.start ? &old : NULL);
}

/* A block that was logged as belonging to a heap. It may have been freed since. */
struct member {
    uint64_t start, born;
};

static bool is_alive(struct space *space, struct member member) {
    const struct block *block = blocks_find(&space->heap, member.start);
    return block && block->start == member.start && block->born == member.born;
}

void on_heap_member(struct space *space, const struct event_member *event) {
    const struct block *block = blocks_find(&space->heap, event->address);
    struct member *members = (struct member *)int_map_get(&space->heap_members, event->heap);
    if (!block)
        return;
    if (members && arrlenu(members) == arrcap(members)) {
        size_t kept = 0;
        for (size_t i = 0; i < arrlenu(members); i++)
            if (is_alive(space, members[i]))
                members[kept++] = members[i];
        arrsetlen(members, kept);
        arrsetcap(members, 2 * kept);
    }
    arrput(members, ((struct member){block->start, block->born}));
    int_map_put(&space->heap_members, event->heap, (uintptr_t)members);
}

void on_heap_end(struct names *names, struct space *space, uint64_t tsc, const struct event_heap_end *event) {
    struct member *members = (struct member *)int_map_get(&space->heap_members, event->heap);
    for (size_t i = 0; event->frees_members && i < arrlenu(members); i++)
        if (is_alive(space, members[i]))
            free_block(names, space, &space->heap, members[i].start, tsc);
    empty_array(members);
}

void inherit_blocks(struct space *child, const struct space *parent) {
    blocks_inherit(&child->heap, &parent->heap);
    blocks_inherit(&child->pool, &parent->pool);
}

void leak_blocks(struct names *names, struct space *space) {
    struct ending ending = {names, END_LEAKED};
    blocks_visit(&space->pool, end_block, &ending);
    blocks_visit(&space->heap, end_block, &ending);
    blocks_free(&space->pool);
    blocks_free(&space->heap);
    for (size_t i = 0; i < space->heap_members.capacity; i++) {
        struct member *members = (struct member *)space->heap_members.slots[i].value;
        arrfree(members);
    }
    int_map_free(&space->heap_members);
}

const struct block *names_block_at(struct names *names, uint32_t space, uint64_t address) {
    struct space *state = space_of(names, space);
    if (!state)
        return NULL;
    const struct block *block = blocks_find(&state->pool, address);
    return block ? block : blocks_find(&state->heap, address);
}
