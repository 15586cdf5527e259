#include "sim/ledger.h"

#include <stdlib.h>

enum { LEDGER_PAGES = 24, PAGES_BEFORE_READING_AHEAD = 32 };

struct placed_cue {
    struct cue cue;
    size_t outcomes_before;
};

struct ledger_page {
    struct outcome outcomes[PAGE_OUTCOMES];
    size_t outcome_count;
    struct placed_cue *cues; /* stb_ds arrays */
    uint64_t *values;
};

void ledger_init(struct ledger *ledger, struct blame *blame, bool is_read_at_once) {
    *ledger = (struct ledger){.blame = blame, .is_read_at_once = is_read_at_once};
    relay_init(&ledger->relay, sizeof(struct ledger_page), LEDGER_PAGES);
}

static void free_arrays(void *page) {
    arrfree(((struct ledger_page *)page)->cues);
    arrfree(((struct ledger_page *)page)->values);
}

void ledger_free(struct ledger *ledger) {
    relay_free(&ledger->relay, free_arrays);
}

static void read_cue(const struct ledger *ledger, const struct cue *cue, const uint64_t *values) {
    struct blame *blame = ledger->blame;
    if (cue->kind == CUE_EVENT) {
        struct memtick_event event = event_of(cue, values);
        names_event(blame->names, cue->thread, &event);
    } else if (cue->kind == CUE_RECORD) {
        if (cue->record.copy->kind == MEMTICK_THREAD_START)
            blame_start_thread(blame, cue->record.copy);
        names_record(blame->names, cue->record.copy);
        free(cue->record.copy);
    } else if (cue->kind == CUE_PATTERN) {
        blame_define_path(blame, cue);
    } else if (cue->kind == CUE_RESTART) {
        machine_restart_settled_counts(ledger->machine);
        blame_restart(blame);
    }
}

static void read_page(const struct ledger *ledger, struct ledger_page *page) {
    size_t done = 0;
    machine_settle(ledger->machine, page->outcomes, page->outcome_count);
    for (size_t i = 0; i < arrlenu(page->cues); i++) {
        const struct placed_cue *placed = &page->cues[i];
        blame_outcomes(ledger->blame, page->outcomes + done, placed->outcomes_before - done);
        done = placed->outcomes_before;
        read_cue(ledger, &placed->cue, page->values);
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
    empty_array(page->cues);
    empty_array(page->values);
    return page->outcomes;
}

void ledger_add_cue(struct ledger *ledger, const struct cue *cue, const uint64_t *values) {
    struct ledger_page *page = ledger->page;
    struct placed_cue *placed = arraddnptr(page->cues, 1);
    placed->cue = *cue;
    placed->outcomes_before = machine_outcome_count(ledger->machine);
    if (cue->kind == CUE_EVENT) {
        struct memtick_event event = event_of(cue, values);
        placed->cue.event.first_value = keep_values(&page->values, &event);
    }
    if (ledger->is_read_at_once || cue->kind == CUE_RESTART || arrlenu(page->cues) >= PAGE_CUES ||
        arrlenu(page->values) >= PAGE_REQUESTS)
        machine_flush(ledger->machine);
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
