/* Lists the sections, and with them tells code from the data that shares its segment. */
#include "elf/internal.h"

#include <libelf.h>
#include <stb_ds.h>

/* Far above any linked file; it keeps searches of the list short. */
enum { MOST_SECTIONS = 4096 };

__attribute__((constructor)) static void start_libelf(void) {
    elf_version(EV_CURRENT);
}

static const char *string_at(struct bytes strings, size_t offset) {
    bool is_whole = offset < strings.size && strings.data[strings.size - 1] == 0;
    return is_whole ? (const char *)strings.data + offset : "";
}

static void list_sections(struct elf_module *module) {
    Elf *elf = elf_memory((char *)module->file.data, module->file.size);
    size_t count = 0, names = 0;
    if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names) != 0 || count > MOST_SECTIONS)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const void *header = elf64_getshdr(elf_getscn(elf, i));
        struct section section = {.name = ""};
        if (header)
            memcpy(&section.header, header, sizeof section.header);
        if (section.header.sh_type != SHT_NOBITS)
            section.contents = bytes_slice(module->file, section.header.sh_offset, section.header.sh_size);
        arrput(module->sections, section);
    }
    for (size_t i = 0; i < count && names < count; i++)
        module->sections[i].name =
            string_at(module->sections[names].contents, module->sections[i].header.sh_name);
    elf_end(elf);
}

static void add_text(struct elf_module *module, uint64_t start, uint64_t size) {
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const Elf64_Phdr *load = &module->segments[i];
        uint64_t offset = start - load->p_vaddr;
        if (load->p_type == PT_LOAD && (load->p_flags & PF_X) && offset < load->p_memsz && size &&
            size <= load->p_memsz - offset) {
            arrput(module->text, ((struct address_range){start, start + size}));
            return;
        }
    }
}

static void build_sections(struct elf_module *module) {
    list_sections(module);
    size_t count = arrlenu(module->sections);
    for (size_t i = 0; i < count; i++) {
        const Elf64_Shdr *header = &module->sections[i].header;
        if (header->sh_flags & SHF_EXECINSTR)
            add_text(module, header->sh_addr, header->sh_size);
        if (header->sh_type == SHT_SYMTAB && header->sh_link < count)
            module->full_table = (struct symbol_table){module->sections[i].contents,
                                                       module->sections[header->sh_link].contents};
    }
    module->named_table = module->full_table;
    if (module->text)
        return;
    for (size_t i = 0; i < module->header.e_phnum; i++)
        if (module->segments[i].p_type == PT_LOAD)
            add_text(module, module->segments[i].p_vaddr, module->segments[i].p_memsz);
}

void module_need_sections(struct elf_module *module) {
    module_need(module, TABLE_SECTIONS, build_sections);
}

static const struct section *section_named(struct elf_module *module, const char *name) {
    module_need_sections(module);
    for (size_t i = 0; i < arrlenu(module->sections); i++)
        if (strcmp(module->sections[i].name, name) == 0)
            return &module->sections[i];
    return NULL;
}

uint64_t elf_module_section(struct elf_module *module, const char *name) {
    const struct section *section = section_named(module, name);
    return section ? section->header.sh_addr : 0;
}

uint64_t elf_module_section_offset(struct elf_module *module, const char *name) {
    const struct section *section = section_named(module, name);
    return section ? section->header.sh_offset : 0;
}

uint64_t elf_module_resolver_behind(struct elf_module *module, uint64_t address) {
    uint8_t code[PLT_PREFIX_SIZE];
    if (!address || !bytes_element(module_bytes_at(module, address), 0, code, sizeof code))
        return 0;
    uint64_t slot = module->architecture->plt_slot(code, address);
    module_need_sections(module);
    Elf64_Rela entry;
    for (size_t i = 0; i < arrlenu(module->sections); i++)
        for (size_t j = 0; module->sections[i].header.sh_type == SHT_RELA &&
                           bytes_element(module->sections[i].contents, j, &entry, sizeof entry);
             j++)
            if (slot && entry.r_offset == slot &&
                ELF64_R_TYPE(entry.r_info) == module->architecture->resolver_relocation)
                return (uint64_t)entry.r_addend;
    return 0;
}

bool elf_module_has_symbols(struct elf_module *module) {
    module_need_sections(module);
    return module->named_table.symbols.size;
}

static struct bytes contents_of(Elf_Scn *section) {
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? (struct bytes){data->d_buf, data->d_size} : (struct bytes){0};
}

struct symbol_table symbol_table_in(Elf *file, uint32_t type) {
    for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_type == type)
            return (struct symbol_table){contents_of(section),
                                         contents_of(elf_getscn(file, header->sh_link))};
    }
    return (struct symbol_table){0};
}

void elf_module_take_symbols(struct elf_module *module, Elf *file) {
    module_need_sections(module);
    module->named_table = symbol_table_in(file, SHT_SYMTAB);
}

const struct address_range *module_text_at(const struct elf_module *module, uint64_t address) {
    if (!range_holds(module->code, address))
        return NULL;
    for (size_t i = 0; i < arrlenu(module->text); i++)
        if (range_holds(module->text[i], address))
            return &module->text[i];
    return NULL;
}
