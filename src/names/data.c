/* From an address to the variable, block, stack or mapping that it lies in. */
#include "names/state.h"

#include <stb_ds.h>

enum {
    PAGE_SIZE = 4096,
    THREAD_CONTROL_BLOCK = 2304, /* glibc's struct pthread, which lies above the thread pointer */
    FIRST_STACK_DEPTH = 1 << 30,
    FIRST_STACK_ARGUMENTS = 4 << 20,
    STATIC_TLS_LIMIT = 1 << 30,
};

/* Several stacks may be cut from one mapping, so each takes only the room that is still free below it. */
void add_thread_areas(struct thread *thread) {
    struct space *space = thread->space;
    uint64_t top = thread->stack_pointer, page = top & -(uint64_t)PAGE_SIZE, pointer = thread->thread_pointer;
    const struct range *mapping = ranges_find(&space->mappings, top - 1), *below;
    if (!space->first_stack.end && top)
        space->first_stack = (struct range){page > FIRST_STACK_DEPTH ? page - FIRST_STACK_DEPTH : 0,
                                            page + FIRST_STACK_ARGUMENTS, .item = thread->index};
    if (!mapping || ranges_find(&space->stacks, top - 1))
        return;
    uint64_t bottom = mapping->start;
    while ((below = ranges_overlap(&space->stacks, bottom, top)))
        bottom = below->end;
    ranges_add(&space->stacks, (struct range){bottom, top, .item = thread->index});
    if (pointer >= top && pointer < mapping->end)
        ranges_add(&space->tls, (struct range){top, pointer + THREAD_CONTROL_BLOCK, pointer, thread->index});
}

static void remove_own(struct ranges *areas, const struct thread *thread, uint64_t address) {
    const struct range *area = ranges_find(areas, address);
    if (area && area->item == thread->index)
        ranges_remove(areas, area->start, area->end, NULL, NULL);
}

void remove_thread_areas(struct thread *thread) {
    remove_own(&thread->space->stacks, thread, thread->stack_pointer - 1);
    remove_own(&thread->space->tls, thread, thread->thread_pointer);
}

/* `identity` is a pointer, a stack or a thread: whatever tells the object from others of its kind. */
static struct data_place place(struct names *names, struct object object, uint64_t identity, uint64_t start,
                               uint64_t size) {
    uint64_t key = identity << 4 | object.kind;
    object_handle handle = (object_handle)int_map_get(&names->object_by_key, key);
    if (!handle) {
        handle = (object_handle)arrlen(names->objects);
        arrput(names->objects, object);
        int_map_put(&names->object_by_key, key, handle);
    }
    return (struct data_place){handle, object.kind, start, size, 0, 0};
}

static struct data_place place_symbol(struct names *names, enum object_kind kind, struct binary *binary,
                                      const struct symbol *symbol, uint64_t base) {
    return place(names, (struct object){kind, .binary = binary, .symbol = symbol}, (uintptr_t)symbol,
                 base + symbol->start, symbol->size);
}

static struct data_place place_in_module(struct names *names, const struct range *module, uint64_t address) {
    struct binary *binary = names->binaries[module->item];
    const struct symbol *symbol = binary_symbol(binary, SYMBOL_DATA, address - module->origin);
    if (symbol)
        return place_symbol(names, OBJECT_GLOBAL, binary, symbol, module->origin);
    if ((symbol = binary_symbol(binary, SYMBOL_SECTION, address - module->origin)))
        return place_symbol(names, OBJECT_MODULE, binary, symbol, module->origin);
    return place(names, (struct object){OBJECT_MODULE, .binary = binary}, (uintptr_t)binary, module->start,
                 module->end - module->start);
}

static struct data_place place_in_thread(struct names *names, enum object_kind kind,
                                         const struct range *area) {
    const struct thread *thread = names->threads[area->item];
    return place(names, (struct object){kind, .tid = thread->tid, thread->number}, area->item, area->start,
                 area->end - area->start);
}

/* The ABI fixes only where the executable's own variables lie: just below the thread pointer. */
static struct data_place place_in_tls(struct names *names, struct space *space, const struct range *area,
                                      uint64_t address) {
    struct binary *binary = space->executable;
    uint64_t base = area->origin - (binary ? binary_tls_size(binary) : 0);
    const struct symbol *symbol = binary ? binary_symbol(binary, SYMBOL_TLS, address - base) : NULL;
    return symbol ? place_symbol(names, OBJECT_TLS, binary, symbol, base)
                  : place_in_thread(names, OBJECT_TLS, area);
}

struct tls_total {
    struct names *names;
    uint64_t size;
};

static void add_tls_size(const struct range *module, void *context) {
    struct tls_total *total = context;
    total->size += binary_tls_size(total->names->binaries[module->item]);
}

static bool find_first_tls(struct names *names, struct space *space, uint64_t address, struct range *area) {
    uint64_t pointer = space->first_tls, end = pointer + THREAD_CONTROL_BLOCK;
    if (!pointer || address >= end || end - address > STATIC_TLS_LIMIT || !space->first_stack.end)
        return false;
    if (!space->tls_size) {
        struct tls_total total = {names, THREAD_CONTROL_BLOCK};
        ranges_visit(&space->modules, add_tls_size, &total);
        space->tls_size = total.size;
    }
    *area = (struct range){end - space->tls_size, end, pointer, space->first_stack.item};
    return address >= area->start;
}

static struct data_place place_in_mapping(struct names *names, const struct mapping *mapping) {
    struct object object = {OBJECT_MAPPING, mapping->block.stack, .path = mapping->path,
                            .is_backing = mapping->block.is_backing};
    return place(names, object, mapping->path ? (uintptr_t)mapping->path : mapping->block.stack,
                 mapping->block.start, mapping->block.size);
}

static struct data_place place_outside_blocks(struct names *names, struct space *space, uint64_t address) {
    const struct range *range;
    struct range first_tls;
    if ((range = ranges_find(&space->modules, address)))
        return place_in_module(names, range, address);
    if ((range = ranges_find(&space->stacks, address)))
        return place_in_thread(names, OBJECT_STACK, range);
    if ((range = ranges_find(&space->tls, address)))
        return place_in_tls(names, space, range, address);
    if (find_first_tls(names, space, address, &first_tls))
        return place_in_tls(names, space, &first_tls, address);
    if ((range = ranges_find(&space->mappings, address)))
        return place_in_mapping(names, &space->mapping_table[range->item]);
    if (address >= space->first_stack.start && address < space->first_stack.end)
        return place_in_thread(names, OBJECT_STACK, &space->first_stack);
    return (struct data_place){0};
}

/* Whether a range that does not hold the address reaches into [start, end). One that does narrows them. */
static bool is_crossed(struct ranges *ranges, uint64_t address, uint64_t *start, uint64_t *end) {
    const struct range *range = ranges_find(ranges, address);
    if (!range)
        return ranges_overlap(ranges, *start, *end);
    *start = range->start > *start ? range->start : *start;
    *end = range->end < *end ? range->end : *end;
    return false;
}

/* A range around the address that has one answer, blocks aside. */
static bool find_uniform(struct names *names, struct space *space, uint64_t address, uint64_t *start,
                         uint64_t *end) {
    const struct range *module = ranges_find(&space->modules, address);
    if (module) {
        uint64_t bias = module->origin, low = module->start - bias, high = module->end - bias;
        binary_narrow(names->binaries[module->item], SYMBOL_DATA, address - bias, &low, &high);
        binary_narrow(names->binaries[module->item], SYMBOL_SECTION, address - bias, &low, &high);
        *start = low + bias, *end = high + bias;
        return true;
    }
    *start = address & -(uint64_t)PAGE_SIZE, *end = *start + PAGE_SIZE;
    uint64_t tls_end = space->first_tls + THREAD_CONTROL_BLOCK;
    uint64_t tls_size = space->tls_size ? space->tls_size : STATIC_TLS_LIMIT;
    bool is_near_tls = space->first_tls && *start<tls_end && * end + tls_size> tls_end;
    return !is_near_tls && !ranges_overlap(&space->modules, *start, *end) &&
           !ranges_overlap(&space->tls, *start, *end) && !is_crossed(&space->stacks, address, start, end) &&
           !is_crossed(&space->mappings, address, start, end);
}

static bool still_holds(const struct names *names, const struct known_place *known, const struct space *space,
                        uint64_t address) {
    return known->space == space && known->layout_epoch == names->data_epochs.layout &&
           address - known->place.sure_start < known->place.sure_size;
}

static struct known_place *known_page(struct names *names, uint64_t address) {
    return &names->known_pages[address / PAGE_SIZE % KNOWN_PAGES];
}

static struct known_place *recall_place(struct names *names, struct space *space, uint64_t address) {
    struct known_place *known = &names->known_places[(address >> 8 ^ address >> 16) % KNOWN_PLACES];
    if (still_holds(names, known_page(names, address), space, address))
        return known_page(names, address);
    if (still_holds(names, known, space, address))
        return known;
    struct data_place found = place_outside_blocks(names, space, address);
    uint64_t start, end;
    if (find_uniform(names, space, address, &start, &end) && end > start)
        found.sure_start = start, found.sure_size = end - start;
    if (found.sure_size >= PAGE_SIZE)
        known = known_page(names, address);
    *known = (struct known_place){found, space, names->data_epochs.layout, .blockless_epoch = UINT64_MAX};
    return known;
}

static inline struct data_place place_in_block(struct names *names, struct block_extent block) {
    object_handle *handle = &names->stacks[block.stack].heap_object;
    if (!*handle)
        *handle = place(names, (struct object){OBJECT_HEAP, .stack = block.stack}, block.stack, 0, 0).object;
    return (struct data_place){*handle, OBJECT_HEAP, block.start, block.size, block.start, block.size};
}

static void avoid_blocks(struct data_place *place, const struct blocks *blocks, uint64_t address) {
    if (!blocks->count || !place->sure_size)
        return;
    uint64_t end = place->sure_start + place->sure_size;
    blocks_narrow_gap(blocks, address, &place->sure_start, &end);
    place->sure_size = end > place->sure_start ? end - place->sure_start : 0;
}

__attribute__((noinline)) static struct data_place search_space(struct names *names, struct space *space,
                                                                uint64_t address) {
    const struct known_place *page = known_page(names, address);
    if (page->blockless_epoch == names->data_epochs.blocks && still_holds(names, page, space, address))
        return page->place;
    struct block_extent block =
        space->pool.count ? blocks_extent_at(&space->pool, address) : (struct block_extent){0};
    if (block.size)
        return place_in_block(names, block);
    block = blocks_extent_at(&space->heap, address);
    struct known_place *known = block.size ? NULL : recall_place(names, space, address);
    struct data_place found = known ? known->place : place_in_block(names, block);
    if (known)
        avoid_blocks(&found, &space->heap, address);
    avoid_blocks(&found, &space->pool, address);
    if (known && found.sure_size == known->place.sure_size)
        known->blockless_epoch = names->data_epochs.blocks;
    return found;
}

struct data_place names_data_at(struct names *names, uint32_t space, uint64_t address) {
    struct space *state = space_of(names, space);
    if (!state)
        return (struct data_place){0};
    struct block_extent block =
        state->pool.count ? (struct block_extent){0} : page_hints_find(&state->heap.hints, address);
    return block.size ? place_in_block(names, block) : search_space(names, state, address);
}

uint32_t names_owner(const struct names *names, object_handle object) {
    return names->objects[object].thread;
}

object_handle names_ended_stacks(struct names *names) {
    return place(names, (struct object){OBJECT_TLS}, UINT32_MAX, 0, 0).object;
}

const struct data_epochs *names_data_epochs(const struct names *names) {
    return &names->data_epochs;
}
