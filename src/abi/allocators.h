/* How the supervisor tells the runtime what an allocator's function does: the `argument` of its hooks. */
#pragma once

#include <stdint.h>

enum { ARGUMENT_LIMIT = 6, FIXED_SIZE_LIMIT = 1 << 20 };
enum { SIZE_OF_TEXT = 7, PAGE_ALIGNED = 7 }; /* in place of an argument's number */

enum allocator_action {
    ACTION_BY_ARGUMENTS, /* with a size it allocates, with a block it frees, and with both it resizes */
    ACTION_EXPAND,       /* resizes in place, or returns NULL */
    ACTION_FIT,          /* resizes in place as far as it can, and returns the size */
    ACTION_MEASURE,      /* returns the block's usable size */
    ACTION_RECOGNISE,    /* returns 1 for a block of its own */
    ACTION_SUMMARISE,    /* mallinfo, whose fields have `fixed_size` bytes */
    ACTION_DESTROY_HEAP, /* frees all blocks of `heap` */
    ACTION_MERGE_HEAP,   /* hands them to the default heap */
    ACTION_CHOOSE_HEAP,  /* makes it the thread's default, and returns the one before */
};

/* Arguments are numbered from 1, and 0 is none. */
union allocator_signature {
    uint64_t packed;
    struct {
        uint32_t size : 3;          /* or SIZE_OF_TEXT, for one that copies a string */
        uint32_t count : 3;         /* multiplies the size; or limits the string's length */
        uint32_t block : 3;         /* the one that it is given back */
        uint32_t family : 2;        /* enum allocator_family */
        uint32_t stores_result : 1; /* through its first argument, and returns 0 */
        uint32_t fixed_size : 20;   /* in place of `size` */

        uint32_t action : 4;     /* enum allocator_action */
        uint32_t heap : 3;       /* one of the library's, whose blocks can be freed all at once */
        uint32_t alignment : 3;  /* or PAGE_ALIGNED */
        uint32_t offset : 3;     /* of the byte that is to be aligned */
        uint32_t flags : 3;      /* jemalloc's */
        uint32_t known_size : 3; /* of the block that it frees */
        uint32_t zeroes : 1;
        /* The rest is for the heap checker. */
        uint32_t routine : 7;        /* enum check_routine */
        uint32_t shares_library : 1; /* with functions whose blocks stay the library's */
        uint32_t is_ambiguous : 1;   /* it is several functions at one address */
        uint32_t is_own : 1;         /* an operator of the program's, which runs as written */
    };
};
