/* The caller reads the first share. A helper for each other one sends it that share's events in pages. */
#include "analysis/stats/events.h"

#include "analysis/stats/shares.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "base/page_ring.h"
#include "base/threads.h"
#include "memtick/batches.h"
#include "trace/read/copies.h"
#include "trace/read/source.h"

#include <stdlib.h>

enum { RING_PAGES = 16, ITEMS_PER_PAGE = 4096, PAGE_WORDS = 32 << 10 };

/* Thread 0 comes first: it stands for a record, or for word of how far a helper has got. */
struct moment {
    uint64_t tsc, thread, piece;
};

struct entry {
    struct moment moment;
    struct memtick_thread thread;
    struct kept_event event;
};

/* Its arrays are stb_ds's. */
struct page {
    struct entry *entries;
    uint64_t *values;
};

struct helper {
    struct memtick_reader *reader;
    pthread_t thread;
    bool has_thread;
    struct page_ring ring; /* of pages */
    struct page *open;     /* NULL before the first */
    const struct entry *next;
};

static const struct moment THE_END = {UINT64_MAX, UINT64_MAX, UINT64_MAX};

static bool precedes(struct moment one, struct moment other) {
    return one.tsc != other.tsc         ? one.tsc < other.tsc
           : one.thread != other.thread ? one.thread < other.thread
                                        : one.piece < other.piece;
}

static struct moment moment_of(const struct memtick_reader *reader, const struct memtick_item *item) {
    if (item->event)
        return (struct moment){item->event->tsc, item->thread->number, reader_piece_number(reader)};
    return (struct moment){.tsc = item->record ? item->record->tsc : item->batch->begin_tsc};
}

/* Ends it with word of how far the reader has got. False if that is the end. */
static bool fill_page(struct memtick_reader *reader, struct page *page) {
    arrsetlen(page->entries, 0);
    arrsetlen(page->values, 0);
    struct moment reached = {0};
    const struct memtick_item *item = NULL;
    for (int i = 0; i < ITEMS_PER_PAGE && arrlen(page->values) < PAGE_WORDS && (item = memtick_next(reader));
         i++) {
        reached = moment_of(reader, item);
        if (item->event)
            arrput(page->entries,
                   ((struct entry){reached, *item->thread, keep_event(item->event, &page->values)}));
    }
    arrput(page->entries, ((struct entry){item ? (struct moment){.tsc = reached.tsc} : THE_END}));
    return item;
}

static void *help(void *argument) {
    struct helper *helper = argument;
    for (bool has_more = true; has_more;) {
        has_more = fill_page(helper->reader, page_ring_blank_page(&helper->ring));
        page_ring_send(&helper->ring, !has_more);
    }
    return NULL;
}

/* Without a thread, the one page is filled here again and again. */
static void receive_page(struct helper *helper) {
    if (helper->has_thread && helper->open)
        page_ring_release(&helper->ring);
    helper->open = (helper->has_thread ? page_ring_next_page : page_ring_blank_page)(&helper->ring);
    if (!helper->has_thread)
        fill_page(helper->reader, helper->open);
    helper->next = helper->open->entries;
}

struct merge {
    struct helper *helpers, *earliest; /* which is NULL if there are none */
    size_t count;
    item_visitor *visit;
    void *context;
};

static void find_earliest(struct merge *merge) {
    for (struct helper *helper = merge->helpers; helper < merge->helpers + merge->count; helper++)
        if (!merge->earliest || precedes(helper->next->moment, merge->earliest->next->moment))
            merge->earliest = helper;
}

static void visit_before(struct merge *merge, struct moment moment) {
    for (; merge->earliest && precedes(merge->earliest->next->moment, moment); find_earliest(merge)) {
        struct helper *helper = merge->earliest;
        const struct entry *entry = helper->next;
        if (!entry->moment.thread) {
            receive_page(helper);
            continue;
        }
        struct memtick_event event = event_from(entry->event, helper->open->values);
        merge->visit(merge->context, &(struct memtick_item){.thread = &entry->thread, .event = &event});
        helper->next++;
    }
}

static void start_helper(struct helper *helper, struct memtick_reader *reader) {
    helper->reader = reader;
    page_ring_init(&helper->ring, sizeof(struct page), RING_PAGES);
    helper->has_thread = start_background_thread(&helper->thread, help, helper) == 0;
}

static void free_page(void *page) {
    arrfree(((struct page *)page)->entries);
    arrfree(((struct page *)page)->values);
}

static void end_helper(struct helper *helper, struct memtick_reader *first) {
    if (helper->has_thread)
        pthread_join(helper->thread, NULL);
    page_ring_free(&helper->ring, free_page);
    share_close(helper->reader, first);
}

struct memtick_reader *events_read(const char *path, item_visitor *visit, void *context,
                                   void (*progress)(struct memtick_reader *reader),
                                   struct memtick_error *error) {
    struct memtick_reader *readers[SHARE_LIMIT];
    uint32_t count = shares_open(path, readers, error);
    if (!count)
        return NULL;
    struct merge merge = {allocate(count - 1, sizeof *merge.helpers), NULL, count - 1, visit, context};
    for (size_t i = 0; i < merge.count; i++)
        start_helper(&merge.helpers[i], readers[i + 1]);
    for (size_t i = 0; i < merge.count; i++)
        receive_page(&merge.helpers[i]);
    find_earliest(&merge);
    for (const struct memtick_item *item; (item = memtick_next(*readers)); progress(*readers)) {
        visit_before(&merge, moment_of(*readers, item));
        if (item->event || item->record)
            visit(context, item);
    }
    visit_before(&merge, THE_END);
    for (size_t i = 0; i < merge.count; i++)
        end_helper(&merge.helpers[i], *readers);
    free(merge.helpers);
    return *readers;
}
