/*
 * The output while it is being made: a copy of the input, with a few words changed, and the rest appended.
 *
 *   input | stub segment | tables segment | symbols, names and section headers | image
 *
 * A table that has to grow is copied to the end, and its old bytes are left unused. Arrays are stb_ds arrays.
 */
#pragma once

#include "abi/rewritten.h"
#include "elf/internal.h"

enum { DRAFT_PAGE = 4096 };

enum file_kind { FILE_LIBRARY, FILE_PROGRAM, FILE_STATIC_PROGRAM };

/* Something appended, or all zero. */
struct part {
    uint64_t offset, address, size;
};

struct draft {
    const struct elf_module *input;
    const char *name;
    struct error *error;
    enum file_kind kind;
    uint8_t *bytes;
    Elf64_Ehdr header;
    Elf64_Shdr *sections;
    Elf64_Dyn *dynamic;     /* without its DT_NULL */
    size_t dynamic_room;    /* how many entries fit where it is */
    uint64_t address_shift; /* from the offset of a new segment's byte to its address */
    struct rewritten stub_header;
    struct part stub, program_headers, preinit_array, relocations, moved_dynamic;
    uint64_t image_section;
};

/* draft.c */
bool read_draft(struct draft *draft);
bool refuse_damaged(const struct draft *draft, const char *what);
struct part append(struct draft *draft, const void *bytes, size_t size, size_t alignment); /* NULL: zeros */
Elf64_Dyn *find_dynamic(const struct draft *draft, int64_t tag);
uint64_t dynamic_value(const struct draft *draft, int64_t tag); /* 0 if absent */
void set_dynamic(struct draft *draft, int64_t tag, uint64_t value);
Elf64_Shdr *find_section(const struct draft *draft, uint32_t type);
void overwrite(struct draft *draft, const uint8_t *in_input, const void *bytes, size_t size);

/* segments.c */
bool begin_segments(struct draft *draft, const uint8_t *stub, size_t size);
void finish_segments(struct draft *draft);

/* hooks.c */
bool hook_start(struct draft *draft);
bool hook_end(struct draft *draft);

/* sections.c */
bool finish_sections(struct draft *draft);

static inline uint64_t align_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}
