/*
 * From an address to its function, line and inlined callers.
 *
 * libdw finds a unit only through .debug_aranges, which clang leaves out, and a function only by walking its
 * whole unit. So units are indexed here, and a unit's functions when it is first asked about.
 */
#include "debuginfo/binary.h"

#include "base/memory.h"
#include "base/text.h"
#include "elf/module.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { NESTING_LIMIT = 256 };

static int compare_spans(const void *left, const void *right) {
    const struct die_span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void die_spans_sort(struct die_span *spans) {
    if (spans)
        qsort(spans, arrlenu(spans), sizeof *spans, compare_spans);
}

static int compare_address(const void *key, const void *element) {
    const uint64_t *address = key;
    const struct die_span *span = element;
    return *address < span->start ? -1 : *address >= span->end;
}

struct die_span *die_spans_find(struct die_span *spans, uint64_t address) {
    return spans ? bsearch(&address, spans, arrlenu(spans), sizeof *spans, compare_address) : NULL;
}

/* The linker leaves the code that it dropped at address 0 or 1. */
static void add_spans(struct die_span **spans, Dwarf_Die *extent, Dwarf_Die *die) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(extent, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            arrput(*spans, ((struct die_span){start, end, *die, NULL}));
}

bool binary_next_unit(struct binary *binary, Dwarf_CU **cursor, Dwarf_Die *unit) {
    Dwarf_Die split;
    uint8_t type;
    if (dwarf_get_units(binary_dwarf(binary), *cursor, cursor, NULL, &type, unit, &split) != 0)
        return false;
    if (type == DW_UT_skeleton && split.cu)
        *unit = split;
    else if (type == DW_UT_skeleton && !binary->shortfall)
        binary->shortfall =
            format_text("has split debug information, so inlined calls and variables' types are not named; "
                        "keep its .dwo files where they were built, as a .dwp package cannot be read");
    return true;
}

static void index_units(struct binary *binary) {
    arrsetcap(binary->units, 1);
    Dwarf_Die unit, skeleton;
    for (Dwarf_CU *cursor = NULL; binary_next_unit(binary, &cursor, &unit);)
        if (unit.cu && dwarf_cu_info(cursor, NULL, NULL, &skeleton, NULL, NULL, NULL, NULL) == 0)
            add_spans(&binary->units, &skeleton, &unit);
    die_spans_sort(binary->units);
}

static void collect_functions(struct die_span **functions, Dwarf_Die *parent, int depth) {
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); !end && depth < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_spans(functions, &die, &die);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            collect_functions(functions, &die, depth + 1);
    }
}

/* A unit has many spans, and they share the one index. */
static struct die_span *functions_of(struct binary *binary, struct die_span *unit) {
    struct die_span *owner = (struct die_span *)int_map_get(&binary->indexed_units, (uintptr_t)unit->die.cu);
    if (owner)
        return owner->functions;
    collect_functions(&unit->functions, &unit->die, 0);
    die_spans_sort(unit->functions);
    int_map_put(&binary->indexed_units, (uintptr_t)unit->die.cu, (uintptr_t)unit);
    return unit->functions;
}

/* Finds the inlined call within `scope` that holds the address. A block need not state its extent. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, Dwarf_Die *found, int depth) {
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end && depth < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
            *found = die;
            return true;
        }
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            find_inlined(&die, address, found, depth + 1))
            return true;
    }
    return false;
}

const char *source_path(struct texts *texts, Dwarf_Die *unit, const char *file) {
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    if (!file || file[0] == '/' || !folder || folder[0] != '/')
        return texts_keep(texts, file);
    return texts_take(texts, format_text("%s/%s", folder, starts_with(file, "./") ? file + 2 : file));
}

/* In C, a linkage name is an internal alias such as __GI_memcpy. */
static struct source_frame frame_of(struct texts *texts, Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    const char *linkage = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    if (linkage && linkage[0] == '_' && (linkage[1] == 'Z' || linkage[1] == 'R'))
        return (struct source_frame){texts_symbol(texts, linkage), .symbol = texts_keep(texts, linkage),
                                     .short_name = texts_keep(texts, dwarf_diename(function))};
    const char *name = texts_keep(texts, dwarf_diename(function));
    return (struct source_frame){name ? name : texts_keep(texts, "[unnamed]"), .symbol = name};
}

static void locate_call(struct texts *texts, Dwarf_Die *unit, Dwarf_Die *call, struct source_frame *caller) {
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        caller->file = source_path(texts, unit, dwarf_filesrc(files, file, NULL, NULL));
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0)
        caller->line = (uint32_t)line;
}

/* Or NULL. */
static struct die_span *unit_at(struct binary *binary, uint64_t address) {
    if (!binary->units && binary_dwarf(binary))
        index_units(binary);
    return die_spans_find(binary->units, address);
}

void binary_index(struct binary *binary, uint64_t address) {
    struct die_span *unit = unit_at(binary, address);
    if (!unit)
        return;
    functions_of(binary, unit);
    dwarf_getsrc_die(&unit->die, address);
}

Dwarf_Die *binary_function(struct binary *binary, uint64_t address) {
    binary_await(binary);
    struct die_span *unit = unit_at(binary, address);
    struct die_span *function = unit ? die_spans_find(functions_of(binary, unit), address) : NULL;
    return function ? &function->die : NULL;
}

/* DWARF lists first the part that a function starts in, so it comes before a symbol, which may be a cold
 * part's. */
uint64_t binary_function_start(struct binary *binary, uint64_t address) {
    Dwarf_Die *function = binary_function(binary, address);
    Dwarf_Addr base, start, end;
    if (function && dwarf_ranges(function, 0, &base, &start, &end) > 0)
        return start;
    const struct symbol *symbol = binary_symbol(binary, SYMBOL_CODE, address);
    return symbol ? symbol->start : address;
}

/* Optimised code may have several rows for one address, of which the others are its first statements'. */
uint32_t binary_first_line(struct binary *binary, uint64_t address) {
    struct die_span *unit = unit_at(binary, address);
    Dwarf_Lines *rows;
    size_t count;
    if (!unit || dwarf_getsrclines(&unit->die, &rows, &count) != 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr start;
        bool ends;
        int line;
        if (!dwarf_lineaddr(row, &start) && start == address && !dwarf_lineendsequence(row, &ends) && !ends &&
            !dwarf_lineno(row, &line))
            return (uint32_t)line;
    }
    return 0;
}

static void read_dwarf(struct binary *binary, struct texts *texts, uint64_t address,
                       struct source_frame **frames) {
    struct die_span *unit = unit_at(binary, address);
    if (!unit)
        return;
    struct die_span *function = die_spans_find(functions_of(binary, unit), address);
    if (function) {
        Dwarf_Die scope = function->die;
        **frames = frame_of(texts, &scope);
        while (arrlen(*frames) < NESTING_LIMIT && find_inlined(&scope, address, &scope, 0)) {
            locate_call(texts, &unit->die, &scope, *frames);
            arrput(*frames, (struct source_frame){0});
            memmove(*frames + 1, *frames, (arrlenu(*frames) - 1) * sizeof **frames);
            **frames = frame_of(texts, &scope);
        }
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        (*frames)->file = source_path(texts, &unit->die, dwarf_linesrc(row, NULL, NULL));
        (*frames)->line = (uint32_t)line;
    }
}

/* .eh_frame gives the start even of a stripped function, so that its instructions share a name. */
static const char *name_by_address(struct binary *binary, struct texts *texts, uint64_t address) {
    struct address_range function;
    if (binary->layout && elf_module_function(binary->layout, address, &function))
        address = function.start;
    return texts_take(texts, format_text("%s+%#" PRIx64, basename(binary->path), address));
}

struct source_frame *binary_frames(struct binary *binary, struct texts *texts, uint64_t address) {
    struct source_frame *frames = NULL;
    arrput(frames, (struct source_frame){0});
    binary_await(binary);
    read_dwarf(binary, texts, address, &frames);
    const struct symbol *symbol = binary_symbol(binary, SYMBOL_CODE, address);
    struct source_frame *outermost = &arrlast(frames);
    if (symbol) {
        outermost->function = texts_symbol(texts, symbol->name);
        outermost->symbol =
            texts_take(texts, format_text("%.*s", (int)strcspn(symbol->name, "@"), symbol->name));
    } else if (!outermost->function) {
        outermost->function = name_by_address(binary, texts, address);
    }
    return frames;
}
