/* Parses and checks the operations of a unit's descriptor: see format/log.h. */
#pragma once

#include "format/bytes.h"
#include "format/log.h"

enum { BLOCK_EXIT_LIMIT = 128, BLOCK_OPERATION_LIMIT = 4096, ACCESS_SIZE_LIMIT = 1 << 16 };

struct sum {
    uint8_t a, b, shift;
    uint64_t constant;
};

struct edge {
    uint64_t target; /* block number + 1, or 0 */
    const uint8_t *values;
    uint8_t value_count;
};

struct operation {
    enum log_operation code;
    uint8_t flags;  /* of an access, string or vector; an instruction's branch kind */
    uint8_t target; /* the byte that names what a value or a computation sets */
    uint8_t elements, layout, mask, index_shift;
    uint32_t size; /* of an instruction, an access or an element */
    const uint8_t *code_bytes;
    struct sum sum;
    struct edge edge;
};

static inline uint8_t value_register(uint8_t value) {
    return value & 31;
}

static inline uint8_t value_size(uint8_t value) {
    return (uint8_t)(1 << (value >> 5));
}

/* Both spoil the scanner unless every register, size and target is in range. */
struct edge scan_edge(struct scanner *in, uint64_t block_count);
void scan_operation(struct scanner *in, uint64_t block_count, struct operation *operation);
