#include "trace/read/decoder.h"

#include "base/memory.h"
#include "trace/read/jit.h"
#include "trace/read/plugin.h"

#include <stdlib.h>
#include <string.h>

/* Interprets fragments: reads their values from the log, and adds their steps and addresses to the batch. */

static inline bool take_log(struct decoder *decoder, void *value, size_t size) {
    if ((size_t)(decoder->end - decoder->at) < size)
        return false;
    memcpy(value, decoder->at, size);
    decoder->at += size;
    return true;
}

enum {
    FIRST_STEPS = 400,
    FIRST_ADDRESSES = 2400,
    SPARE_STEPS = 160 + UNCHECKED_STEPS + LOG_LAG_LIMIT,
    SPARE_ADDRESSES = 3 * UNCHECKED_FRAGMENTS * FRAGMENT_SITE_LIMIT,
    ADDRESS_PADDING = 16, /* so that a client's vector loads may run past the last address */
};

/* More than any machine's memory: only a damaged log has such a string. */
#define STRING_BYTES_LIMIT (UINT64_C(1) << 44)

/* Each is false if the log is too short or makes no sense, or the batch would pass its limit. */
static bool replay_grow_batch(struct decoder *decoder, size_t more_steps, size_t more_addresses) {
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

static bool replay_fragment(struct decoder *decoder, struct fragment *fragment) {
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

static bool replay_string(struct decoder *decoder, struct elements *elements) {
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

static bool replay_vector(struct decoder *decoder, struct elements *elements) {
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

enum progress { GO_ON, STAMPED, BATCH_ENDED, DAMAGED };

enum { READABLE_VALUES = 8 };

static void advance_clock(struct decoder *decoder, uint64_t tsc) {
    uint64_t kept = tsc > decoder->last_tsc ? decoder->last_tsc : tsc;
    decoder->now = kept > decoder->now ? kept : decoder->now;
    if (decoder->now != tsc) {
        uint64_t step = tsc > decoder->now ? tsc - decoder->now : decoder->now - tsc;
        decoder->summary->clamped_stamps++;
        if (step > decoder->summary->worst_step)
            decoder->summary->worst_step = step;
    }
}

static enum progress read_stamp(struct decoder *decoder) {
    uint64_t tsc;
    if (!take_log(decoder, &tsc, sizeof tsc))
        return DAMAGED;
    advance_clock(decoder, tsc);
    return STAMPED;
}

static enum progress read_sync(struct decoder *decoder) {
    struct log_sync sync;
    if (!take_log(decoder, &sync, sizeof sync))
        return DAMAGED;
    decoder->registers[decoder->code->stack_pointer] = sync.stack_pointer;
    decoder->registers[REGISTER_THREAD_POINTER] = sync.thread_pointer;
    decoder->registers[REGISTER_SECOND_BASE] = sync.second_base;
    decoder->batch.cpu = sync.cpu;
    advance_clock(decoder, sync.tsc);
    return STAMPED;
}

static enum progress read_event(struct decoder *decoder) {
    uint8_t head[3];
    if (!take_log(decoder, head, sizeof head))
        return DAMAGED;
    size_t size = (size_t)(head[1] | head[2] << 8), count = (size + 7) / 8;
    if (count + READABLE_VALUES > decoder->value_capacity) {
        decoder->value_capacity = count + READABLE_VALUES;
        decoder->values = reallocate(decoder->values, decoder->value_capacity, sizeof *decoder->values);
    }
    memset(decoder->values + size / 8, 0, READABLE_VALUES * sizeof *decoder->values);
    if (!take_log(decoder, decoder->values, size))
        return DAMAGED;
    decoder->event = (struct memtick_event){decoder->now, head[0], (uint32_t)count, decoder->values};
    decoder->batch.event = &decoder->event;
    return BATCH_ENDED;
}

static bool is_event_tag(uint8_t tag) {
    return tag & 1 && tag > 0x80;
}

static enum progress read_tagged(struct decoder *decoder, uint8_t tag) {
    if (tag == LOG_EVENT && (decoder->step != decoder->steps || decoder->plugin))
        return BATCH_ENDED; /* an event has a batch to itself */
    decoder->at++;
    switch (tag) {
    case LOG_STAMP:
        return read_stamp(decoder);
    case LOG_SYNC:
        return read_sync(decoder);
    case LOG_EVENT:
        return read_event(decoder);
    default:
        return DAMAGED;
    }
}

static bool grows_hot(struct decoder *decoder, struct fragment *fragment) {
    if (!fragment || ++fragment->uses[backend_kind(decoder)] != decoder->code->hot_uses ||
        !decoder->code->hot_uses)
        return false;
    /* A plugin takes only fragments that it has been shown, and a tight loop grows hot within one batch. */
    decoder_empty_into_plugin(decoder);
    return true;
}

static struct fragment *read_entry(struct decoder *decoder) {
    uint32_t word;
    if (!take_log(decoder, &word, sizeof word) || word & 1)
        return NULL;
    const struct bound_entry *bound = entries_find(decoder->entries, word >> 1);
    if (!bound && decoder->find_entry)
        bound = decoder->find_entry(decoder, word >> 1);
    if (!bound)
        return NULL;
    decoder->registers[REGISTER_BIAS] = bound->bias;
    struct fragment *fragment = code_enter(decoder->code, bound->entry);
    if (grows_hot(decoder, fragment))
        compile_entry(decoder, bound->entry);
    if (bound->entry->code[backend_kind(decoder)])
        compile_shortcut(decoder, word, bound);
    return fragment;
}

static struct fragment *read_exit_path(struct decoder *decoder, uint8_t tag) {
    decoder->at++;
    struct fragment *fragment = code_exit_path(decoder->code, decoder->block, tag);
    if (grows_hot(decoder, fragment))
        compile_exit_path(decoder, tag);
    return fragment;
}

static enum progress follow_fragment(struct decoder *decoder, struct fragment *fragment) {
    if (!fragment || !replay_fragment(decoder, fragment))
        return DAMAGED;
    decoder->fragment = fragment->next;
    decoder->block = fragment->block;
    switch (fragment->ending) {
    case OP_STAMP:
        return read_stamp(decoder);
    case OP_STRING:
        return replay_string(decoder, fragment->elements) ? GO_ON : DAMAGED;
    case OP_VECTOR:
        return replay_vector(decoder, fragment->elements) ? GO_ON : DAMAGED;
    default:
        return GO_ON;
    }
}

static enum progress advance(struct decoder *decoder) {
    struct fragment *fragment = decoder->fragment;
    if (!fragment) {
        if (!run_compiled(decoder))
            return DAMAGED;
        if (decoder->at == decoder->end) { /* the thread was killed before it could stamp */
            decoder->now = decoder->last_tsc > decoder->now ? decoder->last_tsc : decoder->now;
            return BATCH_ENDED;
        }
        uint8_t tag = *(const volatile uint8_t *)decoder->at;
        if (is_event_tag(tag))
            return read_tagged(decoder, tag);
        fragment = decoder->block ? read_exit_path(decoder, tag) : read_entry(decoder);
    }
    return follow_fragment(decoder, fragment);
}

static void empty_batch(struct decoder *decoder) {
    decoder->step = decoder->steps;
    decoder->address = decoder->addresses;
    decoder->batch.instruction_count = 0;
    decoder->batch.event = NULL;
}

/* What a plugin has been given cannot be taken back, so it gets all that came before the damage. */
static void give_up_piece(struct decoder *decoder) {
    decoder->summary->lost_logs++;
    decoder->at = decoder->end;
    decoder->fragment = NULL;
    if (!decoder->plugin)
        empty_batch(decoder);
}

void decoder_start(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t last_tsc) {
    memset(decoder->registers, 0, sizeof decoder->registers);
    decoder->at = bytes;
    decoder->end = bytes + size;
    decoder->is_in_tail = false;
    decoder->block = NULL;
    decoder->fragment = NULL;
    decoder->last_tsc = last_tsc;
    if (!decoder->steps)
        replay_grow_batch(decoder, 1, 1);
    uint8_t tag;
    if (!take_log(decoder, &tag, 1) || tag != LOG_SYNC || read_sync(decoder) == DAMAGED)
        give_up_piece(decoder);
}

static void show_steps(struct decoder *decoder) {
    struct memtick_batch *batch = &decoder->batch;
    batch->steps = decoder->steps;
    batch->step_count = (size_t)(decoder->step - decoder->steps);
    batch->addresses = decoder->addresses;
    batch->address_count = (size_t)(decoder->address - decoder->addresses);
}

void decoder_empty_into_plugin(struct decoder *decoder) {
    if (!decoder->plugin || decoder->step == decoder->steps)
        return;
    show_steps(decoder);
    decoder->plugin->take_steps(decoder->plugin, &decoder->batch);
    decoder->step = decoder->steps;
    decoder->address = decoder->addresses;
}

bool decoder_is_at_code(const struct decoder *decoder) {
    return decoder->fragment || (decoder->at < decoder->end && !is_event_tag(*decoder->at));
}

static bool passes_stamp(struct decoder *decoder) {
    const struct plugin *plugin = decoder->plugin;
    if (!plugin || !plugin->runs_to_limit)
        return false;
    decoder_empty_into_plugin(decoder); /* which may lower its limit */
    return decoder->batch.instruction_count < plugin->instruction_limit && decoder->now < plugin->tsc_limit;
}

void decoder_next(struct decoder *decoder) {
    struct memtick_batch *batch = &decoder->batch;
    empty_batch(decoder);
    batch->begin_tsc = decoder->now;
    enum progress progress = GO_ON;
    while (progress == GO_ON || (progress == STAMPED && passes_stamp(decoder)))
        progress = advance(decoder);
    if (progress == DAMAGED)
        give_up_piece(decoder);
    batch->end_tsc = decoder->now;
    decoder_empty_into_plugin(decoder);
    show_steps(decoder);
}

void decoder_free(struct decoder *decoder) {
    free(decoder->steps);
    free(decoder->addresses);
    free(decoder->values);
    free(decoder->tail);
}
