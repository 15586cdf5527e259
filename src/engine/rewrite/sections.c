/* Describes what was added or moved in section headers and symbols, for debuggers and other tools. */
#include "engine/rewrite/draft.h"

#include <stb_ds.h>

struct growing {
    size_t section;
    uint8_t *bytes;
};

static void place(Elf64_Shdr *section, struct part part) {
    section->sh_offset = part.offset;
    section->sh_addr = section->sh_flags & SHF_ALLOC ? part.address : 0;
    section->sh_size = part.size;
}

static uint32_t add_bytes(struct growing *table, const void *bytes, size_t size) {
    size_t start = arrlenu(table->bytes);
    if (size)
        memcpy(arraddnptr(table->bytes, size), bytes, size);
    return (uint32_t)start;
}

static uint32_t add_name(struct growing *table, const char *name) {
    return add_bytes(table, name, strlen(name) + 1);
}

static bool copy_section(const struct draft *draft, size_t index, uint32_t type, struct growing *table) {
    const Elf64_Shdr *section = index < draft->input->header.e_shnum ? &draft->sections[index] : NULL;
    struct bytes contents =
        section ? bytes_slice(draft->input->file, section->sh_offset, section->sh_size) : (struct bytes){0};
    if (!contents.size || section->sh_type != type)
        return refuse_damaged(draft, "symbols or section names");
    table->section = index;
    add_bytes(table, contents.data, contents.size);
    return true;
}

static void write_table(struct draft *draft, struct growing *table) {
    place(&draft->sections[table->section],
          append(draft, table->bytes, arrlenu(table->bytes), sizeof(uint64_t)));
}

static size_t add_section(struct draft *draft, struct growing *names, const char *name, Elf64_Shdr section,
                          struct part part) {
    section.sh_name = add_name(names, name);
    place(&section, part);
    arrput(draft->sections, section);
    return arrlenu(draft->sections) - 1;
}

static void describe_relocations(struct draft *draft, struct growing *names) {
    const Elf64_Shdr *symbols = find_section(draft, SHT_DYNSYM);
    for (Elf64_Shdr *section = draft->sections; section <= &arrlast(draft->sections); section++)
        if (section->sh_type == SHT_RELA && section->sh_addr == module_dynamic(draft->input, DT_RELA) &&
            section->sh_size + sizeof(Elf64_Rela) == draft->relocations.size)
            return place(section, draft->relocations);
    add_section(draft, names, ".rela.memtick",
                (Elf64_Shdr){.sh_type = SHT_RELA,
                             .sh_flags = SHF_ALLOC,
                             .sh_link = symbols ? (uint32_t)(symbols - draft->sections) : 0,
                             .sh_addralign = sizeof(uint64_t),
                             .sh_entsize = sizeof(Elf64_Rela)},
                draft->relocations);
}

static void describe_tables(struct draft *draft, struct growing *names) {
    if (draft->preinit_array.size)
        add_section(draft, names, ".preinit_array",
                    (Elf64_Shdr){.sh_type = SHT_PREINIT_ARRAY,
                                 .sh_flags = SHF_ALLOC | SHF_WRITE,
                                 .sh_addralign = sizeof(uint64_t),
                                 .sh_entsize = sizeof(uint64_t)},
                    draft->preinit_array);
    if (draft->relocations.size)
        describe_relocations(draft, names);
    if (draft->moved_dynamic.size && find_section(draft, SHT_DYNAMIC))
        place(find_section(draft, SHT_DYNAMIC), draft->moved_dynamic);
}

/* Tools that find a .symtab look no further, so a stripped file's new one starts with its dynamic symbols. */
static bool open_symbols(struct draft *draft, struct growing *names, struct growing *symbols,
                         struct growing *strings) {
    const Elf64_Shdr *full = find_section(draft, SHT_SYMTAB),
                     *old = full ? full : find_section(draft, SHT_DYNSYM);
    if (old && (!copy_section(draft, (size_t)(old - draft->sections), old->sh_type, symbols) ||
                !copy_section(draft, old->sh_link, SHT_STRTAB, strings)))
        return false;
    if (!old) {
        add_bytes(symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
        add_name(strings, "");
    }
    Elf64_Shdr header = {.sh_type = SHT_SYMTAB,
                         .sh_info = old ? old->sh_info : 1,
                         .sh_addralign = sizeof(uint64_t),
                         .sh_entsize = sizeof(Elf64_Sym)};
    if (!full)
        symbols->section = add_section(draft, names, ".symtab", header, (struct part){0});
    if (!full || strings->section == names->section)
        strings->section =
            add_section(draft, names, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB}, (struct part){0});
    draft->sections[symbols->section].sh_link = (uint32_t)strings->section;
    return true;
}

static bool add_symbols(struct draft *draft, struct growing *names, size_t stub_section) {
    const struct rewritten *stub = &draft->stub_header;
    const struct {
        const char *name;
        uint32_t start, end;
    } hooks[] = {{"memtick_init", stub->start_hook, stub->start_link},
                 {"memtick_fini", stub->end_hook, stub->only_return + 1}};
    struct growing symbols = {0}, strings = {0};
    bool is_open = open_symbols(draft, names, &symbols, &strings);
    for (size_t i = 0; is_open && i < sizeof hooks / sizeof *hooks; i++) {
        Elf64_Sym symbol = {.st_name = add_name(&strings, hooks[i].name),
                            .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                            .st_shndx = (uint16_t)stub_section,
                            .st_value = draft->stub.address + hooks[i].start,
                            .st_size = hooks[i].end - hooks[i].start};
        add_bytes(&symbols, &symbol, sizeof symbol);
    }
    if (is_open) {
        write_table(draft, &symbols);
        write_table(draft, &strings);
    }
    arrfree(symbols.bytes);
    arrfree(strings.bytes);
    return is_open;
}

static bool describe_additions(struct draft *draft, struct growing *names) {
    Elf64_Shdr code = {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR, .sh_addralign = 16};
    const uint64_t header = sizeof draft->stub_header; /* which would mislead a disassembler */
    struct part text = {draft->stub.offset + header, draft->stub.address + header, draft->stub.size - header};
    add_section(draft, names, ".memtick.header",
                (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = sizeof header},
                (struct part){draft->stub.offset, draft->stub.address, header});
    size_t stub = add_section(draft, names, ".memtick.text", code, text);
    describe_tables(draft, names);
    if (!add_symbols(draft, names, stub))
        return false;
    size_t image = add_section(draft, names, REWRITTEN_IMAGE_SECTION,
                               (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = 1}, (struct part){0});
    write_table(draft, names);
    size_t count = arrlenu(draft->sections);
    draft->header.e_shoff =
        append(draft, draft->sections, count * sizeof(Elf64_Shdr), sizeof(uint64_t)).offset;
    draft->header.e_shnum = (uint16_t)count;
    draft->image_section = draft->header.e_shoff + image * sizeof(Elf64_Shdr);
    return true;
}

/* A file without section headers gets none, since a few would mislead tools more than none do. */
bool finish_sections(struct draft *draft) {
    struct growing names = {0};
    bool is_done = !draft->sections || (copy_section(draft, draft->header.e_shstrndx, SHT_STRTAB, &names) &&
                                        describe_additions(draft, &names));
    arrfree(names.bytes);
    return is_done;
}
