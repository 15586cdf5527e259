/* What a translation starts from, and what it gives. */
#pragma once

#include "abi/unit.h"
#include "elf/module.h"

/* Addresses are link-time addresses in a module, and run-time addresses in anonymous code. */
struct source {
    uint64_t pc;                /* must become an entry */
    uint32_t mode;              /* enum mode */
    struct address_range range; /* the unit's instructions start within it */
    const uint8_t *bytes;       /* from the range's start */
    size_t available;           /* may go past the range's end */
    struct elf_module *module;  /* NULL for anonymous code */
    bool whole_function;        /* the range is one function: take all that can be found of it */
    uint8_t stepwise;           /* enum stepwise_flag, for a stored unit of MODE_STEPWISE */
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
