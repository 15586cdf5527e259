/* Plays a sortie as the direct way would have played its pieces. */
#include "sim/direct.h"
#include "sim/patterns.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

/* They are named in the order of their first runs, as they would have been here. */
static void adopt_patterns(struct encoder *encoder, const struct sortie *sortie, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const struct cue *cue = &sortie->patterns[i];
        struct pattern *pattern = adopt_pattern(encoder, cue);
        arrput(sortie->glossary->patterns, pattern);
        for (uint32_t site = pattern->first_site; site < encoder->site_count; site++)
            arrput(sortie->glossary->sites, site);
    }
}

struct debriefing {
    struct simulation *simulation;
    const struct sortie *sortie;
    struct actor *actor;
    struct splice *splice;
    struct passage before; /* the latest that was played */
    size_t next_stay;
};

static void replay_stays_before(struct debriefing *debriefing, uint32_t tick) {
    const struct stay *stays = debriefing->sortie->stays;
    for (; debriefing->next_stay < arrlenu(stays) && stays[debriefing->next_stay].first_use < tick;)
        recent_replay(&debriefing->splice->core->machine->recent, debriefing->actor->space,
                      &stays[debriefing->next_stay++]);
}

static void advance_reuse(struct debriefing *debriefing, struct mark mark) {
    struct recent_lines *recent = &debriefing->splice->core->machine->recent;
    replay_stays_before(debriefing, mark.tick);
    if (reuse_advance(recent->reuse, debriefing->actor->clock + mark.instructions))
        recent_replay_window(recent, debriefing->actor->space, mark.tick);
}

static void play_turn(struct debriefing *debriefing, const struct passage *passage) {
    struct simulation *simulation = debriefing->simulation;
    const struct sortie *sortie = debriefing->sortie;
    const struct passage *before = &debriefing->before;
    struct actor *actor = debriefing->actor;
    advance_reuse(debriefing, (struct mark){0, passage->first_tick});
    for (uint32_t i = before->mark_end;
         i < passage->mark_end && actor->clock + passage->duration >= reuse_window_end(simulation->reuse);
         i++)
        if (actor->clock + sortie->marks[i].instructions >= reuse_window_end(simulation->reuse))
            advance_reuse(debriefing, sortie->marks[i]);
    adopt_patterns(&simulation->encoder, sortie, before->pattern_end, passage->pattern_end);
    splice_outcomes(debriefing->splice, sortie->outcomes + before->outcome_end,
                    passage->outcome_end - before->outcome_end, sortie->glossary->sites);
    runner_add_work(&simulation->runner, actor->number, &passage->work);
    direct_add_credit(simulation->direct, passage->work.instructions);
    actor->clock += passage->duration;
    actor->is_in_call = false;
    debriefing->before = *passage;
}

/* With no other thread to go ahead meanwhile, a wait ends at once. */
static void play_event(struct schedule *schedule, struct actor *actor, struct memtick_event event) {
    schedule->now = actor->clock;
    take_event(schedule, actor, &event);
    if (actor->state == ACTOR_WAITING)
        actor_resume(schedule, actor);
}

void play_sortie(struct schedule *schedule, struct actor *actor, struct core *core,
                 const struct sortie *sortie) {
    struct simulation *simulation = schedule->direct->simulation;
    struct splice splice;
    struct debriefing debriefing = {simulation, sortie, actor, &splice};
    splice_begin(&splice, core);
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (each->has_turn)
            play_turn(&debriefing, each);
        if (each->has_event)
            play_event(schedule, actor, event_in(sortie, each));
        actor->reached_tsc = each->end_tsc;
    }
    replay_stays_before(&debriefing, UINT32_MAX);
    splice_end(&splice, &sortie->ending);
    for (size_t i = 0; i < arrlenu(sortie->runs); i++)
        sortie->glossary->patterns[sortie->runs[i].pattern]->runs += sortie->runs[i].runs;
    actor->stalled_ticks = actor->drained_tsc = 0;
}
