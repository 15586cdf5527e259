/* Says when scouts may go ahead, and what becomes of a sortie when its thread gets there. */
#include "sim/direct.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

/* Past this, a thread's log is not waited for. */
#define LOOK_AHEAD_TIME PREEMPTION_TIME
enum { LOOK_AHEAD_PIECES = 256 };

static const struct machine *machine_of(const struct schedule *schedule) {
    return schedule->direct->probing.probes.machine;
}

bool is_lone_run(const struct schedule *schedule) {
    return schedule->direct->is_on && machine_of(schedule)->lends_lower &&
           arrlenu(schedule->running) + arrlenu(schedule->waiting) == 1;
}

static bool can_guard(const struct schedule *schedule) {
    return schedule->direct->is_on && is_steady(schedule) && machine_of(schedule)->puts_off_second_level &&
           !schedule->direct->simulation->runner.interleavers->has_shared_a_core;
}

static struct prospect prospect_of(const struct schedule *schedule, const struct actor *actor) {
    return (struct prospect){lane_backlog(schedule->reader, actor->number),
                             actor->log_position,
                             next_news_tsc(schedule, actor),
                             arrlenu(schedule->running),
                             actor->core,
                             UINT64_C(1) << schedule->direct->simulation->reuse->window_bits,
                             schedule->direct->steady_turn};
}

static void move_on(struct scouts *scouts, struct actor *actor, uint64_t log_position) {
    uint64_t distance = log_position - actor->log_position;
    scouts->rest_left -= distance < scouts->rest_left ? distance : scouts->rest_left;
    actor->log_position = log_position;
}

void scout_for_lone_thread(struct schedule *schedule) {
    struct scouts *scouts = &schedule->direct->scouts;
    schedule->has_begun_piece = false;
    while (is_lone_run(schedule) && arrlenu(schedule->running)) {
        struct actor *actor = schedule->running[0];
        const struct queued_piece *first = lane_backlog(schedule->reader, actor->number).first;
        if (first)
            move_on(scouts, actor, first->log_before);
        struct prospect prospect = prospect_of(schedule, actor);
        if (prospect.until_tsc != UINT64_MAX)
            return;
        if (!reader_has_news(schedule->reader) ||
            (first && (!scouts_want_more(scouts, &prospect) ||
                       prospect.backlog.last->number - first->number >= LOOK_AHEAD_PIECES))) {
            scouts_send(scouts, schedule->reader, &prospect);
            return;
        }
        schedule_fetch(schedule);
    }
}

/* What has been fetched can sway the order of threads. So this fetches alike, with scouts or without. */
void scout_among_threads(struct schedule *schedule, struct actor *actor, uint64_t log_position) {
    struct scouts *scouts = &schedule->direct->scouts;
    if (log_position == actor->log_position || !can_guard(schedule))
        return;
    move_on(scouts, actor, log_position);
    for (struct prospect prospect; prospect = prospect_of(schedule, actor),
                                   scouts_want_more(scouts, &prospect) && reader_has_news(schedule->reader) &&
                                       schedule->horizon < actor->reached_tsc + LOOK_AHEAD_TIME;)
        schedule_fetch(schedule);
    /* Each thread in turn has the first choice. */
    for (size_t count = arrlenu(schedule->running), first = scouts->sent_count, i = 0; i < count; i++) {
        const struct actor *each = schedule->running[(first + i) % count];
        struct prospect prospect = prospect_of(schedule, each);
        if (each->core && !scouts_send(scouts, schedule->reader, &prospect))
            return;
    }
}

bool meets_sortie(struct schedule *schedule, struct actor *actor) {
    struct scouts *scouts = &schedule->direct->scouts;
    if (!scouts->limit || !lane_is_between_pieces(schedule->reader, actor->number))
        return false;
    schedule->has_begun_piece = true;
    struct sortie *sortie = scouts_find(scouts, lane_backlog(schedule->reader, actor->number).first);
    if (!sortie)
        return false;
    if (!sortie->guarded_for && is_lone_run(schedule)) {
        const struct loan *loan = &sortie->loan;
        schedule->sortie_batch = (struct memtick_batch){&loan->thread, queued_piece_start(loan->first),
                                                        loan->last->piece.last_tsc};
        actor->next = &schedule->sortie_batch;
        return true;
    }
    sortie->is_called_off = !sortie->guarded_for || !can_guard(schedule);
    scouts_await(scouts, sortie, schedule->encoder);
    if (sortie->is_called_off || sortie->has_failed || !arrlenu(sortie->passages)) {
        scouts_drop(scouts, sortie, false);
        return false;
    }
    begin_retelling(schedule, actor, sortie);
    return true;
}
