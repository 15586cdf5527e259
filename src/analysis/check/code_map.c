/* Each distinct file gets an address space of its own in src/names, where it stays at its link-time address.
 */
#include "analysis/check/code_map.h"

#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "debuginfo/texts.h"
#include "names/names.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define STILL_LOADED UINT64_MAX

struct residence {
    uint64_t start, end, bias;
    uint64_t unloaded; /* tsc */
    uint32_t file;     /* its space in `names` */
    const char *path;
};

struct code_map {
    struct code_map_options options;
    struct names *names;
    struct texts texts;
    struct int_map file_by_identity;
    struct residence **spaces; /* stb_ds arrays, by space and then in order of loading */
};

struct code_map *code_map_create(const struct code_map_options *options) {
    struct code_map *map = allocate(1, sizeof *map);
    map->options = *options;
    map->names = names_create(NULL);
    return map;
}

void code_map_destroy(struct code_map *map) {
    for (size_t i = 0; i < arrlenu(map->spaces); i++)
        arrfree(map->spaces[i]);
    arrfree(map->spaces);
    int_map_free(&map->file_by_identity);
    texts_free(&map->texts);
    names_destroy(map->names);
    free(map);
}

static struct residence **space_at(struct code_map *map, uint32_t space) {
    extend_to(map->spaces, space);
    return &map->spaces[space];
}

static uint32_t file_of(struct code_map *map, const struct record_module *module, const char *path) {
    uint64_t identity =
        XXH3_64bits_withSeed(module->content_hash, sizeof module->content_hash, (uintptr_t)path);
    uint32_t file = (uint32_t)int_map_get(&map->file_by_identity, identity);
    if (file)
        return file;
    file = (uint32_t)map->file_by_identity.count + 1;
    int_map_put(&map->file_by_identity, identity, file);
    struct memtick_record record = {.kind = MEMTICK_SPACE_START, .space = file, .text = path};
    names_record(map->names, &record);
    record.kind = MEMTICK_MODULE_LOAD;
    record.start = module->start - module->bias;
    record.end = module->end - module->bias;
    record.data = module->contents;
    record.data_size = module->contents_size;
    memcpy(record.content_hash, module->content_hash, sizeof record.content_hash);
    names_record(map->names, &record);
    return file;
}

static void change_module(struct code_map *map, const struct record *record) {
    const struct record_module *module = &record->module;
    struct residence **space = space_at(map, module->space);
    for (size_t i = 0; i < arrlenu(*space); i++) {
        struct residence *old = &(*space)[i];
        if (old->unloaded == STILL_LOADED && old->start < module->end && module->start < old->end)
            old->unloaded = record->tsc;
    }
    if (record->kind == RECORD_MODULE_UNLOAD)
        return;
    const char *path = texts_keep(&map->texts, module->path);
    struct residence loaded = {
        module->start, module->end, module->bias, STILL_LOADED, file_of(map, module, path), path};
    arrput(*space, loaded);
}

static void inherit(struct code_map *map, uint32_t space, uint32_t parent) {
    const struct residence *inherited = *space_at(map, parent);
    struct residence **own = space_at(map, space);
    for (size_t i = 0; i < arrlenu(inherited); i++)
        arrput(*own, inherited[i]);
}

void code_map_record(struct code_map *map, const struct record *record) {
    if (record->kind == RECORD_SPACE_START && record->space.parent) {
        inherit(map, record->space.space, record->space.parent);
    } else if (record->kind == RECORD_MACHINE) {
        names_record(map->names,
                     &(struct memtick_record){.kind = MEMTICK_RUN, .machine = record->machine.elf_machine});
    } else if (record->kind == RECORD_SPACE_END) {
        struct residence **space = space_at(map, record->space.space);
        arrfree(*space);
    } else if (record->kind == RECORD_MODULE_LOAD || record->kind == RECORD_MODULE_UNLOAD) {
        change_module(map, record);
    }
}

static const struct residence *resident_at(struct code_map *map, uint32_t space, uint64_t address,
                                           uint64_t tsc) {
    const struct residence *history = *space_at(map, space);
    for (size_t i = 0; i < arrlenu(history); i++)
        if (address >= history[i].start && address < history[i].end && tsc <= history[i].unloaded)
            return &history[i];
    return NULL;
}

/* Takes the array over. */
static const char *keep_aliases(struct code_map *map, const char **names, const char *short_name) {
    char *text = format_text("%s\n", short_name ?: "");
    for (size_t i = 0; i < arrlenu(names); i++) {
        char *longer = format_text("%s%.*s\n", text, (int)strcspn(names[i], "@"), names[i]);
        free(text);
        text = longer;
    }
    arrfree(names);
    return texts_take(&map->texts, text);
}

static void add_source_frames(struct code_map *map, const struct residence *module, uint64_t pc,
                              struct frame **frames) {
    code_handle handle = names_code_at(map->names, module->file, pc - module->bias);
    const struct code_name *code = names_describe_code(map->names, handle);
    for (uint32_t i = 0; i < code->frame_count; i++) {
        const struct source_frame *source = &code->frames[i];
        struct frame frame = {.pc = pc,
                              .function = map->options.keeps_mangled && source->symbol ? source->symbol
                                                                                       : source->function,
                              .symbol = source->symbol,
                              .module = module->path,
                              .file = source->file,
                              .line = source->line,
                              .is_inlined = i + 1 < code->frame_count};
        if (map->options.finds_aliases)
            frame.aliases = keep_aliases(map, frame.is_inlined ? NULL : names_aliases(map->names, handle),
                                         source->short_name);
        arrput(*frames, frame);
    }
}

static struct frame replacement_frame(struct code_map *map, const struct residence *module, uint64_t pc,
                                      enum check_routine routine) {
    const char *symbol = routine_symbol(routine);
    return (struct frame){.pc = pc,
                          .function = map->options.keeps_mangled ? symbol : texts_symbol(&map->texts, symbol),
                          .symbol = symbol,
                          .module = module && routine < FIRST_STRING_ROUTINE ? module->path : "[memtick]",
                          .is_replacement = true};
}

static bool is_called(const struct frame *frame, const char *symbol) {
    return frame->symbol && strcmp(frame->symbol, symbol) == 0;
}

/* Ends the stack where the C library's start-up code begins. */
static bool trim_below_main(struct frame *frames) {
    struct frame *last = &arrlast(frames);
    if (!is_called(last, "__libc_start_main") && !is_called(last, "__libc_start_call_main"))
        return is_called(last, "main");
    last->function = last->symbol = BELOW_MAIN;
    return true;
}

struct frame *code_map_stack(struct code_map *map, uint32_t space, const struct check_stack *stack) {
    struct frame *frames = NULL;
    for (uint32_t i = 0; i < stack->depth && i < map->options.callers; i++) {
        uint64_t pc = stack->pcs[i];
        const struct residence *module = resident_at(map, space, pc, stack->tsc);
        if (i == 0 && stack->routine != ROUTINE_NONE)
            arrput(frames, replacement_frame(map, module, pc, stack->routine));
        else if (module)
            add_source_frames(map, module, pc, &frames);
        else
            arrput(frames, ((struct frame){.pc = pc, .function = "???"}));
        if (frames && !map->options.shows_below_main && trim_below_main(frames))
            break;
    }
    return frames;
}

static code_handle code_in_stack(struct code_map *map, uint32_t space, const struct check_stack *stack,
                                 uint32_t index) {
    const struct residence *module =
        index < stack->depth ? resident_at(map, space, stack->pcs[index], stack->tsc) : NULL;
    return module ? names_code_at(map->names, module->file, stack->pcs[index] - module->bias) : 0;
}

struct frame *code_map_function(struct code_map *map, uint32_t space, const struct check_stack *stack) {
    struct check_stack start = *stack;
    code_handle code = code_in_stack(map, space, stack, 0);
    uint32_t line = 0;
    start.pcs[0] -= code ? names_offset_in_function(map->names, code, &line) : 0;
    struct frame *frames = code_map_stack(map, space, &start);
    if (arrlenu(frames) > 1)
        arrdeln(frames, 0, arrlenu(frames) - 1);
    if (frames && line)
        frames->line = line;
    return frames;
}

char *code_map_origin_variable(struct code_map *map, uint32_t space, const struct check_origin *origin) {
    bool is_block = origin->kind == ORIGIN_HEAP;
    code_handle code = origin->size ? code_in_stack(map, space, &origin->stack, is_block) : 0;
    struct local_bytes bytes = {origin->offset, origin->size, is_block ? origin->block_size : 0,
                                origin->sp_offset, origin->fp_offset};
    return code && (!is_block || origin->block_size) ? names_describe_local(map->names, code, bytes) : NULL;
}

const char *code_map_variable(struct code_map *map, uint32_t space, uint64_t address, uint64_t *offset) {
    const struct residence *module = resident_at(map, space, address, STILL_LOADED);
    if (!module)
        return NULL;
    struct data_place place = names_data_at(map->names, module->file, address - module->bias);
    const struct object_name *object = names_describe_object(map->names, place.object);
    *offset = address - module->bias - place.start;
    return object->kind == OBJECT_GLOBAL ? object->name : NULL;
}

const char *code_map_warning(const struct code_map *map, size_t index) {
    return names_warning(map->names, index);
}
