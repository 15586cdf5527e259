#include "analysis/cache/outcome_queue.h"

#include "analysis/cache/copies.h"
#include "base/arrays.h"

#include <stdlib.h>

enum { QUEUE_PAGES = 24, PAGES_BEFORE_READING_AHEAD = 32, PAGE_NOTES = 1 << 12, PAGE_VALUES = 1 << 15 };

enum note_kind { NOTE_EVENT, NOTE_RECORD, NOTE_PATH, NOTE_RESTART };

/* Something that comes between two outcomes. */
struct note {
    enum note_kind kind;
    uint32_t thread;
    size_t outcomes_before;
    union {
        struct kept_event event;
        struct memtick_record *record;
        struct path_definition path;
    };
};

struct queue_page {
    struct outcome outcomes[PAGE_OUTCOMES];
    size_t outcome_count;
    struct note *notes; /* stb_ds arrays */
    uint64_t *values;
};

void outcome_queue_init(struct outcome_queue *queue, struct attribution *attribution, bool is_read_at_once) {
    *queue = (struct outcome_queue){.attribution = attribution, .is_read_at_once = is_read_at_once};
    page_ring_init(&queue->ring, sizeof(struct queue_page), QUEUE_PAGES);
}

static void free_arrays(void *page) {
    arrfree(((struct queue_page *)page)->notes);
    arrfree(((struct queue_page *)page)->values);
}

void outcome_queue_free(struct outcome_queue *queue) {
    page_ring_free(&queue->ring, free_arrays);
}

static void read_note(const struct outcome_queue *queue, const struct note *note, const uint64_t *values) {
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
        machine_restart_settled_counts(queue->machine);
        attribution_restart(attribution);
    }
}

static void read_page(const struct outcome_queue *queue, struct queue_page *page) {
    size_t done = 0;
    machine_settle(queue->machine, page->outcomes, page->outcome_count);
    for (const struct note *note = page->notes; note != array_end(page->notes); note++) {
        attribute_outcomes(queue->attribution, page->outcomes + done, note->outcomes_before - done);
        done = note->outcomes_before;
        read_note(queue, note, page->values);
    }
    attribute_outcomes(queue->attribution, page->outcomes + done, page->outcome_count - done);
}

struct outcome *outcome_queue_turn_page(struct outcome_queue *queue, size_t count) {
    if (queue->page) {
        queue->page->outcome_count = count;
        if (queue->is_read_at_once)
            read_page(queue, queue->page);
        else
            page_ring_send(&queue->ring, false);
    }
    struct queue_page *page = queue->page = page_ring_blank_page(&queue->ring);
    page->outcome_count = 0;
    empty_array(page->notes);
    empty_array(page->values);
    return page->outcomes;
}

static void add_note(struct outcome_queue *queue, struct note note) {
    struct queue_page *page = queue->page;
    note.outcomes_before = machine_outcome_count(queue->machine);
    arrput(page->notes, note);
    /* A page is settled as a whole, so a restart must be its last note. */
    if (queue->is_read_at_once || note.kind == NOTE_RESTART || arrlenu(page->notes) >= PAGE_NOTES ||
        arrlenu(page->values) >= PAGE_VALUES)
        machine_flush(queue->machine);
}

void outcome_queue_add_event(struct outcome_queue *queue, uint32_t thread,
                             const struct memtick_event *event) {
    add_note(queue, (struct note){NOTE_EVENT, thread, .event = keep_event(event, &queue->page->values)});
}

void outcome_queue_add_record(struct outcome_queue *queue, struct memtick_record *record) {
    add_note(queue, (struct note){NOTE_RECORD, .record = record});
}

void outcome_queue_add_path(struct outcome_queue *queue, const struct path_definition *definition) {
    add_note(queue, (struct note){NOTE_PATH, .path = *definition});
}

void outcome_queue_add_restart(struct outcome_queue *queue) {
    add_note(queue, (struct note){NOTE_RESTART});
}

void outcome_queue_end(struct outcome_queue *queue) {
    machine_flush(queue->machine);
    page_ring_send(&queue->ring, true);
}

void *outcome_queue_read(void *context) {
    struct outcome_queue *queue = context;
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
