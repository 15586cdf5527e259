/* Sees each record and event just before a reader's client does. */
#pragma once

#include "memtick/memtick.h"

struct observer {
    void (*record)(struct observer *observer, const struct memtick_record *record);
    void (*event)(struct observer *observer, const struct memtick_thread *thread,
                  const struct memtick_event *event);
    const char *(*warning)(struct observer *observer, size_t index); /* NULL past the last */
    void (*close)(struct observer *observer);
};

void reader_set_observer(struct memtick_reader *reader, struct observer *observer);
struct observer *reader_observer(const struct memtick_reader *reader);
bool reader_is_done(const struct memtick_reader *reader); /* its stream has ended */
