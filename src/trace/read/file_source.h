/* Reads a trace file chunk by chunk. Large pieces are queued by offset, and loaded when their turn comes. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

/* True if a file that starts with these bytes is, or once was, a trace. */
bool looks_like_trace(const void *bytes, size_t size);

/* Takes the descriptor over, also on failure. `name` is for messages. `options` may be NULL. */
struct memtick_reader *trace_file_open(int fd, const char *name, const struct memtick_options *options,
                                       struct error *error);
