/* libmemtick's names, call stacks and allocations. */
#include "api/open.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "names/allocations.h"
#include "trace/read/guard.h"
#include "trace/read/observer.h"

#include <stdlib.h>

struct naming {
    struct observer observer;
    struct block_observer block_observer;
    struct names *names;
    struct memtick_allocation
        *allocations; /* an stb_ds array; the client has yet to see those from `seen` on */
    size_t seen;
    struct memtick_location location;
    struct memtick_object object;
};

static struct names *names_of(struct observer *observer) {
    return ((struct naming *)observer)->names;
}

static void see_record(struct observer *observer, const struct memtick_record *record) {
    names_record(names_of(observer), record);
}

static void see_event(struct observer *observer, const struct memtick_thread *thread,
                      const struct memtick_event *event) {
    names_event(names_of(observer), thread->number, event);
}

static const char *tell_warning(struct observer *observer, size_t index) {
    return names_warning(names_of(observer), index);
}

static void close_naming(struct observer *observer) {
    arrfree(((struct naming *)observer)->allocations);
    names_destroy(names_of(observer));
    free(observer);
}

static void add_change(struct block_observer *observer, const struct block *block,
                       enum memtick_change change) {
    _Static_assert((int)MEMTICK_MAPPING == BLOCK_MAPPING && (int)MEMTICK_POOL_BLOCK == BLOCK_POOL,
                   "the kinds agree");
    struct naming *naming = (struct naming *)((char *)observer - offsetof(struct naming, block_observer));
    compact_queue(naming->allocations, naming->seen);
    arrput(naming->allocations, ((struct memtick_allocation){change, block->kind, block->start, block->size,
                                                             block->born, block->stack}));
}

static void see_birth(struct block_observer *observer, struct block *block, const struct block *replaced) {
    (void)replaced;
    add_change(observer, block, MEMTICK_ALLOCATED);
}

static void see_end(struct block_observer *observer, const struct block *block, enum block_end end) {
    add_change(observer, block,
               end == END_FREED     ? MEMTICK_FREED
               : end == END_RESIZED ? MEMTICK_RESIZED
                                    : MEMTICK_LEAKED);
}

void start_naming(struct memtick_reader *reader, bool with_allocations) {
    struct naming *naming = allocate(1, sizeof *naming);
    *naming = (struct naming){{see_record, see_event, tell_warning, close_naming}, {see_birth, see_end}};
    reader_set_observer(reader, &naming->observer);
    naming->names = names_create(NULL);
    if (with_allocations)
        names_observe(naming->names, &naming->block_observer);
}

static struct naming *naming_of(const struct memtick_reader *reader) {
    return (struct naming *)reader_observer(reader);
}

struct names *reader_names(const struct memtick_reader *reader) {
    return naming_of(reader) ? naming_of(reader)->names : NULL;
}

static const struct memtick_location *show_frame(struct naming *naming, const struct code_name *code,
                                                 size_t index) {
    const struct source_frame *frame = &code->frames[index];
    naming->location = (struct memtick_location){code->module, frame->function, frame->file, frame->line};
    return &naming->location;
}

static const struct memtick_location *locate(struct naming *naming, uint32_t space, uint64_t pc) {
    return show_frame(naming, names_describe_code(naming->names, names_code_at(naming->names, space, pc)), 0);
}

static const struct memtick_location *find_frame(struct naming *naming, stack_handle stack, size_t depth) {
    for (; names_has_stack(naming->names, stack); stack = names_stack_callers(naming->names, stack)) {
        const struct code_name *code =
            names_describe_code(naming->names, names_stack_top(naming->names, stack));
        if (depth < code->frame_count)
            return show_frame(naming, code, depth);
        depth -= code->frame_count;
    }
    return NULL;
}

static const struct memtick_object *identify(struct naming *naming, uint32_t space, uint64_t address) {
    struct data_place place = names_data_at(naming->names, space, address);
    const struct object_name *name = names_describe_object(naming->names, place.object);
    naming->object = (struct memtick_object){place.object, name->name, place.start, place.size, name->stack};
    return &naming->object;
}

static const struct memtick_allocation *next_allocation(struct naming *naming, bool is_at_end) {
    if (is_at_end && naming->seen == arrlenu(naming->allocations))
        names_end_spaces(naming->names); /* those that a cut left open */
    return naming->seen < arrlenu(naming->allocations) ? &naming->allocations[naming->seen++] : NULL;
}

const struct memtick_location *memtick_locate(struct memtick_reader *reader, uint32_t space, uint64_t pc) {
    return naming_of(reader) ? GUARDED(reader, locate(naming_of(reader), space, pc)) : NULL;
}

const struct memtick_location *memtick_stack_frame(struct memtick_reader *reader, uint32_t stack,
                                                   size_t depth) {
    return naming_of(reader) ? GUARDED(reader, find_frame(naming_of(reader), stack, depth)) : NULL;
}

const struct memtick_object *memtick_identify(struct memtick_reader *reader, uint32_t space,
                                              uint64_t address) {
    return naming_of(reader) ? GUARDED(reader, identify(naming_of(reader), space, address)) : NULL;
}

const struct memtick_allocation *memtick_next_allocation(struct memtick_reader *reader) {
    return naming_of(reader) ? GUARDED(reader, next_allocation(naming_of(reader), reader_is_done(reader)))
                             : NULL;
}

const char *memtick_system_call_name(uint32_t machine, uint64_t number) {
    return system_call_name(architecture_of(machine), number);
}
