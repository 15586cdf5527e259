/* The first machine's results, and what changes names between them, on their way to the attribution. */
#pragma once

#include "analysis/cache/attribution.h"
#include "base/page_ring.h"

struct queue_page;

struct result_queue {
    struct page_ring ring;
    struct machine *machine;
    struct attribution *attribution;
    bool is_read_at_once; /* by the writer, in its own thread */
    struct queue_page *page;
};

/* The caller then sets the machine. */
void result_queue_init(struct result_queue *queue, struct attribution *attribution, bool is_read_at_once);
void result_queue_free(struct result_queue *queue);

/* For the machine's observer. */
struct access_result *result_queue_exchange_page(struct result_queue *queue, size_t count);

/* Each takes effect after the results so far. The queue frees the record, which is a record_copy. */
void result_queue_add_event(struct result_queue *queue, uint32_t thread, const struct memtick_event *event);
void result_queue_add_record(struct result_queue *queue, struct memtick_record *record);
void result_queue_add_path(struct result_queue *queue, const struct path_definition *definition);
void result_queue_add_restart(struct result_queue *queue);

void result_queue_end(struct result_queue *queue);

/* A thread's work: reads the queue to its end. */
void *result_queue_read(void *queue);
