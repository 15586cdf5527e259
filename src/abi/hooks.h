/* Functions at whose entry the runtime steps in. The host finds them by name when a module is loaded. */
#pragma once

#include <stdint.h>

enum hook_kind {
    HOOK_WINDOW,    /* --only-in */
    HOOK_ALLOCATOR, /* the argument is a union allocator_signature */
    HOOK_STDIO,     /* fwrite, which may be writing a JIT's names */
    HOOK_KINDS,
};

struct hook {
    uint64_t address; /* link-time */
    uint32_t kind;
    uint32_t argument; /* the kind's own */
};

enum { MODULE_HOOK_LIMIT = 2048 };
