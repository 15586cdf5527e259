/* Reads and writes the operations of a unit's descriptor. docs/trace-format.md specifies them. */
#pragma once

#include "base/buffer.h"
#include "base/scanner.h"
#include "format/operation.h"

enum {
    BLOCK_EXIT_LIMIT = 128,
    BLOCK_OPERATION_LIMIT = 4096,
    ACCESS_SIZE_LIMIT = 1 << 16,
    SKIPPED_LOG_LIMIT = 64
};

struct logged_value {
    uint8_t target, size;
};

/* A way into a block or out of one, and the values that are logged on it. */
struct descriptor_edge {
    uint64_t target; /* block number + 1, or 0 for outside */
    uint8_t value_count;
    struct logged_value values[REGISTER_COUNT];
};

struct descriptor_scanner {
    struct scanner in;
    uint64_t block_count;
    uint32_t version; /* of the trace's format */
};

/* Both fail the scanner unless every register, size and target is in range. An exit's edge follows it. */
void scan_edge(struct descriptor_scanner *scanner, struct descriptor_edge *edge);
void scan_operation(struct descriptor_scanner *scanner, struct operation *operation);

/* In the current version. */
void put_edge(struct buffer *out, const struct descriptor_edge *edge);
void put_operation(struct buffer *out, const struct operation *operation);
