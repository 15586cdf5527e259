/* A reader that is fed by a sink, from another thread, instead of a file. */
#pragma once

#include "memtick/memtick.h"
#include "trace/sink.h"

struct live;

/* Closing the reader makes the sink SINK_FULL, waits for live_end, and then calls `closed`, if given. */
struct memtick_reader *live_open(const struct memtick_options *options, void (*closed)(void *context),
                                 void *context, struct live **live, struct error *error);
struct sink *live_sink(struct live *live);

/* The feeder's last call. `failure` is NULL unless the run could not be followed. */
void live_end(struct live *live, int wait_status, const char *failure);
