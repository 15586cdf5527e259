/*
 * While all other threads sleep, nothing that one does needs ordering, so its log is read only once. Whoever
 * wakes later comes after all of that anyway.
 */
#include "analysis/cache/order/scheduler.h"

#include <stb_ds.h>

static struct analysed_thread *analysed_solo(const struct scheduler *scheduler) {
    struct analysed_thread *analysed = scheduler->rounds.analysis->threads[scheduler->solo->simulated.number];
    analysed->position = scheduler->solo->position;
    analysed->instructions = scheduler->solo->instructions;
    return analysed;
}

bool analyse_solo_event(struct scheduler *scheduler, const struct memtick_event *event) {
    struct analysis *analysis = scheduler->rounds.analysis;
    struct analysed_thread *analysed = analysed_solo(scheduler);
    analysed->position--;
    analysed->silent_since = analysis->now = event->tsc > analysis->now ? event->tsc : analysis->now;
    analysis_take_event(analysis, analysed, event);
    arrfree(analysed->plan.constraints);
    enum call_role role = analysed->calls.role;
    return role == CALL_CLONE || (arrlenu(analysis->present) > 1 && role != CALL_NONE &&
                                  (role == CALL_FUTEX_WAKE || role == CALL_PIPE_WRITE || role == CALL_EXIT));
}

/* Before this time, nothing has happened that the analysis does not know of. A live program's only thread
 * need not wait for that: it starts no other without a call. */
static uint64_t solo_horizon(const struct scheduler *scheduler) {
    const struct analysis *analysis = scheduler->rounds.analysis;
    bool is_trusted = reader_is_live(scheduler->reader) && arrlenu(analysis->present) == 1 &&
                      !(analysis->run_flags & MEMTICK_RUN_WINDOWED);
    return is_trusted ? UINT64_MAX : analysis->horizon;
}

/* False once it cannot go on by itself. */
static bool advance_solo(struct scheduler *scheduler) {
    struct scheduled_thread *thread = scheduler->solo;
    const struct analysis *analysis = scheduler->rounds.analysis;
    uint64_t tsc, due = analysis_next_tsc(analysis), horizon = solo_horizon(scheduler);
    enum memtick_thread_state state = memtick_thread_peek(scheduler->reader, thread->simulated.number, &tsc);
    if (state == MEMTICK_THREAD_DONE ||
        (state == MEMTICK_THREAD_READY ? tsc >= due : due < analysis->horizon))
        return false;
    if (state == MEMTICK_THREAD_IDLE || (tsc >= horizon && horizon != UINT64_MAX))
        return fetch_more(scheduler);
    if (lane_is_between_pieces(scheduler->reader, thread->simulated.number) && speculate(scheduler))
        return true;
    if (run_fused(scheduler, thread, UINT64_MAX, due < horizon ? due : horizon))
        return true;
    const struct memtick_batch *batch = read_batch(scheduler, thread);
    if (batch->event)
        return !analyse_solo_event(scheduler, batch->event);
    if (batch->step_count)
        run_steps(scheduler, thread, &NO_STEP_LIMITS);
    return true;
}

void run_solo(struct scheduler *scheduler) {
    struct scheduled_thread *thread = scheduler->solo;
    for (uint64_t count = 1; advance_solo(scheduler); count++)
        if (count % BATCHES_PER_PROGRESS == 0)
            scheduler->progress.show(scheduler->progress.context);
    pool_cancel_slices(scheduler->pool, &scheduler->runner->encoder);
    analysis_resume(scheduler->rounds.analysis, analysed_solo(scheduler));
    scheduler->solo = NULL;
    scheduler->now = scheduler->uncontended_since = thread->clock;
    priority_queue_postpone_first(&scheduler->ready, thread->clock);
}
