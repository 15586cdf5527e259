/* Bytes that grow at their end. All zero is an empty buffer, and `bytes` is for free(). */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *bytes;
    uint32_t size, capacity;
};

/* Makes the capacity at least that, and returns the bytes. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t capacity);

/* Returns the new bytes, for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    if (__builtin_expect(size >= buffer->capacity - buffer->size, 0))
        buffer_reserve(buffer, 2 * (buffer->size + size) + 256);
    buffer->size += (uint32_t)size;
    return buffer->bytes + buffer->size - size;
}

static inline uint8_t *buffer_end(const struct buffer *buffer) {
    return buffer->bytes + buffer->size;
}

static inline void put_bytes(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

static inline void put_u8(struct buffer *buffer, unsigned value) {
    *buffer_extend(buffer, 1) = (uint8_t)value;
}

static inline void put_u32(struct buffer *buffer, uint32_t value) {
    put_bytes(buffer, &value, sizeof value);
}

#define PUT(buffer, ...) \
    put_bytes(buffer, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* LEB128. The unsigned form is also Protocol Buffers' varint. */
void put_uleb(struct buffer *buffer, uint64_t value);
void put_sleb(struct buffer *buffer, int64_t value);
