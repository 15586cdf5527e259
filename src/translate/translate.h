/* Turns original code into a unit. Translations share nothing, so any number can run at once. */
#pragma once

#include "abi/unit.h"
#include "elf/module.h"

/* Addresses are link-time addresses in a module, and run-time addresses in anonymous code. */
struct source {
    uint64_t pc;                /* must become an entry */
    uint32_t flavour;           /* enum flavour */
    struct address_range range; /* the unit's instructions start within it */
    const uint8_t *bytes;       /* from the range's start */
    size_t available;           /* may go past the range's end */
    struct elf_module *module;  /* NULL for anonymous code */
    bool whole_function;        /* the range is one function: take all that can be found of it */
    /* Optional. A branch to an existing entry becomes a link, instead of a second translation. */
    bool (*is_translated)(void *context, uint64_t pc);
    void *context;
};

enum translation_status {
    TRANSLATED,
    INSTRUCTION_UNKNOWN,     /* the one at pc can be stepped over natively, but not described */
    INSTRUCTION_UNSUPPORTED, /* nothing can be followed past it */
    INSTRUCTION_TRUNCATED,   /* it runs off the end of the bytes */
};

struct translation {
    struct unit_header *unit;
    uint32_t blocks;
    uint32_t *origin_references, *data_references; /* stb_ds arrays: offsets of 32-bit displacements */
};

/* A module's units count pcs from the start of its code. An anonymous unit is ready to run anywhere. */
enum translation_status translate(const struct source *source, struct translation *translation);

/* Fixes a module's unit, once, to the distances from its header to its origin and to its data. */
void translation_place(struct translation *translation, int64_t origin, int32_t data);

void translation_free(struct translation *translation);
