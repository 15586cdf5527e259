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
    bool names_bit_fields; /* by the first that starts in the byte */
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
        if (!part->names_bit_fields && dwarf_hasattr(&member, DW_AT_bit_size))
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

/* `type` may be NULL. A rough name may be of a bit-field beside the bytes, and ends with what offset is left.
 */
static char *part_of_type(Dwarf_Die *type, uint64_t offset, uint64_t size, bool is_rough) {
    char *text = NULL;
    size_t length;
    struct part part = {.offset = offset,
                        .size = size,
                        .names_bit_fields = is_rough,
                        .path = allocated(open_memstream(&text, &length))};
    part.type = type ? *type : (Dwarf_Die){0};
    for (int depth = 0; type && depth < NESTING_LIMIT && enter(&part);)
        depth++;
    if (part.offset && is_rough)
        fprintf(part.path, "+%" PRIu64, part.offset);
    fclose(part.path);
    return allocated(text);
}

char *variable_part(Dwarf_Die *variable, uint64_t offset, uint64_t size) {
    Dwarf_Die type;
    return part_of_type(type_of(variable, &type) ? &type : NULL, offset, size, true);
}

/* ---- Local variables ---- */

struct local_search {
    struct local_query query;
    Dwarf_Die *function;
    char *name;
    unsigned matches;
};

/* Of a location that is one operation, from the CFA. */
static bool frame_offset(const struct local_search *search, Dwarf_Die *die, unsigned name, int64_t *offset) {
    const struct local_query *query = &search->query;
    Dwarf_Attribute attribute;
    Dwarf_Op *operation;
    size_t count;
    if (!dwarf_attr(die, name, &attribute) ||
        dwarf_getlocation_addr(&attribute, query->address, &operation, &count, 1) != 1 || count != 1)
        return false;
    bool is_base = name == DW_AT_frame_base;
    unsigned reg = (unsigned)(operation->atom - (is_base ? DW_OP_reg0 : DW_OP_breg0));
    *offset = reg == query->stack_pointer   ? query->bytes.sp_offset
              : reg == query->frame_pointer ? query->bytes.fp_offset
                                            : 0;
    bool is_known =
        *offset || (is_base ? operation->atom == DW_OP_call_frame_cfa
                            : operation->atom == DW_OP_fbreg &&
                                  frame_offset(search, search->function, DW_AT_frame_base, offset));
    *offset += is_base ? 0 : (int64_t)operation->number;
    return is_known;
}

static char *name_in_frame(const struct local_search *search, Dwarf_Die *variable, Dwarf_Die *type) {
    struct local_bytes bytes = search->query.bytes;
    int64_t start;
    Dwarf_Word size;
    if (!frame_offset(search, variable, DW_AT_location, &start) || dwarf_aggregate_size(type, &size) != 0 ||
        !fits(&(struct part){.offset = (uint64_t)(bytes.offset - start), bytes.size}, 0, size))
        return NULL;
    char *part = part_of_type(type, (uint64_t)(bytes.offset - start), bytes.size, false);
    char *name = format_text("%s%s", dwarf_diename(variable), part);
    free(part);
    return name;
}

/* A pointer that is declared on the line of the allocation, to something that fills the block, is its own. */
static char *name_in_block(const struct local_search *search, Dwarf_Die *variable, Dwarf_Die *type) {
    struct local_bytes bytes = search->query.bytes;
    int line;
    Dwarf_Die target;
    Dwarf_Word size;
    if (dwarf_decl_line(variable, &line) != 0 || (uint32_t)line != search->query.line ||
        dwarf_tag(type) != DW_TAG_pointer_type || !type_of(type, &target) ||
        dwarf_aggregate_size(&target, &size) != 0 || !size || bytes.block_size % size ||
        (uint64_t)bytes.offset >= bytes.block_size || (uint64_t)bytes.offset % size + bytes.size > size)
        return NULL;
    char *part = part_of_type(&target, (uint64_t)bytes.offset % size, bytes.size, false);
    const char *pointer = dwarf_diename(variable);
    char *name = bytes.block_size > size || *part == '['
                     ? format_text("%s[%" PRIu64 "]%s", pointer, (uint64_t)bytes.offset / size, part)
                 : *part ? format_text("%s->%s", pointer, part + 1)
                         : format_text("*%s", pointer);
    free(part);
    return name;
}

static void search_scope(struct local_search *search, Dwarf_Die *scope, int depth) {
    Dwarf_Die die, type;
    for (int end = dwarf_child(scope, &die); !end && depth < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        char *name = NULL;
        if (tag == DW_TAG_variable && dwarf_diename(&die) && type_of(&die, &type))
            name = (search->query.bytes.block_size ? name_in_block : name_in_frame)(search, &die, &type);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 dwarf_haspc(&die, search->query.address) > 0)
            search_scope(search, &die, depth + 1);
        if (name && !search->matches++)
            search->name = name;
        else
            free(name);
    }
}

char *binary_local(struct binary *binary, struct local_query query) {
    struct local_search search = {query, binary_function(binary, query.address)};
    if (search.function)
        search_scope(&search, search.function, 0);
    if (search.matches == 1)
        return search.name;
    free(search.name);
    return NULL;
}
