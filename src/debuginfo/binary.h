/* One ELF file of a run, read only as far as names are asked of it. Addresses are as linked. */
#pragma once

#include "base/int_map.h"
#include "debuginfo/inflate.h"
#include "debuginfo/source_frame.h"
#include "debuginfo/texts.h"
#include "memtick/memtick.h"

#include <elfutils/libdw.h>
#include <pthread.h>

struct symbol {
    uint64_t start, size;
    const char *name;   /* as the linker has it */
    uint8_t preference; /* decides between aliases */
};

enum symbol_kind { SYMBOL_CODE, SYMBOL_DATA, SYMBOL_TLS, SYMBOL_SECTION, SYMBOL_KINDS };

struct die_span {
    uint64_t start, end;
    Dwarf_Die die;
    struct die_span *functions; /* of a compilation unit, once it has been asked about */
};

struct binary {
    const char *path;
    uint8_t content_hash[16];
    Elf *held;      /* mapped when it was loaded, in case it is deleted later; not yet checked */
    void *contents; /* if its record brought them */
    size_t contents_size;
    bool may_download;

    bool is_opened, has_symbols, has_dwarf, has_variables;
    char *problem;   /* why it cannot be used */
    char *shortfall; /* why it has no source lines, though it has debug information */
    char *debug_path;
    Elf *elf, *debug_elf;
    struct unpacked_elf mini_debug, inflated; /* its .gnu_debugdata, and its DWARF */
    Dwarf *dwarf;
    Elf *shared_elf; /* what dwz has moved to a file of its own */
    Dwarf *shared_dwarf;
    struct elf_module *layout;
    struct symbol *symbols[SYMBOL_KINDS]; /* stb_ds arrays, sorted, like those below */
    struct symbol *aliases;               /* the other names of functions */
    struct die_span *units;
    struct int_map indexed_units;  /* from a Dwarf_CU to the span that holds its functions */
    struct die_span *variables[2]; /* ordinary, thread-local */
    uint64_t tls_size;             /* the room that those take below the thread pointer */

    /* While it has a reader, all that concerns DWARF is that thread's. */
    bool was_read_ahead, has_reader;
    pthread_t reader;
    uint64_t *foreseen; /* an stb_ds array: addresses of code that will be asked about */
};

struct binary *binary_create(const struct memtick_record *module, const char *path, bool hold);
void binary_destroy(struct binary *binary);

/* Checks that the file is the one that ran, and finds its debug file. If not, sets `problem`. */
bool binary_open(struct binary *binary);
Dwarf *binary_dwarf(struct binary *binary);

/* Of an open one: the file that has its .symtab, if any. */
Elf *binary_symbol_file(struct binary *binary);

uint64_t binary_tls_size(struct binary *binary);

/* read_ahead.c: waits for any reader. */
void binary_await(struct binary *binary);

/* symbols.c */
const struct symbol *binary_symbol(struct binary *binary, enum symbol_kind kind, uint64_t address);

const char **binary_aliases(struct binary *binary, uint64_t address); /* of a function; an stb_ds array */

/* Narrows [start, end) to the symbol around `address`, or else to the gap between two. */
void binary_narrow(struct binary *binary, enum symbol_kind kind, uint64_t address, uint64_t *start,
                   uint64_t *end);

/* lines.c: a new stb_ds array, innermost first, never empty. */
struct source_frame *binary_frames(struct binary *binary, struct texts *texts, uint64_t address);
void binary_index(struct binary *binary, uint64_t address);          /* does the slow part of that */
Dwarf_Die *binary_function(struct binary *binary, uint64_t address); /* not one that is inlined; or NULL */
uint64_t binary_function_start(struct binary *binary, uint64_t address); /* or the address itself */
uint32_t binary_first_line(struct binary *binary, uint64_t address);     /* or 0; after the one above */
void die_spans_sort(struct die_span *spans);
struct die_span *die_spans_find(struct die_span *spans, uint64_t address);
const char *source_path(struct texts *texts, Dwarf_Die *unit, const char *file);
bool binary_next_unit(struct binary *binary, Dwarf_CU **cursor, Dwarf_Die *unit);

/* variables.c */
Dwarf_Die *binary_variable(struct binary *binary, uint64_t address, bool is_thread_local);

/* Such as ".slots[3].hits"; empty for the whole variable. The caller frees it. */
char *variable_part(Dwarf_Die *variable, uint64_t offset, uint64_t size);

struct local_query {
    uint64_t address;
    uint32_t line; /* of that */
    struct local_bytes bytes;
    unsigned stack_pointer, frame_pointer; /* as DWARF numbers them */
};

/* Such as "options.retries", or NULL. The caller frees it. */
char *binary_local(struct binary *binary, struct local_query query);
