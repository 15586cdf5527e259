/* Follows what mmap, munmap and mremap do to a space. Unlike a block, a mapping can end in parts. */
#include "names/state.h"

#include "base/memory.h"

#include <stb_ds.h>

struct unmapping {
    struct names *names;
    struct space *space;
    enum block_end end;
};

static void end_part(const struct range *part, void *context) {
    const struct unmapping *unmapping = context;
    struct mapping *mapping = &unmapping->space->mapping_table[part->item];
    struct block block = mapping->block;
    block.start = part->start;
    block.size = part->end - part->start;
    mapping->bytes_left -= block.size;
    block.is_part = mapping->bytes_left;
    if (!block.is_part)
        arrput(unmapping->space->free_mappings, part->item);
    announce_end(unmapping->names, &block, unmapping->end);
}

static void unmap(struct unmapping unmapping, uint64_t start, uint64_t size) {
    struct space *space = unmapping.space;
    unmapping.names->data_epochs.layout++;
    ranges_remove(&space->mappings, start, start + size, end_part, &unmapping);
    ranges_remove(&space->stacks, start, start + size, NULL, NULL);
    ranges_remove(&space->tls, start, start + size, NULL, NULL);
    forget_code(unmapping.names, &space->jit, start, start + size);
}

void on_unmap(struct names *names, struct space *space, uint64_t start, uint64_t size) {
    const struct range *whole = size ? NULL : ranges_find(&space->mappings, start);
    if (whole)
        size = whole->end - start;
    clear_pool(names, space, start, size);
    unmap((struct unmapping){names, space, END_FREED}, start, size);
}

static void add_mapping(struct names *names, struct space *space, struct mapping mapping,
                        const struct block *replaced) {
    uint64_t start = mapping.block.start, size = mapping.bytes_left = mapping.block.size;
    if (start >= ADDRESS_LIMIT || size >= ADDRESS_LIMIT || !size)
        return;
    unmap((struct unmapping){names, space, END_FREED}, start, size);
    uint32_t item = (uint32_t)arrlen(space->mapping_table);
    if (arrlen(space->free_mappings))
        space->mapping_table[item = arrpop(space->free_mappings)] = mapping;
    else
        arrput(space->mapping_table, mapping);
    ranges_add(&space->mappings, (struct range){start, start + size, start, item});
    announce_birth(names, &space->mapping_table[item].block, replaced);
}

static struct block new_block(struct names *names, struct thread *thread, uint64_t tsc, uint32_t stack,
                              uint32_t flags) {
    return (struct block){.born = tsc,
                          .stack = resolve_stack(names, thread, stack),
                          .kind = BLOCK_MAPPING,
                          .is_backing = flags & ALLOCATION_BACKING};
}

void on_map(struct names *names, struct thread *thread, uint64_t tsc, const struct event_map *event,
            size_t size) {
    struct mapping mapping = {.block = new_block(names, thread, tsc, event->stack, event->flags)};
    mapping.block.start = event->address;
    mapping.block.size = event->size;
    if (size > sizeof *event && event->path[0])
        mapping.path =
            texts_take(&names->texts, format_text("%.*s", (int)(size - sizeof *event), event->path));
    add_mapping(names, thread->space, mapping, NULL);
}

void on_remap(struct names *names, struct thread *thread, uint64_t tsc, const struct event_remap *event) {
    struct space *space = thread->space;
    const struct range *range = ranges_find(&space->mappings, event->old_address);
    struct mapping old = range ? space->mapping_table[range->item] : (struct mapping){0}, mapping = old;
    mapping.block = new_block(names, thread, tsc, event->stack, event->flags);
    mapping.block.start = event->address;
    mapping.block.size = event->size;
    unmap((struct unmapping){names, space, END_RESIZED}, event->old_address, event->old_size);
    add_mapping(names, space, mapping, old.block.size && event->old_size ? &old.block : NULL);
}

void inherit_mappings(struct space *child, const struct space *parent) {
    child->mappings = ranges_copy(&parent->mappings);
    for (size_t i = 0; i < arrlenu(parent->mapping_table); i++) {
        arrput(child->mapping_table, parent->mapping_table[i]);
        arrlast(child->mapping_table).block.is_inherited = true;
    }
}

void leak_mappings(struct names *names, struct space *space) {
    ranges_visit(&space->mappings, end_part, &(struct unmapping){names, space, END_LEAKED});
    ranges_free(&space->mappings);
    arrfree(space->mapping_table);
    arrfree(space->free_mappings);
}
