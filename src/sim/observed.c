#include "sim/order.h"

static uint64_t since(uint64_t origin, uint64_t tsc) {
    return tsc > origin ? tsc - origin : 0;
}

void order_as_observed(struct memtick_reader *reader, struct encoder *encoder, struct progress progress) {
    uint64_t origin = 0, count = 0;
    bool started = false;
    for (const struct memtick_item *item; (item = memtick_next(reader));) {
        const struct memtick_batch *batch = item->batch;
        if (batch && !started) {
            started = true;
            origin = batch->begin_tsc;
        }
        if (item->record)
            encode_record(encoder, started ? since(origin, item->record->tsc) : 0, record_copy(item->record));
        else if (item->event)
            encode_event(encoder, item->thread->number, since(origin, item->event->tsc), item->event);
        else if (batch)
            encode_between(encoder, batch, since(origin, batch->begin_tsc), since(origin, batch->end_tsc));
        if (++count % BATCHES_PER_PROGRESS == 0)
            progress.show(progress.context);
    }
}
