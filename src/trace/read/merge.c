/* Merges the threads and the records by time. Nothing is given out until the horizon has passed it. */
#include "trace/read/reader.h"

#include "trace/read/numbered.h"

void merge_offer(struct memtick_reader *reader, struct lane *lane) {
    uint64_t tsc;
    if (!lane->is_merging && lane_peek(reader, lane, &tsc) == MEMTICK_THREAD_READY) {
        lane->is_merging = true;
        priority_queue_add(&reader->ready, (struct queue_entry){tsc, lane->thread.number, lane});
    }
}

/* Only now, because peeking ends the life of what the client was given. */
static void move_served_lane(struct memtick_reader *reader) {
    struct lane *lane = reader->served;
    reader->served = NULL;
    uint64_t tsc = lane->expansion.tsc;
    enum memtick_thread_state state =
        lane->expansion.batch ? MEMTICK_THREAD_READY : lane_peek(reader, lane, &tsc);
    if (state == MEMTICK_THREAD_READY) {
        priority_queue_postpone_first(&reader->ready, tsc);
        return;
    }
    priority_queue_remove_first(&reader->ready);
    if (state == MEMTICK_THREAD_IDLE)
        lane->is_merging = false;
}

static void serve_record(struct memtick_reader *reader) {
    reader->item.record = records_take(reader);
    reader->merged_until = reader->record_read->tsc = greater(reader->record_read->tsc, reader->merged_until);
}

/* A batch whose time has passed happens at the present. */
static void hold_to_present(struct memtick_reader *reader, struct decoder *decoder) {
    struct memtick_batch *batch = &decoder->batch;
    if (batch->begin_tsc < reader->merged_until) {
        reader->summary.late_batches += batch->step_count || batch->event;
        decoder->event.tsc = batch->begin_tsc = reader->merged_until;
        batch->end_tsc = greater(batch->end_tsc, batch->begin_tsc);
    }
    reader->merged_until = batch->begin_tsc;
}

static bool serve_accesses(struct memtick_reader *reader, struct lane *lane) {
    /* Records go first on a tie, and what is at the horizon has to wait. */
    uint64_t limit = lesser(priority_queue_first_tsc(&reader->records), reader->horizon);
    uint64_t until = lesser(priority_queue_second_tsc(&reader->ready), limit - 1);
    size_t count = expansion_next(&lane->expansion, &reader->options, greater(until, lane->expansion.tsc),
                                  reader->accesses, ACCESS_RUN_LIMIT);
    if (!count)
        return false;
    for (size_t i = 0; i < count && reader->accesses[i].tsc < reader->merged_until; i++)
        reader->accesses[i].tsc = reader->merged_until;
    reader->merged_until = reader->accesses[count - 1].tsc;
    reader->item.accesses = reader->accesses;
    reader->item.access_count = count;
    return true;
}

/* False if the lane moved on without anything to show. */
static bool serve_lane(struct memtick_reader *reader, struct lane *lane) {
    reader->served = lane;
    reader->item.thread = &lane->thread;
    if (!lane->expansion.batch) {
        const struct memtick_batch *batch = lane_read(reader, lane);
        hold_to_present(reader, &lane->decoder);
        reader->item.event = batch->event;
        if (reader->options.detail == MEMTICK_DETAIL_BATCHES)
            reader->item.batch = batch;
        if (reader->item.batch || batch->event || !batch->step_count)
            return reader->item.batch || batch->event;
        if (!expansion_start(&lane->expansion, batch, &reader->options))
            return false;
    }
    return serve_accesses(reader, lane);
}

uint64_t reader_piece_number(const struct memtick_reader *reader) {
    /* An event ends a piece only if its thread was killed. */
    return reader->served->is_decoding ? reader->served->oldest->number : UINT64_MAX;
}

static void start_merging(struct memtick_reader *reader) {
    reader->is_merging = true;
    for (size_t i = 0; i < arrlenu(reader->lanes); i++)
        if (reader->lanes[i])
            merge_offer(reader, reader->lanes[i]);
}

static const struct memtick_item *next_item(struct memtick_reader *reader) {
    if (!reader->is_merging)
        start_merging(reader);
    for (;;) {
        if (reader->served)
            move_served_lane(reader);
        reader->item = (struct memtick_item){0};
        uint64_t record_tsc = priority_queue_first_tsc(&reader->records),
                 lane_tsc = priority_queue_first_tsc(&reader->ready);
        if (lesser(record_tsc, lane_tsc) >= reader->horizon && !reader->is_exhausted) {
            reader_fetch(reader);
        } else if (reader->records.count && record_tsc <= lane_tsc) {
            serve_record(reader);
            return &reader->item;
        } else if (!reader->ready.count) {
            return NULL;
        } else if (serve_lane(reader, reader->ready.items[0].subject)) {
            return &reader->item;
        }
    }
}

const struct memtick_item *memtick_next(struct memtick_reader *reader) {
    return GUARDED(reader, next_item(reader));
}
