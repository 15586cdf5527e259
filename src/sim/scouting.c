/* Says when scouts may go ahead, and whether what they have found can stand in for their pieces. */
#include "abi/heap_events.h"
#include "sim/direct.h"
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

static struct core *enter_core(struct interleaver *interleaver, const struct actor *actor) {
    return machine_enter(interleaver->machine, interleaver_make_way(interleaver, actor->number, actor->space,
                                                                    (double)actor->clock));
}

/* Returns the core to play it on, or NULL if it cannot stand in for its pieces. */
static struct core *approve(const struct schedule *schedule, const struct actor *actor,
                            const struct sortie *sortie) {
    struct simulation *simulation = schedule->direct->simulation;
    if (sortie->has_failed || !can_be_scouted(schedule) ||
        has_news_until(schedule, actor, sortie->loan.last->piece.last_tsc))
        return NULL;
    for (const struct passage *each = sortie->passages; each < sortie->passages + arrlen(sortie->passages);
         each++) {
        if (!each->has_event)
            continue;
        struct memtick_event event = event_in(sortie, each);
        if (upsets(&event, &simulation->runner.shared_maps, actor->space))
            return NULL;
    }
    struct core *core = enter_core(simulation->runner.interleavers, actor);
    return touches_shared_mapping(core, sortie->outcomes, sortie->outcome_count) ? NULL : core;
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

void take_sortie(struct schedule *schedule, struct actor *actor) {
    struct scouts *scouts = &schedule->direct->scouts;
    scouts_await(scouts);
    struct core *core = approve(schedule, actor, scouts->oldest);
    if (core) {
        play_sortie(schedule, actor, core, scouts->oldest);
        lane_skip(schedule->reader, &scouts->oldest->loan);
        scouts_drop_oldest(scouts);
        scouts->played_count++;
    } else {
        scouts_recall(scouts);
    }
    actor->next = NULL;
    schedule->has_begun_piece = true;
}
