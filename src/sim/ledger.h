/* The first machine's outcomes, and what changes names between them, on their way to the attribution. */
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

/* Each takes effect after the outcomes so far. The ledger frees the record, which is a record_copy. */
void ledger_add_event(struct ledger *ledger, uint32_t thread, const struct memtick_event *event);
void ledger_add_record(struct ledger *ledger, struct memtick_record *record);
void ledger_add_path(struct ledger *ledger, const struct path_definition *definition);
void ledger_add_restart(struct ledger *ledger);

void ledger_end(struct ledger *ledger);

/* A thread's work: reads the ledger to its end. */
void *ledger_read(void *ledger);
