#include "output/export/bolt_names.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "elf/symbol_table.h"

#include <gelf.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* A function without a size reaches the next one, or its section's end. */
static uint64_t end_of(Elf *elf, const GElf_Sym *symbol) {
    GElf_Shdr section;
    if (!symbol->st_size && gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section))
        return section.sh_addr + section.sh_size;
    return symbol->st_value + symbol->st_size;
}

static void add_functions(Elf *elf, struct bolt_function **functions) {
    struct symbol_table table = symbol_table_in(elf, SHT_SYMTAB);
    Elf64_Sym symbol;
    for (uint64_t i = 0; symbol_at(&table, i, &symbol); i++) {
        char *name = (char *)symbol_name(&table, &symbol);
        /* A profile has no way to write a name with white space in it. */
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && *name &&
            !strpbrk(name, " \t\r\n"))
            arrput(*functions, ((struct bolt_function){symbol.st_value, end_of(elf, &symbol), name,
                                                       GELF_ST_BIND(symbol.st_info) == STB_LOCAL}));
    }
}

static int by_address(const void *one, const void *other) {
    const struct bolt_function *a = one, *b = other;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : b->is_local - a->is_local;
}

/* Local functions of one name are "name/1", "name/2" and so on, in order of address. */
static void copy_names(struct bolt_function *functions) {
    struct {
        char *key;
        unsigned value;
    } *uses = NULL;
    for (struct bolt_function *function = functions; function != array_end(functions); function++) {
        unsigned number = shget(uses, function->name) + function->is_local;
        shput(uses, function->name, number);
        function->name = function->is_local ? format_text("%s/%u", function->name, number)
                                            : format_text("%s", function->name);
    }
    shfree(uses);
}

struct bolt_function *bolt_functions(Elf *elf) {
    struct bolt_function *functions = NULL;
    add_functions(elf, &functions);
    if (functions) {
        qsort(functions, arrlenu(functions), sizeof *functions, by_address);
        copy_names(functions);
    }
    return functions;
}

const struct bolt_function *bolt_function_at(const struct bolt_function *functions, uint64_t address) {
    size_t low = PARTITION_POINT(i, arrlenu(functions), functions[i].start <= address);
    return low && address < functions[low - 1].end ? &functions[low - 1] : NULL;
}

void bolt_functions_free(struct bolt_function *functions) {
    for (size_t i = 0; i < arrlenu(functions); i++)
        free(functions[i].name);
    arrfree(functions);
}
