/* Follows the run's spaces, threads and modules, and passes each event to the part that it concerns. */
#include "names/state.h"

#include "base/memory.h"
#include "format/log.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { HELD_FILE_LIMIT = 16384 }; /* well under the kernel's limit on mappings */

struct names *names_create(const struct names_options *options) {
    struct names *names = allocate(1, sizeof *names);
    if (options)
        names->options = *options;
    names->architecture = architecture_of(0);
    names->code_epoch = 1;
    arrput(names->codes, (struct code){0});
    arrput(names->stacks, (struct stack_node){0});
    arrput(names->objects, (struct object){0});
    return names;
}

void names_warn(struct names *names, char *text) {
    const char *warning = texts_take(&names->texts, text);
    for (size_t i = 0; i < arrlenu(names->warnings); i++)
        if (names->warnings[i] == warning)
            return;
    arrput(names->warnings, warning);
}

void warn_if_unusable(struct names *names, struct binary *binary) {
    binary_await(binary);
    if (binary->shortfall)
        names_warn(names, format_text("%s %s", binary->path, binary->shortfall));
    free(binary->shortfall);
    binary->shortfall = NULL;
    if (binary_open(binary) || !binary->problem)
        return;
    names_warn(names,
               format_text("%s %s, so it is shown by address; put back the file that ran, or record again",
                           binary->path, binary->problem));
    free(binary->problem);
    binary->problem = NULL;
}

const struct architecture *names_architecture(const struct names *names) {
    return names->architecture;
}

const char *names_warning(const struct names *names, size_t index) {
    return index < arrlenu(names->warnings) ? names->warnings[index] : NULL;
}

static void start_space(struct names *names, const struct memtick_record *record) {
    const struct space *parent = record->parent ? space_of(names, record->parent) : NULL;
    struct space *space = allocate(1, sizeof *space);
    if (parent) {
        space->modules = ranges_copy(&parent->modules);
        space->jit = ranges_copy(&parent->jit);
        space->stacks = ranges_copy(&parent->stacks);
        space->tls = ranges_copy(&parent->tls);
        space->jitdump_stage = parent->jitdump_stage;
        space->jit_line_bias = parent->jit_line_bias;
        space->executable = parent->executable;
        space->first_stack = parent->first_stack;
        space->first_tls = parent->first_tls;
        if (!names->options.forgets_inherited_blocks)
            inherit_blocks(space, parent);
        inherit_mappings(space, parent);
    }
    arrput(names->spaces, space);
    int_map_put(&names->space_by_number, record->space, (uintptr_t)space);
}

static void end_space(struct names *names, struct space *space) {
    if (!space || space->has_ended)
        return;
    leak_blocks(names, space);
    leak_mappings(names, space);
    ranges_free(&space->modules);
    ranges_free(&space->stacks);
    ranges_free(&space->tls);
    ranges_free(&space->jit);
    arrfree(space->jit_unparsed[JIT_PERF_MAP]);
    arrfree(space->jit_unparsed[JIT_DUMP]);
    arrfree(space->jit_lines);
    space->has_ended = true;
}

void names_end_spaces(struct names *names) {
    for (size_t i = 0; i < arrlenu(names->threads); i++)
        if (!names->threads[i]->space->has_ended)
            abandon_resizes(names, names->threads[i]);
    for (size_t i = 0; i < arrlenu(names->spaces); i++)
        end_space(names, names->spaces[i]);
}

static void start_thread(struct names *names, const struct memtick_record *record) {
    struct space *space = space_of(names, record->space);
    if (!space)
        return;
    struct thread *thread = allocate(1, sizeof *thread);
    *thread = (struct thread){.index = (uint32_t)arrlen(names->threads),
                              .number = record->thread,
                              .tid = record->tid,
                              .space = space,
                              .stack_pointer = record->stack_pointer % ADDRESS_LIMIT,
                              .thread_pointer = record->thread_pointer % ADDRESS_LIMIT};
    arrput(names->threads, thread);
    int_map_put(&names->thread_by_number, record->thread, (uintptr_t)thread);
    add_thread_areas(thread);
}

static struct thread *thread_of(const struct names *names, uint32_t number) {
    struct thread *thread = (struct thread *)int_map_get(&names->thread_by_number, number);
    return thread && !thread->space->has_ended ? thread : NULL;
}

static void end_thread(struct names *names, uint32_t number) {
    struct thread *thread = thread_of(names, number);
    if (!thread)
        return;
    abandon_resizes(names, thread);
    remove_thread_areas(thread);
    arrfree(thread->frames);
}

static uint32_t find_binary(struct names *names, const struct memtick_record *module) {
    const char *path = texts_keep(&names->texts, module->text);
    uint64_t key;
    memcpy(&key, module->content_hash, sizeof key);
    key ^= (uintptr_t)path;
    uint64_t known = int_map_get(&names->binary_by_hash, key);
    if (known)
        return (uint32_t)known - 1;
    struct binary *binary = binary_create(module, path, arrlen(names->binaries) < HELD_FILE_LIMIT);
    binary->may_download = names->options.debuginfod;
    arrput(names->binaries, binary);
    int_map_put(&names->binary_by_hash, key, arrlenu(names->binaries));
    return (uint32_t)arrlen(names->binaries) - 1;
}

static void change_module(struct names *names, const struct memtick_record *module, bool is_load) {
    struct space *space = space_of(names, module->space);
    if (!space)
        return;
    forget_code(names, &space->modules, module->start, module->end);
    forget_code(names, &space->jit, module->start, module->end);
    if (!is_load)
        return;
    uint32_t binary = find_binary(names, module);
    ranges_add(&space->modules, (struct range){module->start, module->end, module->bias, binary});
    if (!space->executable && module->text[0] != '[')
        space->executable = names->binaries[binary];
    names->code_epoch++;
}

void names_record(struct names *names, const struct memtick_record *record) {
    names->data_epochs.layout++;
    if (record->kind == MEMTICK_RUN)
        names->architecture = architecture_of(record->machine);
    else if (record->kind == MEMTICK_SPACE_START)
        start_space(names, record);
    else if (record->kind == MEMTICK_SPACE_END)
        end_space(names, space_of(names, record->space));
    else if (record->kind == MEMTICK_THREAD_START)
        start_thread(names, record);
    else if (record->kind == MEMTICK_THREAD_END)
        end_thread(names, record->thread);
    else if (record->kind == MEMTICK_MODULE_LOAD || record->kind == MEMTICK_MODULE_UNLOAD)
        change_module(names, record, record->kind == MEMTICK_MODULE_LOAD);
}

/* A process's first thread has no TLS until it asks for it. */
static void on_syscall(struct names *names, struct space *space, const uint64_t *call) {
    uint64_t thread_pointer = names->architecture->thread_pointer_from(call);
    if (thread_pointer && !space->first_tls) {
        space->first_tls = thread_pointer % ADDRESS_LIMIT;
        names->data_epochs.layout++;
    }
}

static const uint8_t smallest_payload[] = {
    [EVENT_SYSCALL] = 3 * sizeof(uint64_t),
    [EVENT_FRAMES] = sizeof(struct event_frame),
    [EVENT_ALLOCATE] = sizeof(struct event_allocate),
    [EVENT_FREE] = sizeof(struct event_free),
    [EVENT_RESIZE] = sizeof(struct event_free),
    [EVENT_RESIZED] = sizeof(struct event_allocate),
    [EVENT_MAP] = sizeof(struct event_map),
    [EVENT_UNMAP] = sizeof(struct event_range),
    [EVENT_REMAP] = sizeof(struct event_remap),
    [EVENT_POOL_CLEAR] = sizeof(struct event_range),
    [EVENT_JIT_BYTES] = sizeof(struct event_jit_bytes),
    [EVENT_HEAP_MEMBER] = sizeof(struct event_member),
    [EVENT_HEAP_END] = sizeof(struct event_heap_end),
};

void names_event(struct names *names, uint32_t thread, const struct memtick_event *event) {
    const void *payload = event->values;
    uint64_t tsc = event->tsc;
    size_t kind = event->kind, size = event->value_count * sizeof *event->values;
    if (kind >= COUNT_OF(smallest_payload) || !smallest_payload[kind] || size < smallest_payload[kind])
        return;
    struct thread *state = thread_of(names, thread);
    if (!state)
        return;
    const struct event_free *freed = payload;
    const struct event_range *range = payload;
    const struct event_jit_bytes *jit = payload;
    switch (kind) {
    case EVENT_SYSCALL:
        return on_syscall(names, state->space, event->values);
    case EVENT_FRAMES:
        return define_frames(state, payload, size / sizeof(struct event_frame));
    case EVENT_ALLOCATE:
        return on_allocate(names, state, tsc, payload);
    case EVENT_FREE:
        return on_free(names, state->space, tsc, freed->address);
    case EVENT_RESIZE:
        return on_resize(names, state, tsc, freed->address);
    case EVENT_RESIZED:
        return on_resized(names, state, tsc, payload);
    case EVENT_MAP:
        return on_map(names, state, tsc, payload, size);
    case EVENT_UNMAP:
        return on_unmap(names, state->space, range->address, range->size);
    case EVENT_REMAP:
        return on_remap(names, state, tsc, payload);
    case EVENT_POOL_CLEAR:
        return clear_pool(names, state->space, range->address, range->size);
    case EVENT_HEAP_MEMBER:
        return on_heap_member(state->space, payload);
    case EVENT_HEAP_END:
        return on_heap_end(names, state->space, tsc, payload);
    default:
        if (jit->size <= size - sizeof *jit)
            on_jit_bytes(names, state->space, jit);
    }
}

static void free_descriptions(struct names *names) {
    for (size_t i = 0; i < arrlenu(names->codes); i++) {
        struct code_name *name = names->codes[i].name;
        struct source_frame *frames = name ? (struct source_frame *)name->frames : NULL;
        arrfree(frames);
        free(name);
    }
    for (size_t i = 0; i < arrlenu(names->objects); i++)
        free(names->objects[i].name);
    for (size_t i = 0; i < arrlenu(names->jit_symbols); i++)
        arrfree(names->jit_symbols[i].lines);
    arrfree(names->codes);
    arrfree(names->objects);
    arrfree(names->jit_symbols);
    arrfree(names->stacks);
    arrfree(names->warnings);
    texts_free(&names->texts);
}

void names_destroy(struct names *names) {
    if (!names)
        return;
    names->observer = NULL;
    names_end_spaces(names);
    for (size_t i = 0; i < arrlenu(names->spaces); i++)
        free(names->spaces[i]);
    for (size_t i = 0; i < arrlenu(names->threads); i++) {
        arrfree(names->threads[i]->frames);
        free(names->threads[i]);
    }
    for (size_t i = 0; i < arrlenu(names->binaries); i++)
        binary_destroy(names->binaries[i]);
    arrfree(names->spaces);
    arrfree(names->threads);
    arrfree(names->binaries);
    arrfree(names->to_read_ahead);
    struct int_map *maps[] = {&names->binary_by_hash, &names->space_by_number, &names->thread_by_number,
                              &names->code_in_binary, &names->code_in_jit,     &names->code_elsewhere,
                              &names->stack_by_top,   &names->object_by_key};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        int_map_free(maps[i]);
    free_descriptions(names);
    free(names);
}
