/* What the translator needs to know of one ELF file. Addresses are link-time virtual addresses. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct address_range {
    uint64_t start, end;
};

struct Elf;
struct elf_module;

/* Quick: reads only the headers. `name` is for messages. The descriptor stays the caller's. Refuses what is
 * not a whole x86-64 executable or shared object. */
struct elf_module *elf_module_open(int fd, const char *name, struct error *error);
struct elf_module *elf_module_from_memory(const void *bytes, size_t size, const char *name,
                                          struct error *error);            /* copies the bytes */
struct elf_module *elf_module_over_memory(const void *bytes, size_t size); /* which must outlive it */
void elf_module_close(struct elf_module *module);

bool elf_module_is_fixed(const struct elf_module *module);             /* ET_EXEC */
struct address_range elf_module_span(const struct elf_module *module); /* all loads, page-aligned */
struct address_range elf_module_code(const struct elf_module *module); /* hull of the executable loads */

/* The path in PT_INTERP, or NULL. The module owns it. */
const char *elf_module_interpreter(const struct elf_module *module);

const char *elf_module_soname(const struct elf_module *module); /* or NULL */
bool elf_module_is_static(const struct elf_module *module);     /* it needs no library */

/* The file's bytes from `address` to the end of its segment's contents, or NULL. */
const uint8_t *elf_module_bytes(const struct elf_module *module, uint64_t address, size_t *available);

const uint8_t *elf_module_file(const struct elf_module *module, size_t *size);

/* The segment that `memtick rewrite` added, or NULL. It does not count as the module's code. */
const uint8_t *elf_module_stub(const struct elf_module *module, size_t *size);

/* The calls below build their tables at first use, and are safe from several threads. */

/* The address of the section with this name, or 0. */
uint64_t elf_module_section(struct elf_module *module, const char *name);
uint64_t elf_module_section_offset(struct elf_module *module, const char *name); /* in the file, or 0 */

/* The function around `address`, by .eh_frame and sized symbols. For code that neither covers, returns false
 * and the range between the neighbouring functions. Never leaves the executable segment. */
bool elf_module_function(struct elf_module *module, uint64_t address, struct address_range *function);

/* Sorted, distinct addresses in `range` that are likely to be reached indirectly or from another function:
 * function starts, symbols, the entry point, initialisers, PLT entries and their lazy-binding halves, landing
 * pads, and code addresses held in data (relocated, or plain words in a fixed module). The module owns them.
 */
const uint64_t *elf_module_seeds(struct elf_module *module, struct address_range range, size_t *count);

/* Where a symbol stands for an indirect function's PLT entry, gives its resolver; else 0. */
uint64_t elf_module_resolver_behind(struct elf_module *module, uint64_t address);

/* Whether it has a .symtab. If not, the searches below can use another file's, which must outlive the module.
 */
bool elf_module_has_symbols(struct elf_module *module);
void elf_module_take_symbols(struct elf_module *module, struct Elf *file);

/* Calls `found` for each definition of `name` in .symtab or .dynsym. Quick where only .dynsym exists. */
struct elf_symbol {
    uint64_t address, size;
    bool is_function, is_ifunc;
    bool is_private; /* to one source file */
};
void elf_module_find_symbol(struct elf_module *module, const char *name,
                            void (*found)(const struct elf_symbol *symbol, void *context), void *context);

/* Likewise, but also by the name in the source: see elf/spelling.h. It goes through every symbol. */
void elf_module_find_source_name(struct elf_module *module, const char *name,
                                 void (*found)(const struct elf_symbol *symbol, void *context),
                                 void *context);
