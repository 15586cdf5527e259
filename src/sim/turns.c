/*
 * While several threads run, each may get ahead of the others by a small share of the time for which all has
 * been calm. That bounds how late the start of any contention is seen. From then on they go in step again.
 * When that share has grown to its limit, all turns are of that length: they are steady.
 */
#include "sim/direct.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

#include <stb_ds.h>

/* In instructions. */
enum { SHORTEST_LEAD = 512, CALM_PER_LEAD = 32 };

uint64_t next_news_tsc(const struct schedule *schedule, const struct actor *actor) {
    const struct process *process = actor->process;
    uint64_t tsc = process->records ? process->records[process->next_record]->tsc : UINT64_MAX;
    for (size_t i = 0; i < arrlenu(schedule->ended); i++) {
        const struct actor *ended = schedule->ended[i];
        if (ended != actor && ended->space == actor->space && ended->end->tsc < tsc)
            tsc = ended->end->tsc;
    }
    return tsc;
}

static uint64_t lead_earned(const struct schedule *schedule) {
    return schedule->direct->has_met_contention ? 0 : (schedule->now - schedule->calm_since) / CALM_PER_LEAD;
}

bool is_steady(const struct schedule *schedule) {
    return lead_earned(schedule) >= schedule->direct->steady_turn &&
           schedule->direct->simulation->runner.interleavers->cores_used > 1;
}

const struct strand *make_way_for(const struct schedule *schedule, const struct actor *actor) {
    return interleaver_make_way(schedule->direct->simulation->runner.interleavers, actor->number,
                                actor->space, (double)actor->clock);
}

/* How far the thread may go, or 0 if it must keep in step. */
static uint64_t lead_allowed(const struct schedule *schedule, const struct actor *actor) {
    if (arrlenu(schedule->running) == 1)
        return UINT64_MAX;
    uint64_t lead = lead_earned(schedule), longest = schedule->direct->steady_turn, next = UINT64_MAX;
    if (lead < SHORTEST_LEAD)
        return 0;
    for (size_t i = 0; i < arrlenu(schedule->running); i++)
        if (schedule->running[i] != actor && schedule->running[i]->clock < next)
            next = schedule->running[i]->clock;
    return next - actor->clock + (lead < longest ? lead : longest);
}

static void take_turn(struct schedule *schedule, struct actor *actor, struct turn turn) {
    struct tap_view view;
    if (!actor_look_for_code(schedule, actor, &view)) /* a retelling may have ended short of it */
        return;
    actor->reached_tsc = direct_take_turn(schedule->direct, schedule->reader, &turn);
    actor->clock = turn.clock;
}

static void take_steady_turn(struct schedule *schedule, struct actor *actor, uint64_t log_position) {
    const struct interleaver *interleaver = schedule->direct->simulation->runner.interleavers;
    const struct strand *strand = make_way_for(schedule, actor);
    if (schedule->direct->has_met_contention || interleaver->has_shared_a_core)
        break_off_all_retellings(schedule);
    struct core *core = machine_enter(interleaver->machine, strand);
    actor->core = core;
    if (!actor->retelling || !retell_turn(schedule, actor, core)) {
        if (actor->retelling)
            break_off_retelling(schedule, actor);
        take_turn(
            schedule, actor,
            (struct turn){strand, actor->clock, schedule->direct->steady_turn, UINT64_MAX, TURN_STEADY});
    }
    scout_among_threads(schedule, actor, log_position);
}

bool take_direct_turn(struct schedule *schedule, struct actor *actor) {
    struct tap_view view;
    if (actor->is_in_call || !actor_look_for_code(schedule, actor, &view) ||
        view.tsc > actor->reached_tsc + actor->stalled_ticks + PREEMPTION_TIME ||
        next_news_tsc(schedule, actor) <= view.last_tsc)
        return false;
    if (schedule->direct->has_met_contention)
        schedule->calm_since = schedule->now;
    schedule->direct->has_met_contention = false;
    if (is_steady(schedule)) {
        take_steady_turn(schedule, actor, view.log_before);
    } else {
        uint64_t waking = schedule->earliest ? actor_next_tsc(schedule->earliest) : UINT64_MAX;
        uint64_t lead = lead_allowed(schedule, actor);
        if (!lead)
            return false;
        break_off_all_retellings(schedule);
        take_turn(schedule, actor,
                  (struct turn){make_way_for(schedule, actor), actor->clock, lead,
                                waking > view.tsc ? waking : UINT64_MAX,
                                arrlenu(schedule->running) == 1 ? TURN_ALONE : TURN_AMONG_OTHERS});
    }
    actor->stalled_ticks = actor->drained_tsc = 0;
    return true;
}
