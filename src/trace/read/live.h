/* A reader that is fed by a sink, from another thread, instead of a file. */
#pragma once

#include "format/sink.h"
#include "memtick/memtick.h"

struct live;

/* Each is optional, and is called once, on the thread that reads or closes. */
struct live_hooks {
    void (*ended)(void *context);  /* after live_end */
    void (*closed)(void *context); /* after that, when every piece has been released */
    void *context;
};

/* Closing the reader makes the sink SINK_FULL, and waits for live_end. */
struct memtick_reader *live_open(const struct memtick_options *options, struct live_hooks hooks,
                                 struct live **opened, struct error *error);
struct sink *live_sink(struct live *live);

/* The feeder's last call. `failure` is NULL unless the run could not be followed. */
void live_end(struct live *live, int wait_status, const char *failure);
