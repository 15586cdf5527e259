#include "sim/ledger.h"

#include "base/arrays.h"
#include "sim/copies.h"

#include <stdlib.h>

enum { LEDGER_PAGES = 24, PAGES_BEFORE_READING_AHEAD = 32, PAGE_NOTES = 1 << 12, PAGE_VALUES = 1 << 15 };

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

struct ledger_page {
    struct outcome outcomes[PAGE_OUTCOMES];
    size_t outcome_count;
    struct note *notes; /* stb_ds arrays */
    uint64_t *values;
};

void ledger_init(struct ledger *ledger, struct blame *blame, bool is_read_at_once) {
    *ledger = (struct ledger){.blame = blame, .is_read_at_once = is_read_at_once};
    relay_init(&ledger->relay, sizeof(struct ledger_page), LEDGER_PAGES);
}

static void free_arrays(void *page) {
    arrfree(((struct ledger_page *)page)->notes);
    arrfree(((struct ledger_page *)page)->values);
}

void ledger_free(struct ledger *ledger) {
    relay_free(&ledger->relay, free_arrays);
}

static void read_note(const struct ledger *ledger, const struct note *note, const uint64_t *values) {
    struct blame *blame = ledger->blame;
    if (note->kind == NOTE_EVENT) {
        struct memtick_event event = event_from(note->event, values);
        names_event(blame->names, note->thread, &event);
    } else if (note->kind == NOTE_RECORD) {
        if (note->record->kind == MEMTICK_THREAD_START)
            blame_start_thread(blame, note->record);
        else if (note->record->kind == MEMTICK_THREAD_END)
            contention_end_thread(&blame->contention, note->record->thread);
        names_record(blame->names, note->record);
        free(note->record);
    } else if (note->kind == NOTE_PATH) {
        blame_define_path(blame, &note->path);
    } else {
        machine_restart_settled_counts(ledger->machine);
        blame_restart(blame);
    }
}

static void read_page(const struct ledger *ledger, struct ledger_page *page) {
    size_t done = 0;
    machine_settle(ledger->machine, page->outcomes, page->outcome_count);
    for (const struct note *note = page->notes; note < page->notes + arrlenu(page->notes); note++) {
        blame_outcomes(ledger->blame, page->outcomes + done, note->outcomes_before - done);
        done = note->outcomes_before;
        read_note(ledger, note, page->values);
    }
    blame_outcomes(ledger->blame, page->outcomes + done, page->outcome_count - done);
}

struct outcome *ledger_turn_page(struct ledger *ledger, size_t count) {
    if (ledger->page) {
        ledger->page->outcome_count = count;
        if (ledger->is_read_at_once)
            read_page(ledger, ledger->page);
        else
            relay_send(&ledger->relay, false);
    }
    struct ledger_page *page = ledger->page = relay_blank_page(&ledger->relay);
    page->outcome_count = 0;
    empty_array(page->notes);
    empty_array(page->values);
    return page->outcomes;
}

static void add_note(struct ledger *ledger, struct note note) {
    struct ledger_page *page = ledger->page;
    note.outcomes_before = machine_outcome_count(ledger->machine);
    arrput(page->notes, note);
    /* A page is settled as a whole, so a restart must be its last note. */
    if (ledger->is_read_at_once || note.kind == NOTE_RESTART || arrlenu(page->notes) >= PAGE_NOTES ||
        arrlenu(page->values) >= PAGE_VALUES)
        machine_flush(ledger->machine);
}

void ledger_add_event(struct ledger *ledger, uint32_t thread, const struct memtick_event *event) {
    add_note(ledger, (struct note){NOTE_EVENT, thread, .event = keep_event(event, &ledger->page->values)});
}

void ledger_add_record(struct ledger *ledger, struct memtick_record *record) {
    add_note(ledger, (struct note){NOTE_RECORD, .record = record});
}

void ledger_add_path(struct ledger *ledger, const struct path_definition *definition) {
    add_note(ledger, (struct note){NOTE_PATH, .path = *definition});
}

void ledger_add_restart(struct ledger *ledger) {
    add_note(ledger, (struct note){NOTE_RESTART});
}

void ledger_end(struct ledger *ledger) {
    machine_flush(ledger->machine);
    relay_send(&ledger->relay, true);
}

void *ledger_read(void *context) {
    struct ledger *ledger = context;
    pthread_setname_np(pthread_self(), "memtick-names");
    for (struct ledger_page *page; (page = relay_next_page(&ledger->relay)); relay_release(&ledger->relay)) {
        read_page(ledger, page);
        if (ledger->relay.read >= PAGES_BEFORE_READING_AHEAD)
            names_read_ahead(ledger->blame->names);
    }
    blame_close_tabs(ledger->blame);
    return NULL;
}
