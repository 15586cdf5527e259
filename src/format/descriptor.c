#include "format/descriptor.h"

static bool is_writable(unsigned number) {
    return number < REGISTER_COUNT && number != REGISTER_BIAS && number != REGISTER_ZERO;
}

static bool is_value(uint8_t value) {
    return is_writable(value_register(value)) && value_size(value) <= 8;
}

struct edge scan_edge(struct scanner *in, uint64_t block_count) {
    struct edge edge;
    edge.target = scan_uleb(in);
    edge.value_count = scan_u8(in);
    edge.values = scan_bytes(in, edge.value_count);
    scan_require(in, edge.target <= block_count);
    for (unsigned i = 0; edge.values && i < edge.value_count; i++)
        scan_require(in, is_value(edge.values[i]));
    return edge;
}

static struct sum scan_sum(struct scanner *in) {
    struct sum sum;
    sum.a = scan_u8(in);
    sum.b = scan_u8(in);
    sum.shift = scan_u8(in);
    sum.constant = scan_sleb(in);
    scan_require(in, sum.a < REGISTER_COUNT && sum.b < REGISTER_COUNT && sum.shift < 64);
    return sum;
}

static uint8_t scan_access_flags(struct scanner *in) {
    uint8_t flags = scan_u8(in);
    scan_require(in, flags & (ACCESS_READ | ACCESS_WRITE));
    return flags;
}

static void scan_instruction(struct scanner *in, struct operation *operation) {
    uint8_t head = scan_u8(in);
    operation->size = head & 15;
    operation->flags = head >> 4;
    operation->code_bytes = scan_bytes(in, operation->size);
    scan_require(in, operation->size > 0 && operation->flags <= BRANCH_SYSCALL);
}

static void scan_access(struct scanner *in, struct operation *operation) {
    operation->flags = scan_access_flags(in);
    uint64_t size = scan_uleb(in);
    operation->size = (uint32_t)size;
    operation->sum = scan_sum(in);
    scan_require(in, size > 0 && size <= ACCESS_SIZE_LIMIT);
}

static void scan_string(struct scanner *in, struct operation *operation) {
    operation->flags = scan_u8(in);
    operation->size = scan_u8(in);
    scan_require(in, operation->size > 0 && operation->flags & (STRING_READS_SOURCE | STRING_READS_TARGET |
                                                                STRING_WRITES_TARGET));
}

static void scan_vector(struct scanner *in, struct operation *operation) {
    operation->flags = scan_access_flags(in);
    operation->size = scan_u8(in);
    operation->elements = scan_u8(in);
    operation->layout = scan_u8(in);
    operation->mask = scan_u8(in);
    operation->index_shift = scan_u8(in);
    operation->sum = scan_sum(in);
    scan_require(in, operation->size > 0 && operation->elements > 0 && operation->elements <= 64 &&
                         operation->layout <= VECTOR_INDEX_64 && operation->mask <= MASK_SIGNS &&
                         operation->index_shift < 64);
}

static void scan_computation(struct scanner *in, struct operation *operation) {
    operation->target = scan_u8(in);
    operation->sum = scan_sum(in);
    bool shifts = operation->code == OP_SHIFT_RIGHT || operation->code == OP_SHIFT_SIGNED;
    scan_require(in, operation->code <= OP_SHIFT_SIGNED && (!shifts || operation->sum.constant < 64) &&
                         is_writable(operation->target & (RESULT_32_BITS - 1)));
}

void scan_operation(struct scanner *in, uint64_t block_count, struct operation *operation) {
    operation->code = scan_u8(in);
    switch (operation->code) {
    case OP_INSTRUCTION:
        scan_instruction(in, operation);
        break;
    case OP_EXIT:
    case OP_LAST_EXIT:
        operation->edge = scan_edge(in, block_count);
        break;
    case OP_VALUE:
        operation->target = scan_u8(in);
        scan_require(in, is_value(operation->target));
        break;
    case OP_STAMP:
        break;
    case OP_ACCESS:
        scan_access(in, operation);
        break;
    case OP_STRING:
        scan_string(in, operation);
        break;
    case OP_VECTOR:
        scan_vector(in, operation);
        break;
    default:
        scan_computation(in, operation);
    }
}
