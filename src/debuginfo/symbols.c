/* A binary's symbols and sections, sorted by address. */
#include "base/numbers.h"
#include "debuginfo/binary.h"
#include "elf/symbol_table.h"

#include <gelf.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* Of `malloc`, `__libc_malloc` and `__GI___libc_malloc`, users know the first. */
static uint8_t preference(const GElf_Sym *symbol, const char *name) {
    bool is_old_version = strchr(name, '@') && !strstr(name, "@@");
    int underscores = (int)strspn(name, "_");
    return (uint8_t)((symbol->st_size > 0) << 4 | (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) << 3 |
                     (underscores > 2 ? 0 : 3 - underscores) << 1 | !is_old_version);
}

static enum symbol_kind kind_of(const GElf_Sym *symbol) {
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return SYMBOL_KINDS;
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
    case STT_NOTYPE:
        return SYMBOL_CODE;
    case STT_OBJECT:
        return symbol->st_size ? SYMBOL_DATA : SYMBOL_KINDS;
    case STT_TLS:
        return symbol->st_size ? SYMBOL_TLS : SYMBOL_KINDS;
    default:
        return SYMBOL_KINDS;
    }
}

static bool read_table(struct binary *binary, Elf *elf, GElf_Word type) {
    struct symbol_table table = symbol_table_in(elf, type);
    Elf64_Sym entry;
    for (uint64_t i = 0; symbol_at(&table, i, &entry); i++) {
        enum symbol_kind kind = kind_of(&entry);
        const char *name = symbol_name(&table, &entry);
        /* An exported label says nothing of the unnamed functions after it. */
        if (kind != SYMBOL_KINDS && *name && (entry.st_size || type == SHT_SYMTAB))
            arrput(binary->symbols[kind],
                   ((struct symbol){entry.st_value, entry.st_size, name, preference(&entry, name)}));
    }
    return table.symbols.size;
}

static void read_sections(struct binary *binary) {
    size_t strings;
    if (elf_getshdrstrndx(binary->elf, &strings) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(binary->elf, strings, header.sh_name) : NULL;
        if (name && header.sh_size && (header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC)
            arrput(binary->symbols[SYMBOL_SECTION],
                   ((struct symbol){header.sh_addr, header.sh_size, name, 0}));
    }
}

static int compare(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->preference != b->preference)
        return b->preference - a->preference;
    size_t a_length = strlen(a->name), b_length = strlen(b->name);
    return a_length == b_length ? strcmp(a->name, b->name) : a_length < b_length ? -1 : 1;
}

/* Sorts them, and drops aliases and whatever lies inside another symbol. */
static void make_disjoint(struct symbol *symbols, struct symbol **aliases) {
    if (!symbols)
        return;
    qsort(symbols, arrlenu(symbols), sizeof *symbols, compare);
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(symbols); i++) {
        const struct symbol *last = kept ? &symbols[kept - 1] : NULL;
        if (aliases && last && last->start == symbols[i].start)
            arrput(*aliases, symbols[i]);
        if (last && (last->start == symbols[i].start || symbols[i].start - last->start < last->size))
            continue;
        symbols[kept++] = symbols[i];
    }
    stbds_header(symbols)->length = kept;
}

/* How many start at or before the address. */
static size_t count_up_to(const struct symbol *symbols, uint64_t address) {
    return PARTITION_POINT(i, arrlenu(symbols), symbols[i].start <= address);
}

static const struct symbol *find(const struct symbol *symbols, uint64_t address) {
    size_t low = count_up_to(symbols, address);
    return low && address - symbols[low - 1].start < symbols[low - 1].size ? &symbols[low - 1] : NULL;
}

/* Assembly often gives no sizes. Such a label reaches the next symbol, or the end of its section. */
static void size_labels(struct binary *binary) {
    struct symbol *code = binary->symbols[SYMBOL_CODE];
    for (size_t i = 0; i < arrlenu(code); i++) {
        const struct symbol *section =
            code[i].size ? NULL : find(binary->symbols[SYMBOL_SECTION], code[i].start);
        if (section)
            code[i].size = section->start + section->size - code[i].start;
    }
}

static void load(struct binary *binary) {
    binary->has_symbols = true;
    Elf *file = binary_symbol_file(binary);
    /* The small table leaves out what is exported. */
    if (!read_table(binary, file, SHT_SYMTAB) || file == binary->mini_debug.elf)
        read_table(binary, binary->elf, SHT_DYNSYM);
    read_sections(binary);
    for (size_t kind = 0; kind < SYMBOL_KINDS; kind++)
        make_disjoint(binary->symbols[kind], kind == SYMBOL_CODE ? &binary->aliases : NULL);
    size_labels(binary);
}

const struct symbol *binary_symbol(struct binary *binary, enum symbol_kind kind, uint64_t address) {
    if (!binary->has_symbols && binary_open(binary))
        load(binary);
    return find(binary->symbols[kind], address);
}

const char **binary_aliases(struct binary *binary, uint64_t address) {
    const struct symbol *symbol = binary_symbol(binary, SYMBOL_CODE, address);
    const char **names = NULL;
    if (!symbol)
        return NULL;
    arrput(names, symbol->name);
    for (size_t i = count_up_to(binary->aliases, symbol->start);
         i && binary->aliases[i - 1].start == symbol->start; i--)
        arrput(names, binary->aliases[i - 1].name);
    return names;
}

void binary_narrow(struct binary *binary, enum symbol_kind kind, uint64_t address, uint64_t *start,
                   uint64_t *end) {
    const struct symbol *holder = binary_symbol(binary, kind, address), *symbols = binary->symbols[kind];
    size_t next = count_up_to(symbols, address);
    uint64_t low = holder ? holder->start : next ? symbols[next - 1].start + symbols[next - 1].size : 0;
    uint64_t high = holder                    ? holder->start + holder->size
                    : next < arrlenu(symbols) ? symbols[next].start
                                              : UINT64_MAX;
    *start = low > *start ? low : *start;
    *end = high < *end ? high : *end;
}
