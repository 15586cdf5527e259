/* Words for the objects that data.c finds, and for their parts. */
#include "names/state.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static Dwarf_Die *variable_of(const struct object *object) {
    if (!object->symbol || object->kind == OBJECT_MODULE)
        return NULL;
    return binary_variable(object->binary, object->symbol->start, object->kind == OBJECT_TLS);
}

static void describe_variable(struct names *names, const struct object *object, struct object_name *name) {
    name->name = texts_symbol(&names->texts, object->symbol->name);
    Dwarf_Die *variable = variable_of(object), unit;
    int line;
    if (variable && dwarf_diecu(variable, &unit, NULL, NULL) && dwarf_decl_line(variable, &line) == 0) {
        name->file = source_path(&names->texts, &unit, dwarf_decl_file(variable));
        name->line = (uint32_t)line;
    }
}

static char *describe_allocation(struct names *names, const char *what, struct object_name *name) {
    struct call_site site = names_call_site(names, name->stack);
    name->module = site.code->module;
    name->file = site.frame->file;
    name->line = site.frame->line;
    return format_text("%s from %s", what, site.frame->function);
}

static char *describe_other(struct names *names, const struct object *object, struct object_name *name) {
    switch (object->kind) {
    case OBJECT_MODULE:
        return format_text("%s of %s", object->symbol ? object->symbol->name : "data",
                           name->module ? basename(name->module) : "");
    case OBJECT_HEAP:
        return describe_allocation(names, "heap block", name);
    case OBJECT_STACK:
    case OBJECT_TLS:
        if (!object->thread)
            return format_text("stacks and TLS of ended threads");
        return format_text("%s of thread %" PRIu32, object->kind == OBJECT_TLS ? "TLS" : "stack",
                           object->tid);
    case OBJECT_MAPPING:
        return object->path ? format_text("mapping of %s", object->path)
                            : describe_allocation(names, "mapping", name);
    default:
        return format_text("other memory");
    }
}

const struct object_name *names_describe_object(struct names *names, object_handle object) {
    struct object *entry = &names->objects[object];
    if (entry->name)
        return entry->name;
    struct object_name *name = entry->name = allocate(1, sizeof *name);
    *name = (struct object_name){entry->kind, .module = entry->binary ? entry->binary->path : NULL,
                                 .stack = entry->stack, entry->is_backing};
    if (entry->binary)
        warn_if_unusable(names, entry->binary);
    if (entry->symbol && entry->kind != OBJECT_MODULE)
        describe_variable(names, entry, name);
    else
        name->name = texts_take(&names->texts, describe_other(names, entry, name));
    return name;
}

const char *names_describe_part(struct names *names, object_handle object, uint64_t offset, uint64_t size) {
    const char *whole = names_describe_object(names, object)->name;
    Dwarf_Die *variable = variable_of(&names->objects[object]);
    if (!variable)
        return offset && object ? texts_take(&names->texts, format_text("%s+%" PRIu64, whole, offset))
                                : whole;
    char *part = variable_part(variable, offset, size);
    const char *text = texts_take(&names->texts, format_text("%s%s", whole, part));
    free(part);
    return text;
}
