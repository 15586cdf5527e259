/* How the host tells the runtime what an allocator's arguments mean: the `argument` of a HOOK_ALLOCATOR. */
#pragma once

#include <stdint.h>

enum { ARGUMENT_LIMIT = 6, SIZE_OF_TEXT = 7, FIXED_SIZE_LIMIT = 1 << 20 };

/* Arguments are numbered from 1, and 0 is none. With a block and no size it frees; with both it resizes. */
union allocator_signature {
    uint32_t packed;
    struct {
        uint32_t size : 3;          /* or SIZE_OF_TEXT, for one that returns a string */
        uint32_t count : 3;         /* multiplies the size */
        uint32_t block : 3;         /* the one that it is given back */
        uint32_t family : 2;        /* enum allocator_family */
        uint32_t stores_result : 1; /* through its first argument, and returns 0 */
        uint32_t fixed_size : 20;   /* in place of `size` */
    };
};
