/* Decides whether a sortie can stand in for its pieces, and plays it as the direct way would have played
 * those. */
#include "abi/heap_events.h"
#include "sim/direct.h"
#include "sim/patterns.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

#include <sys/syscall.h>

static bool can_be_scouted(const struct schedule *schedule) {
    return schedule->direct->is_on && machine_can_splice(schedule->direct->probing.probes.machine) &&
           arrlenu(schedule->running) + arrlenu(schedule->waiting) == 1;
}

void send_scouts_ahead(struct schedule *schedule) {
    struct direct *direct = schedule->direct;
    schedule->has_begun_piece = false;
    while (can_be_scouted(schedule) && arrlenu(schedule->running)) {
        struct loan backlog = lane_backlog(schedule->reader, schedule->running[0]->number);
        if (has_news_until(schedule, schedule->running[0], UINT64_MAX))
            return;
        if (!scouts_want_more(&direct->scouts, &backlog) || !reader_has_news(schedule->reader))
            return scouts_send(&direct->scouts, schedule->reader, &backlog,
                               UINT64_C(1) << direct->simulation->reuse->window_bits);
        schedule_fetch(schedule);
    }
}

static struct memtick_event event_in(const struct sortie *sortie, const struct passage *passage) {
    return (struct memtick_event){passage->end_tsc, passage->event_kind, passage->value_count,
                                  sortie->values + passage->first_value};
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

static struct core *enter_core(struct simulation *simulation, const struct actor *actor) {
    struct interleaver *interleaver = simulation->runner.interleavers;
    return machine_enter(interleaver->machine, interleaver_make_way(interleaver, actor->number, actor->space,
                                                                    (double)actor->clock));
}

static bool holds(const struct schedule *schedule, const struct actor *actor, const struct sortie *sortie) {
    struct simulation *simulation = schedule->direct->simulation;
    if (sortie->has_failed || !can_be_scouted(schedule) ||
        has_news_until(schedule, actor, sortie->loan.last->piece.last_tsc))
        return false;
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (!each->has_event)
            continue;
        struct memtick_event event = event_in(sortie, each);
        if (upsets(&event, &simulation->runner.shared_maps, actor->space))
            return false;
    }
    return !touches_shared_mapping(enter_core(simulation, actor), sortie->outcomes, sortie->outcome_count);
}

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

bool meets_sortie(struct schedule *schedule, struct actor *actor) {
    struct scouts *scouts = &schedule->direct->scouts;
    if (!scouts->limit || !lane_is_between_pieces(schedule->reader, actor->number))
        return false;
    schedule->has_begun_piece = true;
    const struct loan *loan = scouts->oldest ? &scouts->oldest->loan : NULL;
    if (!loan || loan->first != lane_backlog(schedule->reader, actor->number).first)
        return false;
    if (!can_be_scouted(schedule)) {
        scouts_recall(scouts);
        return false;
    }
    schedule->sortie_batch =
        (struct memtick_batch){&loan->thread, queued_piece_start(loan->first), loan->last->piece.last_tsc};
    actor->next = &schedule->sortie_batch;
    return true;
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

static void play(struct schedule *schedule, struct actor *actor, const struct sortie *sortie) {
    struct simulation *simulation = schedule->direct->simulation;
    struct splice splice;
    struct debriefing debriefing = {simulation, sortie, actor, &splice};
    splice_begin(&splice, enter_core(simulation, actor));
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

void take_sortie(struct schedule *schedule, struct actor *actor) {
    struct scouts *scouts = &schedule->direct->scouts;
    scouts_await(scouts);
    if (holds(schedule, actor, scouts->oldest)) {
        play(schedule, actor, scouts->oldest);
        lane_skip(schedule->reader, &scouts->oldest->loan);
        scouts_drop_oldest(scouts);
        scouts->played_count++;
    } else {
        scouts_recall(scouts);
    }
    actor->next = NULL;
    schedule->has_begun_piece = true;
}
