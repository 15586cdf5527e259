/* Interprets fragments: reads their values from the log, and adds their steps and addresses to the batch. */
#pragma once

#include "trace/read/decoder.h"

#include <string.h>

static inline bool take_log(struct decoder *decoder, void *value, size_t size) {
    if ((size_t)(decoder->end - decoder->at) < size)
        return false;
    memcpy(value, decoder->at, size);
    decoder->at += size;
    return true;
}

/* Each is false if the log is too short or makes no sense, or the batch would pass its limit. */
bool replay_grow_batch(struct decoder *decoder, size_t more_steps, size_t more_addresses);
bool replay_fragment(struct decoder *decoder, struct fragment *fragment);
bool replay_string(struct decoder *decoder, struct elements *elements);
bool replay_vector(struct decoder *decoder, struct elements *elements);
