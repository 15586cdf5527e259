/*
 * What a core asks of memory, in one word, so that a run of them is cheap to build and to scan:
 *
 *   bits 0-47   address
 *   bits 48-49  kind
 *   bit  50     a write that reads first
 *   bits 51-57  place: how many requests back its site is counted from (see struct requester)
 *   bits 58-63  size - 1
 *
 * A request at address 0 becomes one at any other by adding the address.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t request;

enum request_kind { REQUEST_READ = 1, REQUEST_WRITE, REQUEST_FETCH };

enum { REQUEST_PLACE_SHIFT = 51, REQUEST_PLACE_LIMIT = 128 };
enum { REQUEST_ADDRESS_BITS = 48, REQUEST_SIZE_SHIFT = 58, REQUEST_SIZE_LIMIT = 64 };

#define REQUEST_ADDRESS_MASK ((UINT64_C(1) << REQUEST_ADDRESS_BITS) - 1)
#define REQUEST_KIND_MASK (UINT64_C(3) << REQUEST_ADDRESS_BITS)
#define REQUEST_PLACE_MASK ((uint64_t)(REQUEST_PLACE_LIMIT - 1) << REQUEST_PLACE_SHIFT)
#define REQUEST_ALSO_READS (UINT64_C(1) << 50)

static inline request request_make(enum request_kind kind, uint64_t address, uint32_t size) {
    return (address & REQUEST_ADDRESS_MASK) | (uint64_t)kind << REQUEST_ADDRESS_BITS |
           (uint64_t)(size - 1) << REQUEST_SIZE_SHIFT;
}

static inline enum request_kind request_kind(request what) {
    return (enum request_kind)(what >> REQUEST_ADDRESS_BITS & 3);
}

static inline uint64_t request_address(request what) {
    return what & REQUEST_ADDRESS_MASK;
}

static inline uint32_t request_size(request what) {
    return (uint32_t)(what >> REQUEST_SIZE_SHIFT) + 1;
}

static inline uint32_t request_place(request what) {
    return (uint32_t)((what & REQUEST_PLACE_MASK) >> REQUEST_PLACE_SHIFT);
}

static inline request request_placed(request what, uint64_t place) {
    return (what & ~REQUEST_PLACE_MASK) | place << REQUEST_PLACE_SHIFT;
}

/* `own` is the request's element in a requester's sites. */
static inline uint32_t request_site(request what, const uint32_t *own) {
    return *(own - request_place(what)) + request_place(what);
}

static inline bool request_reads(request what) {
    return request_kind(what) == REQUEST_READ || (what & REQUEST_ALSO_READS);
}
