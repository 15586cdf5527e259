/* Finds functions in .eh_frame, and landing pads in the exception tables that it points to. libdw splits the
 * section into entries, and leaves their encoded pointers to us. */
#include "elf/internal.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stb_ds.h>
#include <stdlib.h>

struct cursor {
    struct bytes rest;
    uint64_t address; /* of rest.data */
    bool failed;
};

/* What a common information entry says of the functions that refer to it. */
struct common {
    Dwarf_Off offset;
    uint8_t address_encoding, table_encoding;
    bool is_signal_frame;
};

struct walk {
    const struct elf_module *module;
    struct cursor section;
    struct common *commons; /* stb_ds array, by offset */
    uint64_t site_budget;   /* tables that overlap must not make the work quadratic */
    code_visitor *found;
    void *context;
};

static struct cursor cursor_at(const struct elf_module *module, uint64_t address) {
    return (struct cursor){module_bytes_at(module, address), address, false};
}

static inline uint64_t read_fixed(struct cursor *cursor, size_t size) {
    uint64_t value = 0;
    if (!bytes_element(cursor->rest, 0, &value, size)) {
        cursor->failed = true;
        return 0;
    }
    cursor->rest = (struct bytes){cursor->rest.data + size, cursor->rest.size - size};
    cursor->address += size;
    return value;
}

static uint64_t read_leb128(struct cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_fixed(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

static uint64_t read_number(struct cursor *cursor, uint8_t encoding) {
    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
        return read_leb128(cursor, false);
    case DW_EH_PE_sleb128:
        return read_leb128(cursor, true);
    case DW_EH_PE_udata2:
        return read_fixed(cursor, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)read_fixed(cursor, 2);
    case DW_EH_PE_udata4:
        return read_fixed(cursor, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)read_fixed(cursor, 4);
    default:
        return read_fixed(cursor, 8);
    }
}

static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding) {
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? cursor->address : 0;
    uint64_t value = read_number(cursor, encoding);
    return value ? base + value : 0;
}

static uint8_t read_byte(struct cursor *cursor) {
    return (uint8_t)read_fixed(cursor, 1);
}

static struct cursor find_section(const struct elf_module *module) {
    for (size_t i = 0; i < arrlenu(module->sections); i++)
        if (strcmp(module->sections[i].name, ".eh_frame") == 0)
            return (struct cursor){module->sections[i].contents, module->sections[i].header.sh_addr, false};
    const Elf64_Phdr *index = module_segment(module, PT_GNU_EH_FRAME);
    if (!index)
        return (struct cursor){0};
    struct cursor header = cursor_at(module, index->p_vaddr);
    uint8_t encoding = (uint8_t)(read_fixed(&header, 4) >> 8);
    return cursor_at(module, read_pointer(&header, encoding));
}

static struct cursor part_of(const struct cursor *section, const uint8_t *start, size_t size) {
    uint64_t offset = (uintptr_t)start - (uintptr_t)section->rest.data;
    return (struct cursor){bytes_slice(section->rest, offset, size), section->address + offset, false};
}

static void add_common(struct walk *walk, Dwarf_Off offset, const Dwarf_CIE *entry) {
    struct common common = {offset, DW_EH_PE_absptr, DW_EH_PE_omit, false};
    struct cursor data = part_of(&walk->section, entry->augmentation_data, entry->augmentation_data_size);
    for (const char *letter = entry->augmentation; *letter; letter++) {
        if (*letter == 'R')
            common.address_encoding = read_byte(&data);
        else if (*letter == 'L')
            common.table_encoding = read_byte(&data);
        else if (*letter == 'P')
            read_pointer(&data, read_byte(&data));
        else if (*letter == 'S')
            common.is_signal_frame = true;
    }
    if (!data.failed)
        arrput(walk->commons, common);
}

static int compare_common(const void *offset, const void *common) {
    Dwarf_Off one = *(const Dwarf_Off *)offset, other = ((const struct common *)common)->offset;
    return (one > other) - (one < other);
}

static void visit_landing_pads(struct walk *walk, uint64_t table, uint64_t function) {
    struct cursor cursor = cursor_at(walk->module, table);
    uint8_t base_encoding = read_byte(&cursor);
    uint64_t base = base_encoding == DW_EH_PE_omit ? function : read_pointer(&cursor, base_encoding);
    if (read_byte(&cursor) != DW_EH_PE_omit)
        read_leb128(&cursor, false); /* the offset of the type table */
    uint8_t encoding = read_byte(&cursor);
    uint64_t size = read_leb128(&cursor, false);
    cursor.rest = bytes_slice(cursor.rest, 0, size);
    for (; cursor.rest.size && !cursor.failed && walk->site_budget; walk->site_budget--) {
        read_number(&cursor, encoding); /* the call site's start */
        read_number(&cursor, encoding); /* and length */
        uint64_t pad = read_number(&cursor, encoding);
        read_leb128(&cursor, false); /* the action */
        if (pad && !cursor.failed)
            walk->found(base + pad, 0, walk->context);
    }
}

static void visit_function(struct walk *walk, const Dwarf_FDE *entry) {
    const struct common *common = walk->commons
                                      ? bsearch(&entry->CIE_pointer, walk->commons, arrlenu(walk->commons),
                                                sizeof *walk->commons, compare_common)
                                      : NULL;
    if (!common)
        return;
    struct cursor cursor = part_of(&walk->section, entry->start, (size_t)(entry->end - entry->start));
    uint64_t start = read_pointer(&cursor, common->address_encoding);
    uint64_t size = read_number(&cursor, common->address_encoding);
    if (cursor.failed || size == 0)
        return;
    /* A signal trampoline's entry starts a byte early, since unwinders look up the return address less one.
     */
    walk->found(start + common->is_signal_frame, size - common->is_signal_frame, walk->context);
    if (common->table_encoding == DW_EH_PE_omit)
        return;
    read_leb128(&cursor, false); /* the size of what follows */
    uint64_t table = read_pointer(&cursor, common->table_encoding);
    if (table && !cursor.failed)
        visit_landing_pads(walk, table, start);
}

void module_visit_frames(struct elf_module *module, code_visitor *found, void *context) {
    module_need_sections(module);
    struct walk walk = {module, find_section(module), NULL, module->file.size, found, context};
    Elf_Data data = {
        .d_buf = (void *)walk.section.rest.data, .d_type = ELF_T_BYTE, .d_size = walk.section.rest.size};
    for (Dwarf_Off offset = 0, next = 0; offset < data.d_size; offset = next) {
        Dwarf_CFI_Entry entry;
        int result = dwarf_next_cfi(module->header.e_ident, &data, true, offset, &next, &entry);
        if (result > 0 || next <= offset)
            break;
        if (result == 0 && dwarf_cfi_cie_p(&entry))
            add_common(&walk, offset, &entry.cie);
        else if (result == 0)
            visit_function(&walk, &entry.fde);
    }
    arrfree(walk.commons);
}
