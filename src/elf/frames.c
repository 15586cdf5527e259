/* Finds functions in .eh_frame, and landing pads in the exception tables that it points to. */
#include "elf/internal.h"

#include "elf/frame_records.h"

#include <stb_ds.h>

struct walk {
    const struct elf_module *module;
    uint64_t site_budget; /* tables that overlap must not make the work quadratic */
    code_visitor *found;
    void *context;
};

static struct frame_index bytes_meant_for(struct bytes bytes, uint64_t address) {
    return (struct frame_index){bytes.data, bytes.data ? bytes.data + bytes.size : NULL,
                                .displacement = address - (uintptr_t)bytes.data};
}

static struct frame_index find_section(const struct elf_module *module) {
    for (size_t i = 0; i < arrlenu(module->sections); i++)
        if (strcmp(module->sections[i].name, ".eh_frame") == 0)
            return bytes_meant_for(module->sections[i].contents, module->sections[i].header.sh_addr);
    const Elf64_Phdr *segment = module_segment(module, PT_GNU_EH_FRAME);
    if (!segment)
        return (struct frame_index){0};
    struct frame_index header = bytes_meant_for(module_bytes_at(module, segment->p_vaddr), segment->p_vaddr);
    struct scanner in = {header.start, header.end};
    uint64_t address = scan_pointer(&in, (uint8_t)(scan_fixed(&in, 4) >> 8), header.displacement);
    return bytes_meant_for(module_bytes_at(module, address), address);
}

static void visit_landing_pads(struct walk *walk, uint64_t address, uint64_t function) {
    struct frame_index table = bytes_meant_for(module_bytes_at(walk->module, address), address);
    struct scanner in = {table.start, table.end};
    uint8_t base_encoding = scan_u8(&in);
    uint64_t base =
        base_encoding == POINTER_OMITTED ? function : scan_pointer(&in, base_encoding, table.displacement);
    if (scan_u8(&in) != POINTER_OMITTED)
        scan_uleb(&in); /* the offset of the type table */
    uint8_t encoding = scan_u8(&in) & POINTER_FORMAT;
    struct scanner sites = scan_block(&in, scan_uleb(&in));
    for (; scan_remaining(&sites) && !sites.has_failed && walk->site_budget; walk->site_budget--) {
        scan_pointer(&sites, encoding, 0); /* the call site's start */
        scan_pointer(&sites, encoding, 0); /* and length */
        uint64_t pad = scan_pointer(&sites, encoding, 0);
        scan_uleb(&sites); /* the action */
        if (pad && !sites.has_failed)
            walk->found(base + pad, 0, walk->context);
    }
}

void module_visit_frames(struct elf_module *module, code_visitor *found, void *context) {
    module_need_sections(module);
    struct walk walk = {module, module->file.size, found, context};
    struct frame_index section = find_section(module);
    struct frame_description each;
    for (const uint8_t *at = section.start; at && next_frame_description(&section, &at, &each);) {
        /* A signal trampoline's entry starts a byte early, since unwinders look up the return address less
         * one. */
        if (each.size)
            found(each.start + each.is_signal, each.size - each.is_signal, context);
        if (each.size && each.exception_table)
            visit_landing_pads(&walk, each.exception_table, each.start);
    }
}
