/*
 * Among other threads, a sortie stands in for its thread's log, a turn or an event at a time. Once it can no
 * longer, the log is read after all, up to the same place and only to learn the order within each set.
 */
#include "base/memory.h"
#include "sim/direct.h"
#include "sim/schedule.h"
#include "sim/simulation.h"

#include <stdlib.h>

struct retelling {
    struct sortie *sortie;
    const struct passage *next;
    struct splice splice; /* without a core until the first turn */
};

void begin_retelling(struct schedule *schedule, struct actor *actor, struct sortie *sortie) {
    struct retelling *retelling = actor->retelling = reallocate(NULL, 1, sizeof *retelling);
    retelling->sortie = sortie;
    retelling->next = sortie->passages;
    retelling->splice.core = NULL;
    arrput(schedule->retold, actor);
}

static void forget_retelling(struct schedule *schedule, struct actor *actor) {
    free(actor->retelling);
    actor->retelling = NULL;
    remove_actor(schedule->retold, actor);
}

static void pass_passage(struct schedule *schedule, struct actor *actor) {
    struct retelling *retelling = actor->retelling;
    struct sortie *sortie = retelling->sortie;
    if (++retelling->next < sortie->passages + arrlen(sortie->passages))
        return;
    if (retelling->splice.core)
        splice_end(&retelling->splice, &sortie->ending);
    finish_sortie(schedule, sortie);
    forget_retelling(schedule, actor);
}

bool retelling_peek(const struct retelling *retelling, struct tap_view *view) {
    *view = retelling->next->start;
    return !retelling->next->is_event;
}

const struct memtick_batch *retell_event(struct schedule *schedule, struct actor *actor) {
    struct retold_event *kept = &actor->retold_event;
    kept->event = event_in(actor->retelling->sortie, actor->retelling->next);
    empty_array(kept->values);
    keep_values(&kept->values, &kept->event);
    kept->event.values = kept->values;
    kept->batch =
        (struct memtick_batch){.begin_tsc = kept->event.tsc, kept->event.tsc, .event = &kept->event};
    pass_passage(schedule, actor);
    return &kept->batch;
}

static void replay_stays(struct machine *machine, const struct actor *actor, const struct sortie *sortie,
                         const struct passage *turn) {
    machine_advance_reuse(machine, actor->clock);
    recent_forget_all(&machine->recent);
    for (uint32_t i = passage_before(sortie, turn)->stay_end; i < turn->stay_end; i++)
        recent_replay(&machine->recent, actor->space, &sortie->stays[i]);
    recent_forget_all(&machine->recent);
}

bool retell_turn(struct schedule *schedule, struct actor *actor, struct core *core) {
    struct retelling *retelling = actor->retelling;
    const struct sortie *sortie = retelling->sortie;
    const struct passage *turn = retelling->next;
    uint32_t first = passage_before(sortie, turn)->outcome_end;
    if (!retelling->splice.core)
        splice_begin(&retelling->splice, core);
    if (retelling->splice.is_upset ||
        !outcomes_hold(core, sortie->outcomes + first, turn->outcome_end - first))
        return false;
    replay_stays(core->machine, actor, sortie, turn);
    schedule->direct->turn_kind = TURN_STEADY;
    splice_turn(schedule->direct, actor, &retelling->splice, sortie, turn);
    schedule->direct->turn_kind = TURN_AMONG_OTHERS;
    pass_passage(schedule, actor);
    return true;
}

static struct outcome *discard_page(void *page, size_t count) {
    (void)count;
    return page;
}

static struct machine *understudy_of(struct direct *direct) {
    if (!direct->understudy)
        direct->understudy = machine_for_stretches(
            direct->scouts.geometry,
            (struct machine_observer){allocate(PAGE_OUTCOMES, sizeof(struct outcome)), discard_page});
    return direct->understudy;
}

/* Fills in the sortie's ending anew. The reader finds what the scout did, unless the bytes have changed. */
static void retrace(struct schedule *schedule, const struct actor *actor) {
    struct sortie *sortie = actor->retelling->sortie;
    struct probing *probing = &schedule->direct->probing;
    struct machine *machine = probing->probes.machine, *understudy = understudy_of(schedule->direct);
    struct strand strand = {.space = actor->space, .thread = actor->number};
    probing->probes.machine = understudy;
    machine_begin_stretch(understudy, &strand, NULL);
    for (const struct passage *next = sortie->passages; next < actor->retelling->next;) {
        struct tap_view view;
        bool is_at_code = tap_peek(schedule->reader, actor->number, &view);
        const struct memtick_batch *batch =
            is_at_code ? tap_read(schedule->reader, actor->number,
                                  probing_begin_turn(probing, &strand, sortie->steady_turn, UINT64_MAX))
                       : memtick_thread_read(schedule->reader, actor->number);
        next += is_at_code || !batch || batch->event;
    }
    machine_end_stretch(understudy, &sortie->ending);
    probing->probes.machine = machine;
}

void break_off_retelling(struct schedule *schedule, struct actor *actor) {
    struct retelling *retelling = actor->retelling;
    retrace(schedule, actor);
    if (retelling->splice.core)
        splice_end(&retelling->splice, &retelling->sortie->ending);
    scouts_drop(&schedule->direct->scouts, retelling->sortie, false);
    forget_retelling(schedule, actor);
}

void break_off_all_retellings(struct schedule *schedule) {
    while (arrlenu(schedule->retold))
        break_off_retelling(schedule, arrlast(schedule->retold));
}
