#include "format/descriptor.h"

enum { SUM_SHIFT_MASK = 0x3f, SUM_HAS_B = 0x40, SUM_HAS_CONSTANT = 0x80 };

/* Version 1 had 16 general registers, and packed a size or a flag into the same byte as a register. */
enum { V1_GENERAL = 16, V1_REGISTERS = 21, V1_SIZE_SHIFT = 5, V1_NARROW = 0x80 };

static uint8_t checked_register(struct descriptor_scanner *scanner, unsigned number) {
    bool is_old = scanner->version == 1;
    scan_require(&scanner->in, number < (is_old ? V1_REGISTERS : REGISTER_COUNT));
    return (uint8_t)(is_old && number >= V1_GENERAL ? number - V1_GENERAL + REGISTER_THREAD_POINTER : number);
}

static uint8_t checked_target(struct descriptor_scanner *scanner, unsigned number) {
    uint8_t target = checked_register(scanner, number);
    scan_require(&scanner->in, target != REGISTER_BIAS && target != REGISTER_ZERO);
    return target;
}

static uint8_t scan_register(struct descriptor_scanner *scanner) {
    return checked_register(scanner, scan_u8(&scanner->in));
}

static struct logged_value scan_value(struct descriptor_scanner *scanner) {
    unsigned first = scan_u8(&scanner->in);
    unsigned size = scanner->version == 1 ? 1U << (first >> V1_SIZE_SHIFT) : scan_u8(&scanner->in);
    scan_require(&scanner->in, size && 8 % size == 0);
    return (struct logged_value){
        checked_target(scanner, scanner->version == 1 ? first % (1 << V1_SIZE_SHIFT) : first), (uint8_t)size};
}

void scan_edge(struct descriptor_scanner *scanner, struct descriptor_edge *edge) {
    edge->target = scan_uleb(&scanner->in);
    edge->value_count = scan_u8(&scanner->in);
    scan_require(&scanner->in, edge->target <= scanner->block_count && edge->value_count <= REGISTER_COUNT);
    for (unsigned i = 0; !scanner->in.has_failed && i < edge->value_count; i++)
        edge->values[i] = scan_value(scanner);
}

static struct sum scan_sum(struct descriptor_scanner *scanner) {
    struct scanner *in = &scanner->in;
    struct sum sum = plus(scan_register(scanner), 0);
    unsigned form = scanner->version == 1 ? SUM_HAS_B | SUM_HAS_CONSTANT : scan_u8(in);
    if (form & SUM_HAS_B)
        sum.b = scan_register(scanner);
    sum.shift = scanner->version == 1 ? scan_u8(in) : form & SUM_SHIFT_MASK;
    if (form & SUM_HAS_CONSTANT)
        sum.constant = (int64_t)scan_sleb(in);
    scan_require(in, sum.shift < 64);
    return sum;
}

static void scan_instruction(struct scanner *in, struct operation *operation) {
    uint8_t head = scan_u8(in);
    operation->size = head & 15;
    operation->flags = head >> 4;
    operation->code_bytes = scan_bytes(in, operation->size);
    scan_require(in, operation->size > 0 && operation->flags <= BRANCH_SYSCALL);
}

/* What accesses, strings and vectors start with. */
static void scan_flags_and_size(struct scanner *in, struct operation *operation, unsigned wanted_flags) {
    operation->flags = scan_u8(in);
    uint64_t size = operation->code == OP_ACCESS ? scan_uleb(in) : scan_u8(in);
    operation->size = (uint32_t)size;
    scan_require(in, (operation->flags & wanted_flags) && size > 0 && size <= ACCESS_SIZE_LIMIT);
}

static void scan_vector(struct descriptor_scanner *scanner, struct vector_access *vector) {
    struct scanner *in = &scanner->in;
    uint64_t elements = scan_uleb(in);
    vector->elements = (uint16_t)elements;
    vector->layout = scan_u8(in);
    vector->mask = scan_u8(in);
    vector->index_shift = scan_u8(in);
    vector->count = scanner->version == 1 ? REGISTER_ZERO : scan_register(scanner);
    scan_require(in, elements > 0 && elements <= VECTOR_ELEMENT_LIMIT && vector->layout <= VECTOR_INDEX_64 &&
                         vector->mask <= MASK_NONE && vector->index_shift < 64);
}

static void scan_computation(struct descriptor_scanner *scanner, struct operation *operation) {
    unsigned target = scan_u8(&scanner->in);
    operation->is_narrow = scanner->version == 1 ? target & V1_NARROW : operation->code & OP_NARROW;
    operation->code &= (uint8_t)~OP_NARROW;
    operation->target = checked_target(scanner, scanner->version == 1 ? target % V1_NARROW : target);
    operation->sum = scan_sum(scanner);
    scan_require(&scanner->in,
                 operation->code >= OP_ADD && operation->code <= OP_SHIFT_SIGNED &&
                     (operation->code < OP_SHIFT_RIGHT || (uint64_t)operation->sum.constant < 64));
}

static void scan_skippable(struct scanner *in, struct operation *operation) {
    operation->code = OP_SKIPPABLE;
    operation->size = scan_u8(in);
    scan_require(in, operation->size <= SKIPPED_LOG_LIMIT);
    scan_bytes(in, scan_uleb(in));
}

void scan_operation(struct descriptor_scanner *scanner, struct operation *operation) {
    struct scanner *in = &scanner->in;
    struct logged_value value;
    switch (operation->code = scan_u8(in)) {
    case OP_INSTRUCTION:
        return scan_instruction(in, operation);
    case OP_EXIT:
    case OP_LAST_EXIT:
    case OP_STAMP:
        return;
    case OP_VALUE:
        value = scan_value(scanner);
        operation->target = value.target;
        operation->size = value.size;
        return;
    case OP_STRING:
        return scan_flags_and_size(in, operation,
                                   STRING_READS_SOURCE | STRING_READS_TARGET | STRING_WRITES_TARGET);
    case OP_ACCESS:
    case OP_VECTOR:
        scan_flags_and_size(in, operation, ACCESS_READ | ACCESS_WRITE);
        if (operation->code == OP_VECTOR)
            scan_vector(scanner, &operation->vector);
        operation->sum = scan_sum(scanner);
        return;
    case OP_SKIPPABLE ... UINT8_MAX:
        return scan_skippable(in, operation);
    default:
        return scan_computation(scanner, operation);
    }
}

void put_edge(struct buffer *out, const struct descriptor_edge *edge) {
    put_uleb(out, edge->target);
    put_u8(out, edge->value_count);
    put_bytes(out, edge->values, edge->value_count * sizeof *edge->values);
}

static void put_sum(struct buffer *out, struct sum sum) {
    PUT(out, sum.a,
        (uint8_t)(sum.shift | (sum.b != REGISTER_ZERO ? SUM_HAS_B : 0) |
                  (sum.constant ? SUM_HAS_CONSTANT : 0)));
    if (sum.b != REGISTER_ZERO)
        put_u8(out, sum.b);
    if (sum.constant)
        put_sleb(out, sum.constant);
}

void put_operation(struct buffer *out, const struct operation *operation) {
    const struct vector_access *vector = &operation->vector;
    put_u8(out, operation->code | (operation->is_narrow ? OP_NARROW : 0U));
    switch (operation->code) {
    case OP_INSTRUCTION:
        put_u8(out, operation->size | (unsigned)operation->flags << 4);
        return put_bytes(out, operation->code_bytes, operation->size);
    case OP_EXIT:
    case OP_LAST_EXIT:
    case OP_STAMP:
        return;
    case OP_VALUE:
        return PUT(out, operation->target, (uint8_t)operation->size);
    case OP_STRING:
        return PUT(out, operation->flags, (uint8_t)operation->size);
    case OP_ACCESS:
        put_u8(out, operation->flags);
        put_uleb(out, operation->size);
        break;
    case OP_VECTOR:
        PUT(out, operation->flags, (uint8_t)operation->size);
        put_uleb(out, vector->elements);
        PUT(out, vector->layout, vector->mask, vector->index_shift, vector->count);
        break;
    default:
        put_u8(out, operation->target);
    }
    put_sum(out, operation->sum);
}
