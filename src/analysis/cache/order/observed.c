/* The observed order: merges the threads' batches by time, request by request. */
#include "analysis/cache/order/order.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/priority_queue.h"
#include "trace/read/copies.h"

#include <stdlib.h>

/* Times are in parts of a tick. A load is stamped after it and a store before it, so within one tick the
 * store is first. */
enum { TICK_PARTS = 1024, AFTER_THE_STAMP = TICK_PARTS / 4 };

/* Only a damaged trace gets there. */
#define TICK_LIMIT (UINT64_C(1) << 50)

/* A thread, and the requests of its latest batch. The first `head` of them were made at `begin`, the last
 * `tail` at `end`, and the rest at even intervals. */
struct observed_thread {
    struct simulated_thread simulated;
    request *requests; /* stb_ds arrays */
    uint32_t *sites;
    size_t next, head, tail;
    uint64_t begin, end;
};

struct merge {
    struct runner *runner;
    struct observed_thread **threads; /* an stb_ds array, by number; NULL unless it is alive and has run */
    struct priority_queue unfinished; /* threads with requests left, by the time of the next */
    uint64_t turns;
    uint64_t origin; /* the tsc of the first batch, or UINT64_MAX */
};

static uint64_t time_of(const struct observed_thread *thread, size_t index) {
    size_t count = arrlenu(thread->requests), spread = count - thread->head - thread->tail;
    if (index < thread->head)
        return thread->begin;
    if (index >= count - thread->tail)
        return thread->end + AFTER_THE_STAMP;
    double share = ((double)(index - thread->head) + 0.5) / (double)spread;
    return thread->begin + (uint64_t)((double)(thread->end - thread->begin) * share);
}

/* How many of the thread's requests are earlier than the time. */
static size_t count_before(const struct observed_thread *thread, uint64_t time) {
    size_t count = arrlenu(thread->requests), spread = count - thread->head - thread->tail;
    if (time <= thread->begin)
        return 0;
    if (time >= thread->end)
        return time > thread->end + AFTER_THE_STAMP ? count : count - thread->tail;
    double share = (double)(time - thread->begin) / (double)(thread->end - thread->begin);
    return thread->head + (size_t)((double)spread * share + 0.4999);
}

/* Runs the earliest thread until another's turn, or until `limit`. On a tie it then goes last. */
static void run_code(struct merge *merge, uint64_t limit) {
    struct observed_thread *thread = merge->unfinished.items[0].subject;
    uint64_t second = priority_queue_second_tsc(&merge->unfinished);
    size_t first = thread->next, due = count_before(thread, second < limit ? second : limit);
    thread->next = due > first ? due : first + 1;
    runner_select(merge->runner, &thread->simulated);
    runner_run_requests(merge->runner, thread->requests + first, thread->sites + first, thread->next - first);
    merge->unfinished.items[0].tiebreak = ++merge->turns;
    if (thread->next < arrlenu(thread->requests))
        priority_queue_postpone_first(&merge->unfinished, time_of(thread, thread->next));
    else
        priority_queue_remove_first(&merge->unfinished);
}

/* Carries out all that is earlier than `time`, and all of the thread's own. */
static void catch_up(struct merge *merge, uint32_t number, uint64_t time) {
    const struct observed_thread *own = number < arrlenu(merge->threads) ? merge->threads[number] : NULL;
    while (priority_queue_first_tsc(&merge->unfinished) < time)
        run_code(merge, time);
    while (own && own->next < arrlenu(own->requests))
        run_code(merge, own->end + UINT64_C(2) * AFTER_THE_STAMP);
}

static uint64_t time_at(const struct merge *merge, uint64_t tsc) {
    uint64_t ticks = tsc > merge->origin ? tsc - merge->origin : 0;
    return (ticks < TICK_LIMIT ? ticks : TICK_LIMIT) * TICK_PARTS;
}

static struct observed_thread *thread_of(struct merge *merge, const struct memtick_thread *thread) {
    extend_to(merge->threads, thread->number);
    struct observed_thread **own = &merge->threads[thread->number];
    if (!*own) {
        *own = allocate(1, sizeof **own);
        (*own)->simulated = (struct simulated_thread){thread->number, thread->space};
    }
    return *own;
}

/* Finds the requests that carry the batch's own stamps. Any before or after those are given them too. */
static void find_stamped(const struct memtick_batch *batch, struct observed_thread *thread) {
    size_t index = 0, count = arrlenu(thread->requests);
    for (size_t i = 0; i < batch->step_count && !thread->tail; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        if (!path->user)
            return;
        index += ((const struct pattern *)path->user)->fetch_count;
        for (uint32_t j = 0; j < path->site_count && index < count && !thread->tail; j++, index++) {
            if (path->sites[j].flags & MEMTICK_SITE_AT_BEGIN)
                thread->head = index + 1;
            else if (path->sites[j].flags & MEMTICK_SITE_AT_END)
                thread->tail = count - index;
        }
    }
}

/* Of a batch that outgrows the encoder's buffer, all but the last part runs at its beginning. */
static void take_batch(struct merge *merge, const struct memtick_batch *batch) {
    struct runner *runner = merge->runner;
    struct encoder *encoder = &runner->encoder;
    struct observed_thread *thread = thread_of(merge, batch->thread);
    struct steps steps = steps_of(batch);
    thread->begin = time_at(merge, batch->begin_tsc);
    thread->end = time_at(merge, batch->end_tsc);
    thread->next = thread->head = thread->tail = 0;
    runner_select(runner, &thread->simulated);
    runner_set_time(runner, thread->begin / TICK_PARTS);
    struct timed_work done = {0};
    encode_steps(encoder, &steps, &NO_STEP_LIMITS, &done);
    runner_add_work(runner, &done.work);
    arrsetlen(thread->requests, encoder->count);
    arrsetlen(thread->sites, encoder->count);
    if (!encoder->count)
        return;
    memcpy(thread->requests, encoder->requests, encoder->count * sizeof *thread->requests);
    memcpy(thread->sites, encoder->sites, encoder->count * sizeof *thread->sites);
    encoder->count = 0;
    find_stamped(batch, thread);
    priority_queue_add(&merge->unfinished, (struct queue_entry){time_of(thread, 0), ++merge->turns, thread});
}

static void end_thread(struct merge *merge, size_t number) {
    struct observed_thread *thread = number < arrlenu(merge->threads) ? merge->threads[number] : NULL;
    if (!thread)
        return;
    runner_end_thread(merge->runner, &thread->simulated);
    arrfree(thread->requests);
    arrfree(thread->sites);
    free(thread);
    merge->threads[number] = NULL;
}

static void take_item(struct merge *merge, const struct memtick_item *item) {
    const struct memtick_record *record = item->record;
    if (record) {
        catch_up(merge, record->thread, time_at(merge, record->tsc));
        if (record->kind == MEMTICK_THREAD_END)
            end_thread(merge, record->thread);
        runner_take_record(merge->runner, record_copy(record));
        return;
    }
    if (merge->origin == UINT64_MAX)
        merge->origin = item->batch->begin_tsc;
    if (item->event || item->batch->step_count)
        catch_up(merge, item->thread->number, time_at(merge, item->batch->begin_tsc));
    if (item->event)
        runner_take_event(merge->runner, &thread_of(merge, item->thread)->simulated, item->event);
    else if (item->batch->step_count && runner_admits(merge->runner, item->batch))
        take_batch(merge, item->batch);
}

void order_as_observed(struct memtick_reader *reader, struct runner *runner, struct progress progress) {
    struct merge merge = {runner, .origin = UINT64_MAX};
    uint64_t count = 0;
    for (const struct memtick_item *item; (item = memtick_next(reader));) {
        take_item(&merge, item);
        if (++count % BATCHES_PER_PROGRESS == 0)
            progress.show(progress.context);
    }
    catch_up(&merge, 0, UINT64_MAX);
    for (size_t i = 0; i < arrlenu(merge.threads); i++)
        end_thread(&merge, i);
    arrfree(merge.threads);
    free(merge.unfinished.items);
}
