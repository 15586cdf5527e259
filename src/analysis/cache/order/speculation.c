/* Gives time slices of a lone thread to speculative workers, and commits those whose results hold. */
#include "analysis/cache/order/scheduler.h"

#include "base/arrays.h"
#include "format/heap_events.h"

#include <stb_ds.h>

enum { LOOK_AHEAD_PIECES = 256 };

/* The time from which a record, or another thread, may have to go before a batch; or UINT64_MAX. */
static uint64_t next_interruption_tsc(const struct scheduler *scheduler) {
    uint64_t record = next_record_tsc(scheduler->solo), due = analysis_next_tsc(scheduler->rounds.analysis);
    return record < due ? record : due;
}

static void assign_slices(struct scheduler *scheduler) {
    struct worker_pool *pool = scheduler->pool;
    uint32_t number = scheduler->solo->simulated.number;
    uint64_t position = lane_backlog(scheduler->reader, number).first->log_before;
    uint64_t distance = position - scheduler->offered_position;
    pool->backoff_left -= distance < pool->backoff_left ? distance : pool->backoff_left;
    scheduler->offered_position = position;
    while (next_interruption_tsc(scheduler) == UINT64_MAX) {
        struct backlog backlog = {lane_backlog(scheduler->reader, number), position,
                                  UINT64_C(1) << scheduler->runner->reuse->window_bits};
        if (!reader_has_news(scheduler->reader) || !pool_wants_more(pool, &backlog) ||
            backlog.pieces.last->number - backlog.pieces.first->number >= LOOK_AHEAD_PIECES)
            return pool_send(pool, scheduler->reader, &backlog);
        fetch_more(scheduler);
    }
}

struct commit {
    struct recent_lines *recent;
    const struct slice *slice;
    const struct scheduled_thread *thread;
    size_t next_residency;
};

static void replay_residencies_before(struct commit *commit, uint32_t tick) {
    const struct residency *residencies = commit->slice->residencies;
    while (commit->next_residency < arrlenu(residencies) &&
           residencies[commit->next_residency].first_use < tick)
        recent_replay(commit->recent, commit->thread->simulated.space,
                      &residencies[commit->next_residency++]);
}

static void advance_reuse(struct commit *commit, struct mark mark) {
    replay_residencies_before(commit, mark.tick);
    if (reuse_advance(commit->recent->reuse, commit->thread->clock + mark.instructions))
        recent_replay_window(commit->recent, commit->thread->simulated.space, mark.tick);
}

static void pass_windows(struct commit *commit, const struct segment *segment) {
    const struct slice *slice = commit->slice;
    const struct reuse *reuse = commit->recent->reuse;
    uint64_t clock = commit->thread->clock;
    advance_reuse(commit, (struct mark){0, segment->first_tick});
    for (uint32_t i = segment_before(slice, segment)->mark_end;
         i < segment->mark_end && clock + segment->done.duration >= reuse_window_end(reuse); i++)
        if (clock + slice->marks[i].instructions >= reuse_window_end(reuse))
            advance_reuse(commit, slice->marks[i]);
}

static void commit_slice(struct scheduler *scheduler, struct core *core, const struct slice *slice) {
    struct scheduled_thread *thread = scheduler->solo;
    struct runner *runner = scheduler->runner;
    struct splice splice;
    struct commit commit = {&core->machine->recent, slice, thread};
    splice_begin(&splice, core);
    for (const struct segment *each = slice->segments; each != array_end(slice->segments); each++) {
        if (each->is_event) {
            struct memtick_event event = event_from(each->event, slice->values);
            take_event(scheduler, thread, &event);
            analyse_solo_event(scheduler, &event);
        } else {
            uint32_t first = segment_before(slice, each)->result_end;
            pass_windows(&commit, each);
            splice_results(&splice, slice->results + first, each->result_end - first, slice->site_map->sites);
            runner_add_work(runner, &each->done.work);
            count_work(thread, &each->done);
        }
    }
    replay_residencies_before(&commit, UINT32_MAX);
    splice_end(&splice, &slice->ending);
    runner->window_end = reuse_window_end(runner->reuse);
    for (size_t i = 0; i < arrlenu(slice->runs); i++)
        slice->site_map->patterns[slice->runs[i].pattern]->runs += slice->runs[i].runs;
    lane_skip(scheduler->reader, &slice->piece_range);
}

static bool starts_or_ends_thread(enum system_call call) {
    return call == LINUX_clone || call == LINUX_clone3 || call == LINUX_fork || call == LINUX_vfork ||
           call == LINUX_execve || call == LINUX_execveat || call == LINUX_exit || call == LINUX_exit_group;
}

/* After these, what the worker went on to find may be wrong. */
static bool invalidates_slice(const struct scheduler *scheduler, const struct memtick_event *event) {
    const void *payload = event->values;
    uint32_t backing;
    uint64_t offset;
    switch (event->kind) {
    case MEMTICK_EVENT_SYSCALL:
    case MEMTICK_EVENT_SYSCALL_END:
        return starts_or_ends_thread(
            system_call_of(scheduler->rounds.analysis->architecture, event->values[0]));
    case EVENT_MAP:
        return ((const struct event_map *)payload)->flags & ALLOCATION_SHARED;
    case EVENT_REMAP:
        return shared_maps_locate(&scheduler->runner->shared_maps, scheduler->solo->simulated.space,
                                  ((const struct event_remap *)payload)->old_address, &backing, &offset);
    default:
        return false;
    }
}

/* Returns the core to commit it on, or NULL if it cannot stand in for its pieces. */
static struct core *approve(struct scheduler *scheduler, const struct slice *slice) {
    struct runner *runner = scheduler->runner;
    uint64_t last_tsc = slice->piece_range.last->piece.last_tsc;
    while (!reader_is_live(scheduler->reader) && scheduler->rounds.analysis->horizon <= last_tsc &&
           fetch_more(scheduler))
        continue;
    if (slice->has_failed || next_interruption_tsc(scheduler) <= last_tsc)
        return NULL;
    for (const struct segment *each = slice->segments; each != array_end(slice->segments); each++) {
        if (!each->is_event)
            continue;
        struct memtick_event event = event_from(each->event, slice->values);
        if (invalidates_slice(scheduler, &event))
            return NULL;
    }
    runner_select(runner, &scheduler->solo->simulated);
    struct requester requester = runner_requester(runner, 0);
    struct core *core = machine_enter(runner->machines[0], &requester);
    return results_hold(core, slice->results, slice->result_count) ? core : NULL;
}

bool speculate(struct scheduler *scheduler) {
    struct worker_pool *pool = scheduler->pool;
    struct runner *runner = scheduler->runner;
    if (!pool->limit || !runner_can_fuse(runner) || !runner->machines[0]->offloads_lower ||
        arrlenu(scheduler->rounds.analysis->present) > 1)
        return false;
    assign_slices(scheduler);
    struct slice *slice =
        pool_find(pool, lane_backlog(scheduler->reader, scheduler->solo->simulated.number).first);
    if (!slice)
        return false;
    pool_await(pool, slice, &runner->encoder);
    struct core *core = approve(scheduler, slice);
    if (core)
        commit_slice(scheduler, core, slice);
    pool_drop(pool, slice, core);
    return core;
}
