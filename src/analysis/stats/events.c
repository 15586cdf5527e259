/* The caller reads the first share. A helper for each other one sends it that share's events in parcels. */
#include "analysis/stats/events.h"

#include "analysis/stats/shares.h"
#include "base/memory.h"
#include "base/threads.h"
#include "memtick/batches.h"
#include "trace/read/source.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { PARCEL_LIMIT = 16, ITEMS_PER_PARCEL = 4096, PARCEL_WORDS = 32 << 10, READABLE_VALUES = 8 };

/* Thread 0 comes first: it stands for a record, or for word of how far a helper has got. */
struct moment {
    uint64_t tsc, thread, piece;
};

struct entry {
    struct moment moment;
    struct memtick_thread thread;
    struct memtick_event event;
    size_t first_value;
};

/* Its arrays are stb_ds's. */
struct parcel {
    struct entry *entries;
    uint64_t *values;
};

struct helper {
    struct memtick_reader *reader;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct parcel parcels[PARCEL_LIMIT];
    size_t sent, received; /* counts of parcels; the caller is done with those received */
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

static void pack_event(struct parcel *parcel, struct moment moment, const struct memtick_item *item) {
    arrput(parcel->entries, ((struct entry){moment, *item->thread, *item->event, arrlenu(parcel->values)}));
    size_t count = item->event->value_count > READABLE_VALUES ? item->event->value_count : READABLE_VALUES;
    memcpy(arraddnptr(parcel->values, count), item->event->values, count * sizeof *parcel->values);
}

/* Ends it with word of how far the reader has got. False if that is the end. */
static bool fill_parcel(struct memtick_reader *reader, struct parcel *parcel) {
    arrsetlen(parcel->entries, 0);
    arrsetlen(parcel->values, 0);
    struct moment reached = {0};
    const struct memtick_item *item = NULL;
    for (int i = 0;
         i < ITEMS_PER_PARCEL && arrlen(parcel->values) < PARCEL_WORDS && (item = memtick_next(reader));
         i++) {
        reached = moment_of(reader, item);
        if (item->event)
            pack_event(parcel, reached, item);
    }
    arrput(parcel->entries, ((struct entry){item ? (struct moment){.tsc = reached.tsc} : THE_END}));
    return item;
}

static void *help(void *argument) {
    struct helper *helper = argument;
    for (bool has_more = true; has_more;) {
        has_more = fill_parcel(helper->reader, &helper->parcels[helper->sent % PARCEL_LIMIT]);
        pthread_mutex_lock(&helper->lock);
        helper->sent++;
        pthread_cond_signal(&helper->changed);
        while (has_more && helper->sent - helper->received == PARCEL_LIMIT)
            pthread_cond_wait(&helper->changed, &helper->lock);
        pthread_mutex_unlock(&helper->lock);
    }
    return NULL;
}

static struct parcel *open_parcel(struct helper *helper) {
    return &helper->parcels[helper->received % PARCEL_LIMIT];
}

static void receive_parcel(struct helper *helper) {
    pthread_mutex_lock(&helper->lock);
    helper->received += helper->next != NULL;
    pthread_cond_signal(&helper->changed);
    while (helper->has_thread && helper->sent == helper->received)
        pthread_cond_wait(&helper->changed, &helper->lock);
    pthread_mutex_unlock(&helper->lock);
    if (!helper->has_thread)
        fill_parcel(helper->reader, open_parcel(helper));
    helper->next = open_parcel(helper)->entries;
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
            receive_parcel(helper);
            continue;
        }
        struct memtick_event event = entry->event;
        event.values = open_parcel(helper)->values + entry->first_value;
        merge->visit(merge->context, &(struct memtick_item){.thread = &entry->thread, .event = &event});
        helper->next++;
    }
}

static void start_helper(struct helper *helper, struct memtick_reader *reader) {
    helper->reader = reader;
    pthread_mutex_init(&helper->lock, NULL);
    pthread_cond_init(&helper->changed, NULL);
    helper->has_thread = start_background_thread(&helper->thread, help, helper) == 0;
}

static void end_helper(struct helper *helper, struct memtick_reader *first) {
    if (helper->has_thread)
        pthread_join(helper->thread, NULL);
    for (struct parcel *parcel = helper->parcels; parcel < helper->parcels + PARCEL_LIMIT; parcel++) {
        arrfree(parcel->entries);
        arrfree(parcel->values);
    }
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
        receive_parcel(&merge.helpers[i]);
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
