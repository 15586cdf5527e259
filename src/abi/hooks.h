/* Functions at whose entry the runtime steps in. The supervisor finds them by name when a module is loaded.
 */
#pragma once

#include <stdint.h>

enum hook_kind {
    HOOK_WINDOW,           /* --only-in */
    HOOK_ALLOCATOR,        /* the argument is a union allocator_signature */
    HOOK_STDIO,            /* fwrite, which may be writing a JIT's names */
    HOOK_HEAP_CHOICE,      /* mi_heap_set_default */
    HOOK_CHECK_ALLOCATOR,  /* the argument is a union allocator_signature */
    HOOK_CHECK_UNFOLLOWED, /* an allocator that the checker does not stand in for */
    HOOK_CHECK_RESOLVER,   /* the argument is an enum check_routine */
    HOOK_CHECK_EXIT,
    /* These only tell the heap checker something, and are dropped as the module loads. */
    HOOK_NOTE_IMPORT, /* the argument is an enum replacement_import */
    HOOK_NOTE_OWN_OPERATORS,
    HOOK_NOTE_C_LIBRARY, /* with malloc, or else with no heap at all */
    HOOK_KINDS,
};

struct hook {
    uint64_t address;  /* link-time */
    uint64_t argument; /* the kind's own */
    uint32_t kind;
};

enum { MODULE_HOOK_LIMIT = 2048 };
