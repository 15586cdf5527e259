/*
 * What a core asks of memory, in one word, so that a run of them is cheap to build and to scan:
 *
 *   bits 16-63  address     14-15  enum request_kind     13  a write that reads first     0-5  size - 1
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t request;

enum request_kind { REQUEST_FETCH, REQUEST_READ, REQUEST_WRITE, REQUEST_KINDS };

enum {
    REQUEST_ADDRESS_SHIFT = 16,
    REQUEST_ADDRESS_BITS = 48,
    REQUEST_KIND_SHIFT = 14,
    REQUEST_ALSO_READS = 1 << 13,
    REQUEST_SIZE_LIMIT = 64,
};

static inline request request_make(enum request_kind kind, uint64_t address, uint32_t size) {
    return address << REQUEST_ADDRESS_SHIFT | (uint64_t)kind << REQUEST_KIND_SHIFT | (size - 1);
}

static inline uint64_t request_address(request what) {
    return what >> REQUEST_ADDRESS_SHIFT;
}

static inline enum request_kind request_kind(request what) {
    return (enum request_kind)(what >> REQUEST_KIND_SHIFT & 3);
}

static inline uint32_t request_size(request what) {
    return (uint32_t)(what % REQUEST_SIZE_LIMIT) + 1;
}

static inline bool request_reads(request what) {
    return request_kind(what) == REQUEST_READ || (what & REQUEST_ALSO_READS);
}
