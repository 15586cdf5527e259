/* Which arguments of a system call point to memory, and how much. */
#pragma once

#include "engine/runtime/system.h"

struct thread;

enum buffer_shape {
    BUFFER_NONE,
    BUFFER_FIXED,    /* `bytes` */
    BUFFER_BYTES,    /* `bytes`, and as many more as argument `count` says */
    BUFFER_ARRAY,    /* as many elements of `bytes` as the int in argument `count` says */
    BUFFER_BITS,     /* as many bits as that says */
    BUFFER_PAGES,    /* a byte for each page of as many bytes as that says */
    BUFFER_SIZED_AT, /* as many as the int that argument `count` points to says */
    BUFFER_ADDRESS,  /* a socket's, of as many bytes as argument `count` says */
    BUFFER_TEXT,     /* of at most `bytes`, unless that is 0 */
    BUFFER_TEXTS,    /* pointers to texts, up to a NULL */
    BUFFER_VECTOR,   /* struct iovecs, as many as argument `count` says */
    BUFFER_MESSAGE,  /* a struct msghdr */
    BUFFER_MESSAGES, /* struct mmsghdrs, as many as argument `count` says */
};

enum buffer_use {
    BUFFER_IS_READ,
    BUFFER_IS_WRITTEN,
    BUFFER_IS_FILLED,  /* written, as far as the call's result says */
    BUFFER_IS_UPDATED, /* read, and then written */
};

struct buffer {
    char name[20];
    uint8_t shape;
    uint8_t use;
    uint8_t argument, count;
    uint16_t bytes;
    uint32_t unread; /* of each element's first 32 pairs of bytes, those that may be undefined */
};

static inline bool is_output(const struct buffer *buffer) {
    return buffer->use == BUFFER_IS_WRITTEN || buffer->use == BUFFER_IS_FILLED;
}

struct call_buffers {
    char name[24];
    struct buffer buffers[4];
    bool is_guess; /* the argument may be no pointer at all */
};

/* NULL for a call that has none, or is not known. The result may lie in `room`. */
const struct call_buffers *buffers_of_call(uint64_t number, const uint64_t *arguments,
                                           struct call_buffers *room);

/* After a call that succeeded: visits what a vector or messages led the kernel to. False for another shape.
 */
typedef void transfer_visitor(struct thread *thread, const void *address, uint64_t size, bool is_written);
bool visit_transfers(struct thread *thread, const struct buffer *buffer, const uint64_t *arguments,
                     uint64_t result, transfer_visitor *visit);
