/* Guesses where control enters the code. A wrong guess costs space and a missed one a request at run time;
 * neither changes a result. */
#include "elf/internal.h"

#include "base/numbers.h"
#include "base/sort.h"
#include "base/text.h"

#include <stb_ds.h>

static void add_seed(struct elf_module *module, uint64_t address) {
    if (module_text_at(module, address))
        arrput(module->seeds, address);
}

static void add_word_at(struct elf_module *module, uint64_t address) {
    uint64_t word = 0;
    if (bytes_element(module_bytes_at(module, address), 0, &word, sizeof word))
        add_seed(module, word);
}

static void add_relocations(struct elf_module *module, struct bytes table) {
    Elf64_Rela entry;
    for (size_t i = 0; bytes_element(table, i, &entry, sizeof entry); i++) {
        uint64_t type = ELF64_R_TYPE(entry.r_info);
        if (type == module->architecture->relative_relocation ||
            type == module->architecture->resolver_relocation)
            add_seed(module, (uint64_t)entry.r_addend);
        else if (type == module->architecture->plt_relocation)
            add_word_at(module, entry.r_offset); /* holds the lazy half of its PLT entry */
    }
}

/* An even entry is an address, and an odd one a bitmap of the 63 words that follow. */
static void add_packed_relocations(struct elf_module *module, struct bytes table) {
    uint64_t entry = 0, next = 0;
    for (size_t i = 0; bytes_element(table, i, &entry, sizeof entry); i++) {
        if (!(entry & 1)) {
            add_word_at(module, entry);
            next = entry + sizeof entry;
            continue;
        }
        for (uint64_t bits = entry >> 1; bits; bits &= bits - 1)
            add_word_at(module, next + (unsigned)__builtin_ctzll(bits) * sizeof entry);
        next += 63 * sizeof entry;
    }
}

/* `budget` keeps the work linear when damaged headers make many parts cover the same bytes. */
static void add_plain_words(struct elf_module *module, struct bytes data, uint64_t address, size_t *budget) {
    size_t padding = -address % sizeof(uint64_t);
    struct bytes words = bytes_slice(data, padding, data.size - padding);
    uint64_t word = 0;
    for (size_t i = 0; *budget && bytes_element(words, i, &word, sizeof word); i++, --*budget)
        add_seed(module, word);
}

static bool may_hold_pointers(const struct section *section) {
    uint32_t type = section->header.sh_type;
    return (section->header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
           !starts_with(section->name, ".eh_frame") &&
           (type == SHT_PROGBITS || type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY ||
            type == SHT_PREINIT_ARRAY);
}

static void add_fixed_data(struct elf_module *module) {
    size_t budget = module->file.size;
    for (size_t i = 0; i < arrlenu(module->sections); i++)
        if (may_hold_pointers(&module->sections[i]))
            add_plain_words(module, module->sections[i].contents, module->sections[i].header.sh_addr,
                            &budget);
    for (size_t i = 0; !module->sections && i < module->header.e_phnum; i++) {
        const Elf64_Phdr *load = &module->segments[i];
        if (load->p_type == PT_LOAD && !(load->p_flags & PF_X))
            add_plain_words(module, module_bytes_at(module, load->p_vaddr), load->p_vaddr, &budget);
    }
}

static void add_linkage_tables(struct elf_module *module) {
    size_t budget = module->file.size;
    for (size_t i = 0; i < arrlenu(module->sections); i++) {
        const struct section *section = &module->sections[i];
        if (!starts_with(section->name, ".plt") && strcmp(section->name, ".iplt") != 0)
            continue;
        uint64_t given =
            section->header.sh_entsize ? section->header.sh_entsize : section->header.sh_addralign;
        size_t step = given == 8 ? 8 : 16;
        for (size_t offset = 0; budget && offset < section->contents.size; offset += step, budget--)
            add_seed(module, section->header.sh_addr + offset);
    }
}

static void build_seeds(struct elf_module *module) {
    module_need_functions(module);
    module->seeds = module->entries;
    module->entries = NULL;
    for (size_t i = 0; i < arrlenu(module->functions); i++)
        arrput(module->seeds, module->functions[i].start);
    add_seed(module, module->header.e_entry);
    add_seed(module, module_dynamic(module, DT_INIT));
    add_seed(module, module_dynamic(module, DT_FINI));
    add_linkage_tables(module);
    add_relocations(module, module_dynamic_table(module, DT_RELA, DT_RELASZ));
    add_relocations(module, module_dynamic_table(module, DT_JMPREL, DT_PLTRELSZ));
    add_packed_relocations(module, module_dynamic_table(module, DT_RELR, DT_RELRSZ));
    if (elf_module_is_fixed(module))
        add_fixed_data(module);
    size_t count = sort_distinct(module->seeds, arrlenu(module->seeds));
    arrsetlen(module->seeds, count);
}

static size_t count_below(const struct elf_module *module, uint64_t address) {
    return PARTITION_POINT(i, arrlenu(module->seeds), module->seeds[i] < address);
}

const uint64_t *elf_module_seeds(struct elf_module *module, struct address_range range, size_t *count) {
    module_need(module, TABLE_SEEDS, build_seeds);
    size_t first = count_below(module, range.start), end = count_below(module, range.end);
    *count = end > first ? end - first : 0;
    return module->seeds ? module->seeds + first : NULL;
}
