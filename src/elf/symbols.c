/* Symbols: .dynsym through the loader's hash tables, and .symtab through an index of our own. */
#include "elf/internal.h"

#include "base/memory.h"
#include "elf/spelling.h"

#include <stb_ds.h>
#include <xxhash.h>

struct gnu_hash {
    uint32_t first_symbol;
    struct bytes buckets, chains;
};

struct search {
    const struct elf_module *module;
    const char *name;
    size_t size; /* with the terminator */
    bool by_source_name;
    struct elf_symbol *matches; /* stb_ds array */
};

static bool word_at(struct bytes words, uint64_t index, uint32_t *word) {
    return bytes_element(words, index, word, sizeof *word);
}

static bool read_gnu_hash(const struct elf_module *module, struct gnu_hash *hash) {
    struct bytes table = module_dynamic_table(module, DT_GNU_HASH, DT_NULL);
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } header;
    if (!bytes_element(table, 0, &header, sizeof header))
        return false;
    uint64_t offset = sizeof header + header.filter_words * sizeof(uint64_t);
    hash->first_symbol = header.first_symbol;
    hash->buckets = bytes_slice(table, offset, header.bucket_count * sizeof(uint32_t));
    offset += hash->buckets.size;
    hash->chains = bytes_slice(table, offset, table.size - offset);
    return hash->buckets.size > 0;
}

/* The index after the last symbol of the chain that starts at `index`. */
static uint64_t chain_end(const struct gnu_hash *hash, uint64_t index) {
    uint32_t word = 0;
    while (!(word & 1) && word_at(hash->chains, index - hash->first_symbol, &word))
        index++;
    return index;
}

static uint64_t count_dynamic_symbols(const struct elf_module *module) {
    struct gnu_hash hash;
    uint32_t word = 0, last = 0;
    if (!read_gnu_hash(module, &hash))
        return word_at(module_dynamic_table(module, DT_HASH, DT_NULL), 1, &word) ? word : 0;
    for (size_t i = 0; word_at(hash.buckets, i, &word); i++)
        last = word > last ? word : last;
    return last ? chain_end(&hash, last) : 0;
}

static struct symbol_table dynamic_table(const struct elf_module *module) {
    return (struct symbol_table){module_dynamic_table(module, DT_SYMTAB, DT_NULL),
                                 module_dynamic_table(module, DT_STRTAB, DT_STRSZ)};
}

static uint64_t capacity(const struct symbol_table *table) {
    return table->symbols.size / sizeof(Elf64_Sym);
}

static bool read_definition(const struct symbol_table *table, uint64_t index, Elf64_Sym *symbol) {
    if (!symbol_at(table, index, symbol))
        return false;
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (type == STT_NOTYPE || type == STT_OBJECT || type == STT_FUNC || type == STT_GNU_IFUNC);
}

static void visit_table(const struct symbol_table *table, uint64_t count, code_visitor *found,
                        void *context) {
    Elf64_Sym symbol;
    for (uint64_t i = 0; i < count && i < capacity(table); i++)
        if (read_definition(table, i, &symbol) && ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)
            found(symbol.st_value, symbol.st_size, context);
}

void module_visit_symbols(struct elf_module *module, code_visitor *found, void *context) {
    struct symbol_table dynamic = dynamic_table(module);
    module_need_sections(module);
    visit_table(&dynamic, count_dynamic_symbols(module), found, context);
    visit_table(&module->full_table, UINT64_MAX, found, context);
}

static bool has_name(const struct search *search, struct bytes strings, uint64_t offset) {
    struct bytes name =
        bytes_slice(strings, offset, search->by_source_name ? strings.size - offset : search->size);
    if (name.data && search->by_source_name)
        return memchr(name.data, '\0', name.size) && symbol_is_named((const char *)name.data, search->name);
    return name.data && memcmp(name.data, search->name, search->size) == 0;
}

/* A file's own symbols follow its name. Those that the linker made local are hidden, or follow an empty
 * name. Where the names have been stripped, only a static program is likely to have the second kind. */
static bool is_private(const struct elf_module *module, const struct symbol_table *table, uint64_t index,
                       Elf64_Sym symbol) {
    if (ELF64_ST_BIND(symbol.st_info) != STB_LOCAL || ELF64_ST_VISIBILITY(symbol.st_other) != STV_DEFAULT)
        return false;
    while (index-- && symbol_at(table, index, &symbol))
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE)
            return symbol.st_name < table->strings.size && table->strings.data[symbol.st_name];
    return !elf_module_is_static(module);
}

static void try_symbol(struct search *search, const struct symbol_table *table, uint64_t index) {
    Elf64_Sym symbol;
    if (!read_definition(table, index, &symbol) || !has_name(search, table->strings, symbol.st_name))
        return;
    for (size_t i = 0; i < arrlenu(search->matches); i++)
        if (search->matches[i].address == symbol.st_value)
            return;
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    struct elf_symbol match = {symbol.st_value, symbol.st_size, type == STT_FUNC || type == STT_GNU_IFUNC,
                               type == STT_GNU_IFUNC, is_private(search->module, table, index, symbol)};
    arrput(search->matches, match);
}

static void search_dynamic(const struct elf_module *module, struct search *search) {
    struct symbol_table table = dynamic_table(module);
    struct gnu_hash hash;
    uint32_t first = 0;
    uint64_t end = 0;
    if (read_gnu_hash(module, &hash)) {
        uint32_t code = 5381;
        for (const char *letter = search->name; *letter; letter++)
            code = code * 33 + (uint8_t)*letter;
        word_at(hash.buckets, code % (hash.buckets.size / sizeof first), &first);
        end = first ? chain_end(&hash, first) : 0;
    } else {
        end = count_dynamic_symbols(module);
    }
    for (uint64_t i = first; i < end && i < capacity(&table); i++)
        try_symbol(search, &table, i);
}

/* Only a name's start is hashed, which bounds the work for each symbol. */
static size_t bucket_of(const struct elf_module *module, const char *name, size_t room) {
    return XXH3_64bits(name, strnlen(name, room < 64 ? room : 64)) % module->bucket_count;
}

static void build_index(struct elf_module *module) {
    module_need_sections(module);
    const struct symbol_table *table = &module->named_table;
    uint32_t count = (uint32_t)capacity(table);
    module->bucket_count = count / 4 + 1;
    module->buckets = allocate(module->bucket_count, sizeof *module->buckets);
    module->chains = allocate(count, sizeof *module->chains);
    Elf64_Sym symbol;
    for (uint32_t i = 1; i < count; i++) {
        if (!read_definition(table, i, &symbol) || symbol.st_name >= table->strings.size)
            continue;
        size_t bucket = bucket_of(module, (const char *)table->strings.data + symbol.st_name,
                                  table->strings.size - symbol.st_name);
        module->chains[i] = module->buckets[bucket];
        module->buckets[bucket] = i;
    }
}

static void report_matches(struct search *search,
                           void (*found)(const struct elf_symbol *symbol, void *context), void *context) {
    for (size_t i = 0; i < arrlenu(search->matches); i++)
        found(&search->matches[i], context);
    arrfree(search->matches);
}

void elf_module_find_source_name(struct elf_module *module, const char *name,
                                 void (*found)(const struct elf_symbol *symbol, void *context),
                                 void *context) {
    struct search search = {module, name, .by_source_name = true};
    struct symbol_table dynamic = dynamic_table(module);
    module_need_sections(module);
    for (uint64_t i = 0, count = count_dynamic_symbols(module); i < count && i < capacity(&dynamic); i++)
        try_symbol(&search, &dynamic, i);
    for (uint64_t i = 0; i < capacity(&module->named_table); i++)
        try_symbol(&search, &module->named_table, i);
    report_matches(&search, found, context);
}

void elf_module_find_symbol(struct elf_module *module, const char *name,
                            void (*found)(const struct elf_symbol *symbol, void *context), void *context) {
    struct search search = {module, name, .size = strlen(name) + 1};
    search_dynamic(module, &search);
    module_need(module, TABLE_SYMBOL_INDEX, build_index);
    for (uint32_t i = module->buckets[bucket_of(module, name, search.size)]; i; i = module->chains[i])
        try_symbol(&search, &module->named_table, i);
    report_matches(&search, found, context);
}
