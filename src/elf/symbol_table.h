/* Reads a table of symbols, wherever in a file or a debug file it lies. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Empty unless all of it is there. */
static inline struct bytes bytes_slice(struct bytes whole, uint64_t offset, uint64_t size) {
    if (!whole.data || offset > whole.size || size > whole.size - offset)
        return (struct bytes){0};
    return (struct bytes){whole.data + offset, size};
}

/* Copies out element `index`, since nothing in a file need be aligned. */
static inline bool bytes_element(struct bytes array, uint64_t index, void *element, size_t size) {
    if (index >= array.size / size)
        return false;
    memcpy(element, array.data + index * size, size);
    return true;
}

struct symbol_table {
    struct bytes symbols, strings;
};

/* Of an SHT_SYMTAB or SHT_DYNSYM section. It is empty if there is none, or if the file is NULL. */
struct Elf;
struct symbol_table symbol_table_in(struct Elf *file, uint32_t type);

/* False past the last. */
static inline bool symbol_at(const struct symbol_table *table, uint64_t index, Elf64_Sym *symbol) {
    return bytes_element(table->symbols, index, symbol, sizeof *symbol);
}

/* "" if it is damaged. */
static inline const char *symbol_name(const struct symbol_table *table, const Elf64_Sym *symbol) {
    bool is_whole = symbol->st_name < table->strings.size && !table->strings.data[table->strings.size - 1];
    return is_whole ? (const char *)table->strings.data + symbol->st_name : "";
}
