/* Reads untrusted bytes. A read past the end gives zeros and sets `has_failed`, to be checked once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct scanner {
    const uint8_t *at, *end;
    bool has_failed;
};

static inline struct scanner scanner_over(const void *bytes, size_t size) {
    return (struct scanner){.at = bytes, .end = size ? (const uint8_t *)bytes + size : bytes};
}

static inline size_t scan_remaining(const struct scanner *in) {
    return (size_t)(in->end - in->at);
}

static inline void scan_require(struct scanner *in, bool holds) {
    in->has_failed |= !holds;
}

/* NULL if there are too few. */
static inline const uint8_t *scan_bytes(struct scanner *in, uint64_t size) {
    if (size > scan_remaining(in)) {
        in->has_failed = true;
        return NULL;
    }
    const uint8_t *start = in->at;
    in->at = size ? start + size : start; /* an empty scanner may have no address */
    return start;
}

static inline uint8_t scan_u8(struct scanner *in) {
    scan_require(in, in->at < in->end);
    return in->at < in->end ? *in->at++ : 0;
}

static inline uint64_t scan_leb(struct scanner *in, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = scan_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte >= 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    in->has_failed = true;
    return 0;
}

static inline uint64_t scan_uleb(struct scanner *in) {
    return scan_leb(in, false);
}

/* In two's complement. */
static inline uint64_t scan_sleb(struct scanner *in) {
    return scan_leb(in, true);
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t scan_fixed(struct scanner *in, size_t size) {
    const uint8_t *bytes = scan_bytes(in, size);
    uint64_t value = 0;
    while (bytes && size--)
        value = value << 8 | bytes[size];
    return value;
}

/* The next `size` bytes, by themselves. */
static inline struct scanner scan_block(struct scanner *in, uint64_t size) {
    const uint8_t *bytes = scan_bytes(in, size);
    return in->has_failed ? (struct scanner){in->end, in->end, true} : scanner_over(bytes, size);
}
