/* A place in the source. Inlining gives one instruction several. */
#pragma once

#include <stdint.h>

struct source_frame {
    const char *function;   /* demangled, without parameters; else like "libz.so.1+0x3a10", or "0x7f00c0de" */
    const char *file;       /* NULL if unknown */
    uint32_t line;          /* 0 if unknown */
    const char *symbol;     /* the function as the linker knows it; NULL if unknown */
    const char *short_name; /* without its namespace or class, where that differs; or NULL */
};

/* Some bytes of a function's frame, or of a block that the function allocates. */
struct local_bytes {
    int64_t offset; /* from the frame's CFA, or the block's start */
    uint64_t size;
    uint64_t block_size;          /* 0 for a frame */
    int64_t sp_offset, fp_offset; /* where the frame's pointers are, from its CFA; 0 if unknown */
};
