/* The second thread: follows the script. */
#include "sim/simulation.h"

#include "abi/heap_events.h"
#include "base/memory.h"
#include "sim/direct.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static void observe_and_blame(void *context, const struct outcome *outcomes, size_t count, void **note) {
    struct simulation *simulation = context;
    blame_outcomes(&simulation->blame, outcomes, count, note);
    if (outcomes[count - 1].is_contended && simulation->direct)
        direct_note_contention(simulation->direct);
}

static void observe_only(void *context, const struct outcome *outcomes, size_t count, void **note) {
    (void)context;
    (void)outcomes;
    (void)count;
    (void)note;
}

static bool locate(void *context, uint32_t space, uint64_t address, uint32_t *backing, uint64_t *offset) {
    struct simulation *simulation = context;
    struct shared_place place;
    if (!names_shared_at(simulation->names, space, address, &place))
        return false;
    if (!int_map_get(&simulation->backings, place.identity))
        int_map_put(&simulation->backings, place.identity, simulation->backings.count + 1);
    *backing = (uint32_t)int_map_get(&simulation->backings, place.identity);
    *offset = place.offset + (address - place.start);
    return true;
}

struct simulation *simulation_create(const struct simulation_options *options, struct names *names) {
    struct simulation *simulation = allocate(1, sizeof *simulation);
    uint32_t line_size = options->geometries[0].line_size;
    simulation->options = *options;
    simulation->names = names;
    simulation->interleavers_end = simulation->interleavers + options->geometry_count;
    for (size_t i = 0; i < options->geometry_count; i++) {
        struct machine_observer observer = {simulation, i ? observe_only : observe_and_blame, locate};
        interleaver_init(&simulation->interleavers[i], machine_create(&options->geometries[i], &observer),
                         options->geometries[i].cores, options->order == ORDER_OBSERVED);
    }
    simulation->reuse = reuse_create(line_size, options->reuse == REUSE_EXACT);
    simulation->timeline = options->wants_timeline ? allocate(1, sizeof *simulation->timeline) : NULL;
    simulation->blame.names = names;
    simulation->blame.epochs = names_data_epochs(names);
    simulation->blame.timeline = simulation->timeline;
    simulation->blame.contention.line_bits = (unsigned)__builtin_ctz(line_size);
    script_init(&simulation->script);
    encoder_init(&simulation->encoder, &simulation->script, simulation->reuse, options->extent);
    simulation->direct = direct_create(simulation);
    return simulation;
}

void simulation_destroy(struct simulation *simulation) {
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
        interleaver_free(each);
    if (simulation->timeline)
        timeline_free(simulation->timeline);
    free(simulation->timeline);
    direct_destroy(simulation->direct);
    reuse_destroy(simulation->reuse);
    blame_free(&simulation->blame);
    encoder_free(&simulation->encoder);
    script_free(&simulation->script);
    int_map_free(&simulation->backings);
    free(simulation->command);
    free(simulation);
}

static void catch_up(struct simulation *simulation, uint32_t thread, double time) {
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
        interleaver_catch_up(each, thread, time);
}

static void play_stretch(struct simulation *simulation, const struct page *page, const struct cue *cue) {
    const struct stretch *stretch = &cue->stretch;
    if (simulation->encoder.player)
        machine_advance_reuse(simulation->interleavers[0].machine, whole_time(stretch->begin));
    work_add(&blame_thread(&simulation->blame, cue->thread)->work, &stretch->work);

    if (simulation->timeline) {
        catch_up(simulation, cue->thread, stretch->begin);
        timeline_add_stretch(simulation->timeline, cue->thread, stretch, page->requests + stretch->first);
    }
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
        interleaver_add(each, cue->thread, stretch, page);
}

static bool may_change_shared_mappings(struct simulation *simulation, const struct memtick_event *event) {
    if (event->kind == EVENT_MAP && ((const struct event_map *)event->values)->flags & ALLOCATION_SHARED)
        simulation->has_shared_mappings = true;
    return simulation->has_shared_mappings &&
           (event->kind == EVENT_MAP || event->kind == EVENT_UNMAP || event->kind == EVENT_REMAP);
}

static void play_event(struct simulation *simulation, const struct page *page, const struct cue *cue) {
    struct memtick_event event = {cue->event.tsc, cue->event.kind, cue->event.value_count,
                                  page->values + cue->event.first_value};
    catch_up(simulation, cue->thread, cue->event.time);
    names_event(simulation->names, cue->thread, &event);
    if (may_change_shared_mappings(simulation, &event))
        for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
            machine_remap(each->machine);
    if (simulation->timeline && simulation->options.live_heap_bytes)
        timeline_set_heap(simulation->timeline, *simulation->options.live_heap_bytes);
}

static char *joined_arguments(const struct memtick_record *run) {
    char *command = allocate(run->data_size + 1, 1);
    memcpy(command, run->data, run->data_size);
    for (size_t i = 0; i + 1 < run->data_size; i++)
        command[i] = command[i] ? command[i] : ' ';
    return command;
}

static void start_thread(struct simulation *simulation, const struct memtick_record *start) {
    bool continues = start->continues && start->parent && start->parent < arrlenu(simulation->blame.threads);
    uint32_t earlier = continues ? simulation->blame.threads[start->parent].counted_as : 0;
    *blame_thread(&simulation->blame, start->thread) =
        (struct thread_tally){start->pid, start->tid, .counted_as = earlier ? earlier : start->thread};
}

static void play_record(struct simulation *simulation, const struct cue *cue) {
    const struct memtick_record *record = cue->record.copy;
    catch_up(simulation, cue->thread, cue->record.time);
    if (record->kind == MEMTICK_RUN && record->data_size && !simulation->command)
        simulation->command = joined_arguments(record);
    if (record->kind == MEMTICK_THREAD_START)
        start_thread(simulation, record);
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++) {
        if (record->kind == MEMTICK_THREAD_END)
            interleaver_end_thread(each, record->thread);
        if (record->kind == MEMTICK_SPACE_END)
            machine_forget(each->machine, record->space);
    }
    names_record(simulation->names, record);
    free(cue->record.copy);
}

static void restart_counts(struct simulation *simulation) {
    catch_up(simulation, 0, INFINITY);
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
        *machine_counts(each->machine) = (struct machine_counts){0};
    blame_restart(&simulation->blame);
}

static void play_cue(void *context, const struct page *page, const struct cue *cue) {
    struct simulation *simulation = context;
    switch (cue->kind) {
    case CUE_STRETCH:
        return play_stretch(simulation, page, cue);
    case CUE_EVENT:
        return play_event(simulation, page, cue);
    case CUE_RECORD:
        return play_record(simulation, cue);
    case CUE_PATTERN:
        return blame_define_path(&simulation->blame, cue);
    case CUE_RESTART:
        return restart_counts(simulation);
    }
}

static void leave_page(void *context) {
    struct simulation *simulation = context;
    for (struct interleaver *each = simulation->interleavers; each < simulation->interleavers_end; each++)
        interleaver_leave_page(each);
}

static void *play_script(void *context) {
    struct simulation *simulation = context;
    pthread_setname_np(pthread_self(), "memtick-caches");
    for (const struct page *page; (page = script_next_page(&simulation->script));) {
        for (size_t i = 0; i < arrlenu(page->cues); i++)
            play_cue(simulation, page, &page->cues[i]);
        leave_page(simulation);
        script_release(&simulation->script);
    }
    catch_up(simulation, 0, INFINITY);
    return NULL;
}

bool simulation_run(struct simulation *simulation, struct memtick_reader *reader, struct progress progress,
                    struct error *error) {
    pthread_t player;
    simulation->player = (struct player){simulation, play_cue, leave_page};
    int failure = pthread_create(&player, NULL, play_script, simulation);
    if (failure)
        return fail(error, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`", strerror(failure));
    if (simulation->options.order == ORDER_OBSERVED)
        order_as_observed(reader, &simulation->encoder, progress);
    else
        order_in_parallel(reader, &simulation->encoder, simulation->direct, progress);
    encoder_end_script(&simulation->encoder);
    pthread_join(player, NULL);
    if (!simulation->encoder.is_counting) {
        encoder_restart_counts(&simulation->encoder);
        restart_counts(simulation);
    }
    if (simulation->timeline)
        timeline_advance(simulation->timeline, simulation->reuse->time);
    return true;
}
