#include "base/buffer.h"

#include "base/memory.h"

uint8_t *buffer_reserve(struct buffer *buffer, size_t capacity) {
    if (capacity > UINT32_MAX)
        out_of_memory();
    if (capacity > buffer->capacity || !buffer->bytes) {
        buffer->bytes = reallocate(buffer->bytes, capacity, 1);
        buffer->capacity = (uint32_t)capacity;
    }
    return buffer->bytes;
}

void put_uleb(struct buffer *buffer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_u8(buffer, (value & 0x7f) | 0x80);
    put_u8(buffer, (unsigned)value);
}

void put_sleb(struct buffer *buffer, int64_t value) {
    for (; value >= 0x40 || value < -0x40; value >>= 7)
        put_u8(buffer, (value & 0x7f) | 0x80);
    put_u8(buffer, value & 0x7f);
}
