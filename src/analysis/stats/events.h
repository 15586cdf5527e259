/* A file's records and events, in the order that one reader gives. Finding events means decoding every log,
 * so that is done on all cores. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

typedef void item_visitor(void *context, const struct memtick_item *item);

/* Returns a reader that has reached the end and whose summary covers the whole file, or NULL. Both functions
 * are called on the calling thread. */
struct memtick_reader *events_read(const char *path, item_visitor *visit, void *context,
                                   void (*progress)(struct memtick_reader *reader),
                                   struct memtick_error *error);
