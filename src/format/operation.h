/* One operation of a descriptor, and what it computes. This needs no C library. */
#pragma once

#include "format/log.h"

#include <stdbool.h>

enum { VECTOR_ELEMENT_LIMIT = 256 };

/* registers[a] + (registers[b] << shift) + constant */
struct sum {
    uint8_t a, b, shift;
    int64_t constant;
};

static inline struct sum plus(unsigned reg, int64_t constant) {
    return (struct sum){.a = (uint8_t)reg, .b = REGISTER_ZERO, .constant = constant};
}

struct vector_access {
    uint16_t elements;
    uint8_t count; /* the register that holds a smaller number of elements, or REGISTER_ZERO */
    uint8_t layout, mask, index_shift;
    uint8_t mask_register,
        index_register; /* for the translator, which numbers them as the IR does; not stored */
};

struct operation {
    uint8_t code;   /* enum log_operation, without OP_NARROW */
    uint8_t flags;  /* of an access, string or vector; an instruction's branch kind */
    uint8_t target; /* the register that a value or a computation sets */
    bool is_narrow;
    uint32_t size; /* of an instruction, an access, an element or a value; or the logged bytes to skip */
    struct sum sum;
    union {
        struct vector_access vector;
        const uint8_t *code_bytes;
    };
};

/* `b` has been shifted. An access gives its address. */
static inline uint64_t compute(enum log_operation code, uint64_t a, uint64_t b, uint64_t constant) {
    switch (code) {
    case OP_SUBTRACT:
        return a - b + constant;
    case OP_AND:
        return a & (b + constant);
    case OP_SHIFT_RIGHT:
        return a >> constant;
    case OP_SHIFT_SIGNED:
        return (uint64_t)((int64_t)(a + b) >> constant);
    default:
        return a + b + constant;
    }
}

static inline unsigned index_size(const struct vector_access *vector) {
    return vector->layout == VECTOR_INDEX_64 ? 8 : vector->layout == VECTOR_INDEX_32 ? 4 : 0;
}

/* `mask` is as the log holds it, and `size` is an element's. */
static inline bool is_active(const struct vector_access *vector, const uint8_t *mask, uint32_t size,
                             unsigned lane) {
    return vector->mask == MASK_NONE ||
           (vector->mask == MASK_BITS ? mask[lane / 8] >> lane % 8 & 1 : mask[(lane + 1) * size - 1] >> 7);
}

/* From the base, for an active element that comes after `earlier` others. */
static inline uint64_t element_offset(const struct vector_access *vector, const uint8_t *indices,
                                      uint32_t size, unsigned lane, unsigned earlier) {
    typedef int32_t __attribute__((aligned(1), may_alias)) short_index;
    typedef uint64_t __attribute__((aligned(1), may_alias)) long_index;
    switch (vector->layout) {
    case VECTOR_CONTIGUOUS:
        return (uint64_t)lane * size;
    case VECTOR_PACKED:
        return (uint64_t)earlier * size;
    case VECTOR_INDEX_32:
        return (uint64_t)((const short_index *)indices)[lane] << vector->index_shift;
    case VECTOR_INDEX_64:
        return ((const long_index *)indices)[lane] << vector->index_shift;
    default:
        return 0;
    }
}
