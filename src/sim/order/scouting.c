/* Says when scouts may go ahead of a lone thread, and commits what they found as if it had been run here. */
#include "sim/order/scheduler.h"

#include "abi/heap_events.h"

#include <stb_ds.h>
#include <sys/syscall.h>

enum { LOOK_AHEAD_PIECES = 256 };

/* The time from which a record, or another thread, may have to go before a batch; or UINT64_MAX. */
static uint64_t next_news_tsc(const struct scheduler *scheduler) {
    uint64_t record = next_record_tsc(scheduler->solo), due = analysis_next_tsc(scheduler->rounds.analysis);
    return record < due ? record : due;
}

static void send_scouts(struct scheduler *scheduler) {
    struct scouts *scouts = scheduler->scouts;
    uint32_t number = scheduler->solo->simulated.number;
    uint64_t position = lane_backlog(scheduler->reader, number).first->log_before;
    uint64_t distance = position - scheduler->scouted_position;
    scouts->rest_left -= distance < scouts->rest_left ? distance : scouts->rest_left;
    scheduler->scouted_position = position;
    while (next_news_tsc(scheduler) == UINT64_MAX) {
        struct prospect prospect = {lane_backlog(scheduler->reader, number), position,
                                    UINT64_C(1) << scheduler->runner->reuse->window_bits};
        if (!reader_has_news(scheduler->reader) || !scouts_want_more(scouts, &prospect) ||
            prospect.backlog.last->number - prospect.backlog.first->number >= LOOK_AHEAD_PIECES)
            return scouts_send(scouts, scheduler->reader, &prospect);
        fetch_more(scheduler);
    }
}

struct commit {
    struct recent_lines *recent;
    const struct sortie *sortie;
    const struct scheduled_thread *thread;
    size_t next_stay;
};

static void replay_stays_before(struct commit *commit, uint32_t tick) {
    const struct stay *stays = commit->sortie->stays;
    while (commit->next_stay < arrlenu(stays) && stays[commit->next_stay].first_use < tick)
        recent_replay(commit->recent, commit->thread->simulated.space, &stays[commit->next_stay++]);
}

static void advance_reuse(struct commit *commit, struct mark mark) {
    replay_stays_before(commit, mark.tick);
    if (reuse_advance(commit->recent->reuse, commit->thread->clock + mark.instructions))
        recent_replay_window(commit->recent, commit->thread->simulated.space, mark.tick);
}

static void pass_windows(struct commit *commit, const struct passage *turn) {
    const struct sortie *sortie = commit->sortie;
    const struct reuse *reuse = commit->recent->reuse;
    uint64_t clock = commit->thread->clock;
    advance_reuse(commit, (struct mark){0, turn->first_tick});
    for (uint32_t i = passage_before(sortie, turn)->mark_end;
         i < turn->mark_end && clock + turn->done.duration >= reuse_window_end(reuse); i++)
        if (clock + sortie->marks[i].instructions >= reuse_window_end(reuse))
            advance_reuse(commit, sortie->marks[i]);
}

static void commit_sortie(struct scheduler *scheduler, struct core *core, const struct sortie *sortie) {
    struct scheduled_thread *thread = scheduler->solo;
    struct runner *runner = scheduler->runner;
    struct splice splice;
    struct commit commit = {&core->machine->recent, sortie, thread};
    splice_begin(&splice, core);
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (each->is_event) {
            struct memtick_event event = event_from(each->event, sortie->values);
            take_event(scheduler, thread, &event);
            analyse_solo_event(scheduler, &event);
        } else {
            uint32_t first = passage_before(sortie, each)->outcome_end;
            pass_windows(&commit, each);
            splice_outcomes(&splice, sortie->outcomes + first, each->outcome_end - first,
                            sortie->glossary->sites);
            runner_add_work(runner, &each->done.work);
            count_work(thread, &each->done);
        }
    }
    replay_stays_before(&commit, UINT32_MAX);
    splice_end(&splice, &sortie->ending);
    runner->window_end = reuse_window_end(runner->reuse);
    for (size_t i = 0; i < arrlenu(sortie->runs); i++)
        sortie->glossary->patterns[sortie->runs[i].pattern]->runs += sortie->runs[i].runs;
    lane_skip(scheduler->reader, &sortie->loan);
}

static bool starts_or_ends_thread(uint64_t call) {
    return call == SYS_clone || call == SYS_clone3 || call == SYS_fork || call == SYS_vfork ||
           call == SYS_execve || call == SYS_execveat || call == SYS_exit || call == SYS_exit_group;
}

/* After these, what the scout went on to find may be wrong. */
static bool upsets(const struct memtick_event *event, struct shared_maps *maps, uint32_t space) {
    const void *payload = event->values;
    uint32_t backing;
    uint64_t offset;
    switch (event->kind) {
    case MEMTICK_EVENT_SYSCALL:
    case MEMTICK_EVENT_SYSCALL_END:
        return starts_or_ends_thread(event->values[0]);
    case EVENT_MAP:
        return ((const struct event_map *)payload)->flags & ALLOCATION_SHARED;
    case EVENT_REMAP:
        return shared_maps_locate(maps, space, ((const struct event_remap *)payload)->old_address, &backing,
                                  &offset);
    default:
        return false;
    }
}

/* Returns the core to commit it on, or NULL if it cannot stand in for its pieces. */
static struct core *approve(struct scheduler *scheduler, const struct sortie *sortie) {
    struct runner *runner = scheduler->runner;
    uint64_t last_tsc = sortie->loan.last->piece.last_tsc;
    while (!reader_is_live(scheduler->reader) && scheduler->rounds.analysis->horizon <= last_tsc &&
           fetch_more(scheduler))
        continue;
    if (sortie->has_failed || next_news_tsc(scheduler) <= last_tsc)
        return NULL;
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (!each->is_event)
            continue;
        struct memtick_event event = event_from(each->event, sortie->values);
        if (upsets(&event, &runner->shared_maps, scheduler->solo->simulated.space))
            return NULL;
    }
    runner_select(runner, &scheduler->solo->simulated);
    struct strand strand = runner_strand(runner, 0);
    struct core *core = machine_enter(runner->machines[0], &strand);
    return outcomes_hold(core, sortie->outcomes, sortie->outcome_count) ? core : NULL;
}

bool use_scouts(struct scheduler *scheduler) {
    struct scouts *scouts = scheduler->scouts;
    struct runner *runner = scheduler->runner;
    if (!scouts->limit || !runner_can_fuse(runner) || !runner->machines[0]->lends_lower ||
        arrlenu(scheduler->rounds.analysis->present) > 1)
        return false;
    send_scouts(scheduler);
    struct sortie *sortie =
        scouts_find(scouts, lane_backlog(scheduler->reader, scheduler->solo->simulated.number).first);
    if (!sortie)
        return false;
    scouts_await(scouts, sortie, &runner->encoder);
    struct core *core = approve(scheduler, sortie);
    if (core)
        commit_sortie(scheduler, core, sortie);
    scouts_drop(scouts, sortie, core);
    return core;
}
