/* Records and events that must outlast the reader's next call. */
#pragma once

#include "memtick/memtick.h"

/* One block that also holds the record's text and data. The data is aligned, and a NUL follows it. */
struct memtick_record *record_copy(const struct memtick_record *record);

struct kept_event {
    uint64_t tsc;
    uint32_t kind, first_value, value_count;
};

/* Copies the event's values to the end of an stb_ds array. */
struct kept_event keep_event(const struct memtick_event *event, uint64_t **values);

static inline struct memtick_event event_from(struct kept_event kept, const uint64_t *values) {
    return (struct memtick_event){kept.tsc, kept.kind, kept.value_count, values + kept.first_value};
}
