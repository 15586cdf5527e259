/* The first machine's outcomes, and what changes names between them, on their way to the attribution. */
#pragma once

#include "analysis/cache/attribution.h"
#include "analysis/cache/page_ring.h"

struct queue_page;

struct outcome_queue {
    struct page_ring ring;
    struct machine *machine;
    struct attribution *attribution;
    bool is_read_at_once; /* by the writer, in its own thread */
    struct queue_page *page;
};

/* The caller then sets the machine. */
void outcome_queue_init(struct outcome_queue *queue, struct attribution *attribution, bool is_read_at_once);
void outcome_queue_free(struct outcome_queue *queue);

/* For the machine's observer. */
struct outcome *outcome_queue_turn_page(struct outcome_queue *queue, size_t count);

/* Each takes effect after the outcomes so far. The queue frees the record, which is a record_copy. */
void outcome_queue_add_event(struct outcome_queue *queue, uint32_t thread, const struct memtick_event *event);
void outcome_queue_add_record(struct outcome_queue *queue, struct memtick_record *record);
void outcome_queue_add_path(struct outcome_queue *queue, const struct path_definition *definition);
void outcome_queue_add_restart(struct outcome_queue *queue);

void outcome_queue_end(struct outcome_queue *queue);

/* A thread's work: reads the queue to its end. */
void *outcome_queue_read(void *queue);
