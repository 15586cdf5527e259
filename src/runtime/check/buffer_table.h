/* Which arguments of a system call point to memory, and how much. */
#pragma once

#include "runtime/system.h"

enum buffer_shape {
    BUFFER_NONE,
    BUFFER_FIXED,    /* `bytes` */
    BUFFER_BYTES,    /* as many as argument `count` says */
    BUFFER_ARRAY,    /* as many elements of `bytes` as the int in argument `count` says */
    BUFFER_SIZED_AT, /* as many as the int that argument `count` points to says */
    BUFFER_TEXT,
    BUFFER_TEXTS,   /* pointers to texts, up to a NULL */
    BUFFER_VECTOR,  /* struct iovecs, as many as argument `count` says */
    BUFFER_MESSAGE, /* a struct msghdr */
};

struct buffer {
    char name[10];
    uint8_t shape;
    bool is_written;
    uint8_t argument, count;
    uint16_t bytes;
};

struct call_buffers {
    char name[24];
    struct buffer buffers[3];
};

/* NULL for a call that is not in the table. */
const struct call_buffers *buffers_of_call(uint64_t number);
