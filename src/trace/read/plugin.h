/*
 * For an analysis that cannot afford batches: its own code is generated into the decoder, and takes each
 * access as soon as the address is known. This is no part of libmemtick's interface.
 */
#pragma once

#include "memtick/batches.h"

struct plugin {
    const struct backend *backend; /* generates its code; NULL on an architecture that has no JIT */
    /* Is given the steps that were interpreted instead, in their turn. */
    void (*take_steps)(struct plugin *plugin, const struct memtick_batch *batch);
    /* Generated code runs on through stamps, until one finds either limit reached. The first may be lowered
     * while it runs. */
    uint64_t instruction_limit, tsc_limit;
    /* The interpreter does so too. Where a read ends then does not depend on which code is hot. */
    bool runs_to_limit;
};

/* A place in a thread's log. */
struct plugin_view {
    uint64_t tsc;
    uint64_t last_tsc, log_before; /* of the piece */
};

/* Whether the thread's log goes on with code, in a piece that is being read. If so, tells where. */
bool plugin_peek(struct memtick_reader *reader, uint32_t thread, struct plugin_view *view);

/* After plugin_peek, decodes up to a stamp or an event. The batch tells the times and the number of
 * instructions, and has no steps. A reader serves one plugin in its life. */
const struct memtick_batch *plugin_read(struct memtick_reader *reader, uint32_t thread,
                                        struct plugin *plugin);
