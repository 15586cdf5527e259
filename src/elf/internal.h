/* Shared by the files of src/elf. The loader needs only program headers, so everything that comes from
 * sections is optional, and a damaged table counts as an absent one. */
#pragma once

#include "elf/module.h"
#include "elf/symbol_table.h"
#include "ir/architecture.h"

#include <pthread.h>
#include <stdatomic.h>

struct section {
    const char *name;
    Elf64_Shdr header;
    struct bytes contents;
};

/* The parts of a module that are built at first use. */
enum table { TABLE_SECTIONS, TABLE_SYMBOL_INDEX, TABLE_FUNCTIONS, TABLE_SEEDS, TABLE_COUNT };

struct elf_module {
    struct bytes file;
    enum file_owner { FILE_ALLOCATED, FILE_MAPPED, FILE_BORROWED } owner;
    Elf64_Ehdr header;
    const struct architecture *architecture;
    Elf64_Phdr *segments;
    struct address_range span, code;
    struct bytes stub; /* of a rewritten file */

    pthread_mutex_t lock;
    atomic_bool built[TABLE_COUNT];
    struct section *sections;        /* stb_ds array */
    struct address_range *text;      /* stb_ds array: the executable sections, or else segments */
    struct symbol_table full_table;  /* .symtab */
    struct symbol_table named_table; /* that, or a debug file's, which has no say in translation */
    uint32_t *buckets, *chains;      /* hash index of named_table */
    size_t bucket_count;
    struct address_range *functions; /* stb_ds array; sorted and disjoint */
    uint64_t *entries;               /* stb_ds array: the seeds met while listing functions */
    uint64_t *seeds;                 /* stb_ds array */
};

static inline bool range_holds(struct address_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* module.c */
void module_need(struct elf_module *module, enum table table, void (*build)(struct elf_module *module));
struct bytes module_bytes_at(const struct elf_module *module, uint64_t address);
const Elf64_Phdr *module_segment(const struct elf_module *module, uint32_t type);
uint64_t module_dynamic(const struct elf_module *module, int64_t tag); /* 0 if absent */
struct bytes module_dynamic_table(const struct elf_module *module, int64_t address_tag, int64_t size_tag);

/* sections.c */
void module_need_sections(struct elf_module *module);
const struct address_range *module_text_at(const struct elf_module *module, uint64_t address);

/* symbols.c and frames.c: each calls `found` for every range of code that it knows, of size 0 for a
 * bare entry point. */
typedef void code_visitor(uint64_t address, uint64_t size, void *context);
void module_visit_symbols(struct elf_module *module, code_visitor *found, void *context);
void module_visit_frames(struct elf_module *module, code_visitor *found, void *context);

/* functions.c */
void module_need_functions(struct elf_module *module);
