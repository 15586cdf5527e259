/* The first machine's outcomes, and the cues that change names between them, on their way to the blame. */
#pragma once

#include "sim/blame.h"
#include "sim/relay.h"

struct ledger_page;

struct ledger {
    struct relay relay;
    struct machine *machine;
    struct blame *blame;
    bool is_read_at_once; /* by the writer, in its own thread */
    struct ledger_page *page;
};

/* The caller then sets the machine. */
void ledger_init(struct ledger *ledger, struct blame *blame, bool is_read_at_once);
void ledger_free(struct ledger *ledger);

/* For the machine's observer. */
struct outcome *ledger_turn_page(struct ledger *ledger, size_t count);

/* `values` are those of an event's page. A record passes to the ledger. A restart must be its page's last. */
void ledger_add_cue(struct ledger *ledger, const struct cue *cue, const uint64_t *values);

void ledger_end(struct ledger *ledger);

/* A thread's work: reads the ledger to its end. */
void *ledger_read(void *ledger);
