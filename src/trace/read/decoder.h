/* Turns one thread's pieces of log into batches. It trusts no byte, and withstands bytes that change. */
#pragma once

#include "trace/read/entries.h"

/* Far above what lies between two stamps of a sound log. */
enum { BATCH_SIZE_LIMIT = 1 << 22 };

struct decoder {
    const uint8_t *log_limit; /* for generated code */
    uint64_t space_key;       /* differs between entry tables, in its high half, and is never 0 */
    uint64_t registers[REGISTER_COUNT];
    const uint8_t *at, *end;
    uint8_t *tail; /* for a copy of the piece's end, or NULL */
    bool is_in_tail;
    struct block *block;       /* NULL outside any unit */
    struct fragment *fragment; /* the rest of an exit path, or NULL */
    struct memtick_step *steps, *step, *steps_end;
    uint64_t *addresses, *address, *addresses_end;
    struct plugin *plugin; /* takes the steps, if it is not NULL */
    const struct entry_table *entries;
    const struct bound_entry *(*find_entry)(struct decoder *decoder,
                                            uint32_t id); /* that they lack; or NULL */
    struct code *code;
    struct memtick_summary *summary;
    uint64_t now, last_tsc; /* the latest stamp, and the piece's last */
    struct memtick_batch batch;
    struct memtick_event event;
    uint64_t *values;
    size_t value_capacity;
};

/* Stamps are kept from `decoder->now` to `last_tsc`. */
void decoder_start(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t last_tsc);

/* Fills in `batch`. Damage gives an empty one, is counted, and ends the piece. */
void decoder_next(struct decoder *decoder);

/* Whether its next batch begins with code, and not with a stamp or an event. */
bool decoder_is_at_code(const struct decoder *decoder);

/* Hands the steps so far to the plugin, if there is one. */
void decoder_empty_into_plugin(struct decoder *decoder);

static inline enum backend_kind backend_kind(const struct decoder *decoder) {
    return decoder->plugin ? BACKEND_PLUGIN : BACKEND_BATCH;
}

static inline bool decoder_is_done(const struct decoder *decoder) {
    return decoder->at == decoder->end && !decoder->fragment;
}

void decoder_free(struct decoder *decoder);
