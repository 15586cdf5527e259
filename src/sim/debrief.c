/* Plays a lone thread's sortie all at once, as the direct way would have played its pieces. */
#include "abi/heap_events.h"
#include "sim/direct.h"
#include "sim/patterns.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

#include <sys/syscall.h>

void splice_turn(struct direct *direct, struct actor *actor, struct splice *splice,
                 const struct sortie *sortie, const struct passage *turn) {
    uint32_t first = passage_before(sortie, turn)->outcome_end;
    splice_outcomes(splice, sortie->outcomes + first, turn->outcome_end - first, sortie->glossary->sites);
    runner_add_work(&direct->simulation->runner, actor->number, &turn->work);
    direct_add_credit(direct, turn->work.instructions);
    actor->clock += turn->duration;
    actor->reached_tsc = turn->end_tsc;
}

void finish_sortie(struct schedule *schedule, struct sortie *sortie) {
    for (size_t i = 0; i < arrlenu(sortie->runs); i++)
        sortie->glossary->patterns[sortie->runs[i].pattern]->runs += sortie->runs[i].runs;
    lane_skip(schedule->reader, &sortie->loan);
    scouts_drop(&schedule->direct->scouts, sortie, true);
}

struct debriefing {
    struct recent_lines *recent;
    const struct sortie *sortie;
    const struct actor *actor;
    size_t next_stay;
};

static void replay_stays_before(struct debriefing *debriefing, uint32_t tick) {
    const struct stay *stays = debriefing->sortie->stays;
    for (; debriefing->next_stay < arrlenu(stays) && stays[debriefing->next_stay].first_use < tick;)
        recent_replay(debriefing->recent, debriefing->actor->space, &stays[debriefing->next_stay++]);
}

static void advance_reuse(struct debriefing *debriefing, struct mark mark) {
    replay_stays_before(debriefing, mark.tick);
    if (reuse_advance(debriefing->recent->reuse, debriefing->actor->clock + mark.instructions))
        recent_replay_window(debriefing->recent, debriefing->actor->space, mark.tick);
}

static void pass_windows(struct debriefing *debriefing, const struct passage *turn) {
    const struct sortie *sortie = debriefing->sortie;
    const struct reuse *reuse = debriefing->recent->reuse;
    uint64_t clock = debriefing->actor->clock;
    advance_reuse(debriefing, (struct mark){0, turn->first_tick});
    for (uint32_t i = passage_before(sortie, turn)->mark_end;
         i < turn->mark_end && clock + turn->duration >= reuse_window_end(reuse); i++)
        if (clock + sortie->marks[i].instructions >= reuse_window_end(reuse))
            advance_reuse(debriefing, sortie->marks[i]);
}

/* With no other thread to go ahead meanwhile, a wait ends at once. */
static void play_event(struct schedule *schedule, struct actor *actor, struct memtick_event event) {
    schedule->now = actor->clock;
    take_event(schedule, actor, &event);
    if (actor->state == ACTOR_WAITING)
        actor_resume(schedule, actor);
    actor->reached_tsc = event.tsc;
}

static void play_sortie(struct schedule *schedule, struct actor *actor, struct core *core,
                        const struct sortie *sortie) {
    struct splice splice;
    struct debriefing debriefing = {&core->machine->recent, sortie, actor};
    splice_begin(&splice, core);
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (each->is_event) {
            play_event(schedule, actor, event_in(sortie, each));
        } else {
            pass_windows(&debriefing, each);
            splice_turn(schedule->direct, actor, &splice, sortie, each);
            actor->is_in_call = false;
        }
    }
    replay_stays_before(&debriefing, UINT32_MAX);
    splice_end(&splice, &sortie->ending);
    actor->stalled_ticks = actor->drained_tsc = 0;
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

/* Returns the core to play it on, or NULL if it cannot stand in for its pieces. */
static struct core *approve(const struct schedule *schedule, const struct actor *actor,
                            const struct sortie *sortie) {
    struct runner *runner = &schedule->direct->simulation->runner;
    if (sortie->has_failed || !is_lone_run(schedule) ||
        next_news_tsc(schedule, actor) <= sortie->loan.last->piece.last_tsc)
        return NULL;
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (!each->is_event)
            continue;
        struct memtick_event event = event_in(sortie, each);
        if (upsets(&event, &runner->shared_maps, actor->space))
            return NULL;
    }
    struct core *core = machine_enter(runner->interleavers->machine, make_way_for(schedule, actor));
    return outcomes_hold(core, sortie->outcomes, sortie->outcome_count) ? core : NULL;
}

void take_sortie(struct schedule *schedule, struct actor *actor) {
    struct scouts *scouts = &schedule->direct->scouts;
    struct sortie *sortie = scouts_find(scouts, lane_backlog(schedule->reader, actor->number).first);
    scouts_await(scouts, sortie, schedule->encoder);
    struct core *core = approve(schedule, actor, sortie);
    if (core) {
        play_sortie(schedule, actor, core, sortie);
        finish_sortie(schedule, sortie);
    } else {
        scouts_drop(scouts, sortie, false);
    }
    actor->next = NULL;
    schedule->has_begun_piece = true;
}
