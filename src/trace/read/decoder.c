#include "trace/read/decoder.h"

#include "base/memory.h"
#include "trace/read/jit.h"
#include "trace/read/plugin.h"
#include "trace/read/replay.h"

#include <stdlib.h>
#include <string.h>

enum outcome { GO_ON, STAMPED, BATCH_ENDED, DAMAGED };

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

static enum outcome read_stamp(struct decoder *decoder) {
    uint64_t tsc;
    if (!take_log(decoder, &tsc, sizeof tsc))
        return DAMAGED;
    advance_clock(decoder, tsc);
    return STAMPED;
}

static enum outcome read_sync(struct decoder *decoder) {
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

static enum outcome read_event(struct decoder *decoder) {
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

static enum outcome read_tagged(struct decoder *decoder, uint8_t tag) {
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

static enum outcome follow_fragment(struct decoder *decoder, struct fragment *fragment) {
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

static enum outcome advance(struct decoder *decoder) {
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
    enum outcome outcome = GO_ON;
    while (outcome == GO_ON || (outcome == STAMPED && passes_stamp(decoder)))
        outcome = advance(decoder);
    if (outcome == DAMAGED)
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
