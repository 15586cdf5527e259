/* From a variable's address to its DWARF entry, and from an offset in it to a field or an element. */
#include "debuginfo/binary.h"

#include "base/memory.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>

enum { NESTING_LIMIT = 64 };

static bool read_operand(Dwarf_Attribute *location, Dwarf_Op *operation, uint64_t *value) {
    Dwarf_Attribute entry;
    *value = operation->number;
    switch (operation->atom) {
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return dwarf_getlocation_attr(location, operation, &entry) == 0 && dwarf_formaddr(&entry, value) == 0;
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
        return true;
    default:
        return false;
    }
}

static void add_variable(struct binary *binary, Dwarf_Die *variable) {
    Dwarf_Attribute location;
    Dwarf_Op *operations;
    size_t count;
    uint64_t address;
    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &operations, &count) != 0 || count == 0 ||
        !read_operand(&location, operations, &address))
        return;
    bool is_thread_local = count == 2 && (operations[1].atom == DW_OP_form_tls_address ||
                                          operations[1].atom == DW_OP_GNU_push_tls_address);
    if (count == 1 || is_thread_local)
        arrput(binary->variables[is_thread_local],
               ((struct die_span){address, address + 1, *variable, NULL}));
}

static void collect_variables(struct binary *binary, Dwarf_Die *scope, int depth) {
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end && depth < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable)
            add_variable(binary, &die);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
                 tag == DW_TAG_lexical_block)
            collect_variables(binary, &die, depth + 1);
    }
}

Dwarf_Die *binary_variable(struct binary *binary, uint64_t address, bool is_thread_local) {
    binary_await(binary);
    if (!binary->has_variables && binary_dwarf(binary)) {
        binary->has_variables = true;
        Dwarf_Die unit;
        for (Dwarf_CU *cursor = NULL; binary_next_unit(binary, &cursor, &unit);)
            if (unit.cu)
                collect_variables(binary, &unit, 0);
        die_spans_sort(binary->variables[false]);
        die_spans_sort(binary->variables[true]);
    }
    struct die_span *found = die_spans_find(binary->variables[is_thread_local], address);
    return found ? &found->die : NULL;
}

/* The bytes still to be named, within a value of `type`. */
struct part {
    Dwarf_Die type;
    uint64_t offset, size;
    FILE *path;
};

static bool type_of(Dwarf_Die *die, Dwarf_Die *type) {
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Word *value) {
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

static bool fits(const struct part *part, uint64_t start, uint64_t size) {
    return part->offset >= start && part->offset - start < size &&
           part->size <= size - (part->offset - start);
}

/* The standard libraries' wrappers, as in std::atomic's `_M_i`, are no part of what the user declared. */
static bool is_private_name(const char *name) {
    return name[0] == '_' && ((name[1] == 'M' && name[2] == '_') || name[1] == '_');
}

static bool enter_member(struct part *part) {
    Dwarf_Die member, type;
    for (int end = dwarf_child(&part->type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        int tag = dwarf_tag(&member);
        Dwarf_Word start, size;
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || !type_of(&member, &type) ||
            dwarf_aggregate_size(&type, &size) != 0)
            continue;
        if (read_number(&member, DW_AT_data_bit_offset, &start))
            start /= 8, size = 1;
        else if (!read_number(&member, DW_AT_data_member_location, &start))
            continue;
        Dwarf_Die first;
        if (!fits(part, start, size) ||
            (tag == DW_TAG_inheritance && size == 1 && dwarf_child(&type, &first)))
            continue;
        const char *name = dwarf_diename(&member);
        if (name && !is_private_name(name))
            fprintf(part->path, ".%s", name);
        part->type = type;
        part->offset -= start;
        return true;
    }
    return false;
}

static bool dimension_length(Dwarf_Die *dimension, Dwarf_Word *length) {
    if (read_number(dimension, DW_AT_count, length))
        return *length > 0;
    return read_number(dimension, DW_AT_upper_bound, length) && ++*length > 0;
}

static bool enter_element(struct part *part) {
    Dwarf_Word stride, length;
    Dwarf_Die dimension;
    if (dwarf_aggregate_size(&part->type, &stride) != 0)
        return false;
    for (int end = dwarf_child(&part->type, &dimension); !end;
         end = dwarf_siblingof(&dimension, &dimension)) {
        if (!dimension_length(&dimension, &length) || !(stride /= length) ||
            !fits(part, part->offset - part->offset % stride, stride))
            return false;
        fprintf(part->path, "[%" PRIu64 "]", part->offset / stride);
        part->offset %= stride;
    }
    return type_of(&part->type, &part->type);
}

static bool enter(struct part *part) {
    int tag = dwarf_tag(&part->type);
    if (tag == DW_TAG_array_type)
        return enter_element(part);
    return (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) && enter_member(part);
}

char *variable_part(Dwarf_Die *variable, uint64_t offset, uint64_t size) {
    char *text = NULL;
    size_t length;
    struct part part = {.offset = offset, .size = size, .path = allocated(open_memstream(&text, &length))};
    bool is_typed = type_of(variable, &part.type);
    for (int depth = 0; is_typed && depth < NESTING_LIMIT && enter(&part);)
        depth++;
    if (part.offset)
        fprintf(part.path, "+%" PRIu64, part.offset);
    fclose(part.path);
    return allocated(text);
}
