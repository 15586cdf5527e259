#include "sim/runner.h"

#include "base/memory.h"
#include "sim/direct.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FOR_EACH_INTERLEAVER(each, runner) \
    for (struct interleaver * (each) = (runner)->interleavers; (each) < (runner)->interleavers_end; (each)++)

static struct outcome *turn_page(void *runner, size_t count) {
    return ledger_turn_page(((struct runner *)runner)->ledger, count);
}

static void await_settling(void *runner) {
    relay_await_reader(&((struct runner *)runner)->ledger->relay);
}

static void contend(void *context, bool is_fresh) {
    const struct runner *runner = context;
    if (runner->direct)
        direct_note_contention(runner->direct, is_fresh);
}

static bool locate(void *runner, uint32_t space, uint64_t address, uint32_t *backing, uint64_t *offset) {
    return shared_maps_locate(&((struct runner *)runner)->shared_maps, space, address, backing, offset);
}

static void remap(void *runner, uint32_t space, uint64_t start, uint64_t end) {
    FOR_EACH_INTERLEAVER (each, (struct runner *)runner)
        machine_remap(each->machine, space, start, end - start);
}

void runner_add_work(struct runner *runner, uint32_t thread, const struct work *work) {
    while (arrlenu(runner->work) <= thread)
        arrput(runner->work, (struct work){0});
    work_add(&runner->work[thread], work);
}

static void catch_up(struct runner *runner, uint32_t thread, double time) {
    FOR_EACH_INTERLEAVER (each, runner)
        interleaver_catch_up(each, thread, time);
}

static void play_stretch(struct runner *runner, const struct page *page, const struct cue *cue) {
    const struct stretch *stretch = &cue->stretch;
    struct machine *first = runner->interleavers[0].machine;
    runner_add_work(runner, cue->thread, &stretch->work);
    if (runner->feeds_reuse)
        machine_advance_reuse(first, whole_time(stretch->begin));
    if (runner->timeline) {
        catch_up(runner, cue->thread, stretch->begin);
        machine_flush(first);
        timeline_add_stretch(runner->timeline, cue->thread, stretch, page->requests + stretch->first);
    }
    FOR_EACH_INTERLEAVER (each, runner)
        interleaver_add(each, cue->thread, stretch, page);
}

static void play_event(struct runner *runner, const uint64_t *values, const struct cue *cue) {
    struct memtick_event event = event_of(cue, values);
    catch_up(runner, cue->thread, cue->event.time);
    ledger_add_cue(runner->ledger, cue, values);
    shared_maps_take_event(&runner->shared_maps, cue->thread, &event);
    if (runner->timeline && runner->live_heap_bytes)
        timeline_set_heap(runner->timeline, *runner->live_heap_bytes);
}

static char *joined_arguments(const struct memtick_record *run) {
    char *command = allocate(run->data_size + 1, 1);
    memcpy(command, run->data, run->data_size);
    for (size_t i = 0; i + 1 < run->data_size; i++)
        command[i] = command[i] ? command[i] : ' ';
    return command;
}

static void play_record(struct runner *runner, const struct cue *cue) {
    const struct memtick_record *record = cue->record.copy;
    catch_up(runner, cue->thread, cue->record.time);
    if (record->kind == MEMTICK_RUN && record->data_size && !runner->command)
        runner->command = joined_arguments(record);
    FOR_EACH_INTERLEAVER (each, runner) {
        if (record->kind == MEMTICK_THREAD_END)
            interleaver_end_thread(each, record->thread);
        if (record->kind == MEMTICK_SPACE_END)
            machine_forget(each->machine, record->space);
    }
    shared_maps_take_record(&runner->shared_maps, record);
    ledger_add_cue(runner->ledger, cue, NULL);
}

static void restart_counts(struct runner *runner, const struct cue *cue) {
    catch_up(runner, 0, INFINITY);
    ledger_add_cue(runner->ledger, cue, NULL);
    FOR_EACH_INTERLEAVER (each, runner)
        machine_restart_counts(each->machine);
    arrfree(runner->work);
}

static void play_cue(void *context, const struct page *page, const uint64_t *values, const struct cue *cue) {
    struct runner *runner = context;
    switch (cue->kind) {
    case CUE_STRETCH:
        return play_stretch(runner, page, cue);
    case CUE_EVENT:
        return play_event(runner, values, cue);
    case CUE_RECORD:
        return play_record(runner, cue);
    case CUE_PATTERN:
        return ledger_add_cue(runner->ledger, cue, NULL);
    case CUE_RESTART:
        return restart_counts(runner, cue);
    }
}

static void leave_page(void *runner) {
    FOR_EACH_INTERLEAVER (each, (struct runner *)runner)
        interleaver_leave_page(each);
}

void runner_init(struct runner *runner, const struct geometry *geometries, size_t count, bool is_exact) {
    runner->player = (struct player){runner, play_cue, leave_page};
    runner->shared_maps = (struct shared_maps){remap, .context = runner};
    runner->interleavers_end = runner->interleavers + count;
    for (size_t i = 0; i < count; i++) {
        struct machine_observer observer = {runner, i ? NULL : turn_page,
                                            i || runner->restarts ? NULL : await_settling, contend, locate};
        interleaver_init(&runner->interleavers[i], machine_create(&geometries[i], &observer),
                         geometries[i].cores, is_exact);
    }
    runner->ledger->machine = runner->interleavers[0].machine;
}

void runner_free(struct runner *runner) {
    FOR_EACH_INTERLEAVER (each, runner)
        interleaver_free(each);
    shared_maps_free(&runner->shared_maps);
    arrfree(runner->work);
    free(runner->command);
}

void *runner_play(void *context) {
    struct runner *runner = context;
    pthread_setname_np(pthread_self(), "memtick-caches");
    for (const struct page *page; (page = relay_next_page(runner->script)); relay_release(runner->script)) {
        for (size_t i = 0; i < arrlenu(page->cues); i++)
            play_cue(runner, page, page->values, &page->cues[i]);
        leave_page(runner);
    }
    catch_up(runner, 0, INFINITY);
    ledger_end(runner->ledger);
    return NULL;
}
