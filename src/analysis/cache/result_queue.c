#include "analysis/cache/result_queue.h"

#include "base/arrays.h"
#include "trace/read/copies.h"

#include <stdlib.h>

enum { QUEUE_PAGES = 24, PAGES_BEFORE_READING_AHEAD = 32, PAGE_NOTES = 1 << 12, PAGE_VALUES = 1 << 15 };

enum note_kind { NOTE_EVENT, NOTE_RECORD, NOTE_PATH, NOTE_RESTART };

/* Something that comes between two results. */
struct note {
    enum note_kind kind;
    uint32_t thread;
    size_t results_before;
    union {
        struct kept_event event;
        struct memtick_record *record;
        struct path_definition path;
    };
};

struct queue_page {
    struct access_result results[PAGE_RESULTS];
    size_t result_count;
    struct note *notes; /* stb_ds arrays */
    uint64_t *values;
};

void result_queue_init(struct result_queue *queue, struct attribution *attribution, bool is_read_at_once) {
    *queue = (struct result_queue){.attribution = attribution, .is_read_at_once = is_read_at_once};
    page_ring_init(&queue->ring, sizeof(struct queue_page), QUEUE_PAGES);
}

static void free_arrays(void *page) {
    arrfree(((struct queue_page *)page)->notes);
    arrfree(((struct queue_page *)page)->values);
}

void result_queue_free(struct result_queue *queue) {
    page_ring_free(&queue->ring, free_arrays);
}

static void read_note(const struct result_queue *queue, const struct note *note, const uint64_t *values) {
    struct attribution *attribution = queue->attribution;
    if (note->kind == NOTE_EVENT) {
        struct memtick_event event = event_from(note->event, values);
        names_event(attribution->names, note->thread, &event);
    } else if (note->kind == NOTE_RECORD) {
        if (note->record->kind == MEMTICK_THREAD_START)
            attribution_start_thread(attribution, note->record);
        else if (note->record->kind == MEMTICK_THREAD_END)
            contention_end_thread(&attribution->contention, note->record->thread);
        names_record(attribution->names, note->record);
        free(note->record);
    } else if (note->kind == NOTE_PATH) {
        attribution_define_path(attribution, &note->path);
    } else {
        machine_restart_completed_counts(queue->machine);
        attribution_restart(attribution);
    }
}

static void read_page(const struct result_queue *queue, struct queue_page *page) {
    size_t done = 0;
    machine_complete(queue->machine, page->results, page->result_count);
    for (const struct note *note = page->notes; note != array_end(page->notes); note++) {
        attribute_results(queue->attribution, page->results + done, note->results_before - done);
        done = note->results_before;
        read_note(queue, note, page->values);
    }
    attribute_results(queue->attribution, page->results + done, page->result_count - done);
}

struct access_result *result_queue_exchange_page(struct result_queue *queue, size_t count) {
    if (queue->page) {
        queue->page->result_count = count;
        if (queue->is_read_at_once)
            read_page(queue, queue->page);
        else
            page_ring_send(&queue->ring, false);
    }
    struct queue_page *page = queue->page = page_ring_blank_page(&queue->ring);
    page->result_count = 0;
    empty_array(page->notes);
    empty_array(page->values);
    return page->results;
}

static void add_note(struct result_queue *queue, struct note note) {
    struct queue_page *page = queue->page;
    note.results_before = machine_result_count(queue->machine);
    arrput(page->notes, note);
    /* A page is completed as a whole, so a restart must be its last note. */
    if (queue->is_read_at_once || note.kind == NOTE_RESTART || arrlenu(page->notes) >= PAGE_NOTES ||
        arrlenu(page->values) >= PAGE_VALUES)
        machine_flush(queue->machine);
}

void result_queue_add_event(struct result_queue *queue, uint32_t thread, const struct memtick_event *event) {
    add_note(queue, (struct note){NOTE_EVENT, thread, .event = keep_event(event, &queue->page->values)});
}

void result_queue_add_record(struct result_queue *queue, struct memtick_record *record) {
    add_note(queue, (struct note){NOTE_RECORD, .record = record});
}

void result_queue_add_path(struct result_queue *queue, const struct path_definition *definition) {
    add_note(queue, (struct note){NOTE_PATH, .path = *definition});
}

void result_queue_add_restart(struct result_queue *queue) {
    add_note(queue, (struct note){NOTE_RESTART});
}

void result_queue_end(struct result_queue *queue) {
    machine_flush(queue->machine);
    page_ring_send(&queue->ring, true);
}

void *result_queue_read(void *context) {
    struct result_queue *queue = context;
    pthread_setname_np(pthread_self(), "memtick-names");
    for (struct queue_page *page; (page = page_ring_next_page(&queue->ring));
         page_ring_release(&queue->ring)) {
        read_page(queue, page);
        if (queue->ring.read >= PAGES_BEFORE_READING_AHEAD)
            names_read_ahead(queue->attribution->names);
    }
    attribution_close_subtotals(queue->attribution);
    return NULL;
}
