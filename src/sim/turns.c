/*
 * While several threads run, each may get ahead of the others by a small share of the time for which all has
 * been calm. That bounds how late the start of any contention is seen. From then on they go in step again.
 */
#include "sim/direct.h"
#include "sim/schedule.h"

#include <stb_ds.h>

/* In instructions. */
enum { SHORTEST_LEAD = 512, LONGEST_LEAD = 1 << 14, CALM_PER_LEAD = 32 };

bool has_news_until(const struct schedule *schedule, const struct actor *actor, uint64_t tsc) {
    const struct process *process = actor->process;
    if (process->records && process->records[process->next_record]->tsc <= tsc)
        return true;
    for (size_t i = 0; i < arrlenu(schedule->ended); i++) {
        const struct actor *ended = schedule->ended[i];
        if (ended != actor && ended->space == actor->space && ended->end->tsc <= tsc)
            return true;
    }
    return false;
}

/* How far the thread may go, or 0 if it must keep in step. */
static uint64_t lead_allowed(struct schedule *schedule, const struct actor *actor) {
    if (schedule->direct->has_met_contention)
        schedule->calm_since = schedule->now;
    schedule->direct->has_met_contention = false;
    if (arrlenu(schedule->running) == 1)
        return UINT64_MAX;
    uint64_t lead = (schedule->now - schedule->calm_since) / CALM_PER_LEAD, next = UINT64_MAX;
    if (lead < SHORTEST_LEAD)
        return 0;
    for (size_t i = 0; i < arrlenu(schedule->running); i++)
        if (schedule->running[i] != actor && schedule->running[i]->clock < next)
            next = schedule->running[i]->clock;
    return next - actor->clock + (lead < LONGEST_LEAD ? lead : LONGEST_LEAD);
}

bool take_direct_turn(struct schedule *schedule, struct actor *actor) {
    uint64_t tsc, last_tsc;
    if (actor->is_in_call || !actor_look_for_code(schedule, actor, &tsc, &last_tsc) ||
        tsc > actor->reached_tsc + actor->stalled_ticks + BLOCKING_TIME ||
        has_news_until(schedule, actor, last_tsc))
        return false;
    uint64_t waking = schedule->earliest ? actor_next_tsc(schedule->earliest) : UINT64_MAX;
    struct turn turn = {actor->number,
                        actor->space,
                        actor->clock,
                        lead_allowed(schedule, actor),
                        waking > tsc ? waking : UINT64_MAX,
                        arrlenu(schedule->running) == 1};
    if (!turn.instruction_limit)
        return false;
    actor->reached_tsc = direct_take_turn(schedule->direct, schedule->reader, &turn);
    actor->clock = turn.clock;
    actor->stalled_ticks = actor->drained_tsc = 0;
    return true;
}
