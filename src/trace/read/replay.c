#include "trace/read/replay.h"

#include "base/memory.h"
#include "trace/read/jit.h"

enum {
    FIRST_STEPS = 400,
    FIRST_ADDRESSES = 2400,
    SPARE_STEPS = 160 + UNCHECKED_STEPS + LOG_DEBT_LIMIT,
    SPARE_ADDRESSES = 3 * UNCHECKED_FRAGMENTS * FRAGMENT_SITE_LIMIT,
    ADDRESS_PADDING = 16, /* so that a client's vector loads may run past the last address */
};

/* More than any machine's memory: only a damaged log has such a string. */
#define STRING_BYTES_LIMIT (UINT64_C(1) << 44)

bool replay_grow_batch(struct decoder *decoder, size_t more_steps, size_t more_addresses) {
    size_t steps = (size_t)(decoder->step - decoder->steps);
    size_t addresses = (size_t)(decoder->address - decoder->addresses);
    if (steps > BATCH_SIZE_LIMIT || addresses > BATCH_SIZE_LIMIT)
        return false;
    if ((size_t)(decoder->steps_end - decoder->step) < more_steps) {
        size_t capacity = 2 * (steps + more_steps) + FIRST_STEPS;
        decoder->steps = reallocate(decoder->steps, capacity, sizeof *decoder->steps);
        decoder->step = decoder->steps + steps;
        decoder->steps_end = decoder->steps + capacity;
    }
    if ((size_t)(decoder->addresses_end - decoder->address) < more_addresses) {
        size_t capacity = 2 * (addresses + more_addresses) + FIRST_ADDRESSES;
        decoder->addresses = reallocate(decoder->addresses, capacity + ADDRESS_PADDING, sizeof(uint64_t));
        decoder->address = decoder->addresses + addresses;
        decoder->addresses_end = decoder->addresses + capacity;
    }
    return true;
}

/* With some to spare, without which generated code does not run. */
static bool make_room(struct decoder *decoder, size_t steps, size_t addresses) {
    steps += SPARE_STEPS;
    addresses += SPARE_ADDRESSES;
    return ((size_t)(decoder->steps_end - decoder->step) >= steps &&
            (size_t)(decoder->addresses_end - decoder->address) >= addresses) ||
           replay_grow_batch(decoder, steps, addresses);
}

static void add_step(struct decoder *decoder, struct memtick_path *path) {
    *decoder->step++ = (struct memtick_step){path, decoder->registers[REGISTER_BIAS]};
}

static uint64_t load(const uint8_t *bytes, unsigned size) {
    uint64_t value = 0;
    switch (size) {
    case 1:
        return *bytes;
    case 2:
        memcpy(&value, bytes, 2);
        return value;
    case 4:
        memcpy(&value, bytes, 4);
        return value;
    default:
        memcpy(&value, bytes, 8);
        return value;
    }
}

bool replay_fragment(struct decoder *decoder, struct fragment *fragment) {
    if ((size_t)(decoder->end - decoder->at) < fragment->log_size ||
        !make_room(decoder, 1, fragment->path.site_count))
        return false;
    uint64_t *registers = decoder->registers, *address = decoder->address;
    const uint8_t *log = decoder->at;
    for (const struct action *action = fragment->actions, *end = action + fragment->action_count;
         action < end; action++) {
        uint64_t a = registers[action->a], b = registers[action->b] << action->shift;
        if (action->code == OP_ACCESS) {
            *address++ = a + b + (uint64_t)action->constant;
        } else if (action->code == OP_VALUE) {
            registers[action->target] = load(log, action->size);
            log += action->size;
        } else {
            uint64_t result = compute(action->code, a, b, (uint64_t)action->constant);
            registers[action->target] = action->size == 4 ? (uint32_t)result : result;
        }
    }
    decoder->at = log;
    decoder->address = address;
    decoder->batch.instruction_count += fragment->path.instruction_count;
    if (fragment->has_step)
        add_step(decoder, &fragment->path);
    return true;
}

bool replay_string(struct decoder *decoder, struct elements *elements) {
    uint64_t logged[3], size = elements->operation.size;
    uint32_t sites = elements->path.site_count;
    if (!take_log(decoder, logged, (sites + 1) * sizeof *logged) || !make_room(decoder, 1, sites + 2))
        return false;
    uint64_t distance = logged[sites] - logged[sites - 1];
    bool descends = (int64_t)distance < 0;
    uint64_t bytes = descends ? -distance : distance;
    if (bytes % size || bytes > STRING_BYTES_LIMIT)
        return false;
    if (!bytes)
        return true;
    uint8_t flags = elements->operation.flags;
    if (flags & STRING_READS_SOURCE && flags & STRING_SOURCE_IN_THREAD)
        logged[0] += decoder->registers[REGISTER_THREAD_POINTER];
    for (uint32_t i = 0; i < sites; i++)
        *decoder->address++ = logged[i];
    *decoder->address++ = bytes / size;
    *decoder->address++ = descends ? -size : size;
    add_step(decoder, &elements->path);
    return true;
}

bool replay_vector(struct decoder *decoder, struct elements *elements) {
    const struct vector_access *vector = &elements->operation.vector;
    const struct sum *sum = &elements->operation.sum;
    const uint64_t *registers = decoder->registers;
    size_t size = elements->operation.size;
    size_t count = vector->count == REGISTER_ZERO ? vector->elements
                                                  : lesser(registers[vector->count], vector->elements);
    size_t mask_size = vector->mask == MASK_BITS    ? (count + 63) / 64 * 8
                       : vector->mask == MASK_SIGNS ? count * size
                                                    : 0;
    const uint8_t *mask = decoder->at;
    if ((size_t)(decoder->end - mask) < mask_size + count * index_size(vector) ||
        !make_room(decoder, count, count))
        return false;
    decoder->at += mask_size + count * index_size(vector);
    uint64_t base = registers[sum->a] + (registers[sum->b] << sum->shift) + (uint64_t)sum->constant;
    for (unsigned lane = 0, earlier = 0; lane < count && !(earlier && vector->layout == VECTOR_BROADCAST);
         lane++) {
        if (!is_active(vector, mask, (uint32_t)size, lane))
            continue;
        *decoder->address++ =
            base + element_offset(vector, mask + mask_size, (uint32_t)size, lane, earlier++);
        add_step(decoder, &elements->path);
    }
    return true;
}
