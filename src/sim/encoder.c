#include "sim/patterns.h"

#include "abi/heap_events.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { JOINED_REQUESTS = 4096 }; /* the longest stretch that is made of several batches */

static void start_page(struct encoder *encoder) {
    struct page *page = encoder->page = relay_blank_page(encoder->script);
    page->request_count = 0;
    empty_array(page->cues);
    empty_array(page->values);
}

void encoder_init(struct encoder *encoder, struct relay *script, struct reuse *reuse, struct extent extent) {
    *encoder = (struct encoder){script, .reuse = reuse, extent, .is_counting = !extent.warm_up};
    relay_init(script, sizeof(struct page), SCRIPT_PAGES);
    start_page(encoder);
}

static void end_warm_up(struct encoder *encoder) {
    encoder->is_counting = true;
    for (size_t i = 0; i < arrlenu(encoder->patterns); i++)
        encoder->patterns[i]->runs = 0;
    reuse_restart(encoder->reuse);
    encoder_add_cue(encoder, (struct cue){.kind = CUE_RESTART});
}

void encoder_end_script(struct encoder *encoder) {
    if (!encoder->is_counting)
        end_warm_up(encoder);
    relay_send(encoder->script, true);
}

static void free_arrays(void *page) {
    arrfree(((struct page *)page)->cues);
    arrfree(((struct page *)page)->values);
}

void encoder_free(struct encoder *encoder) {
    relay_free(encoder->script, free_arrays);
    for (size_t i = 0; i < arrlenu(encoder->patterns); i++)
        free(encoder->patterns[i]);
    arrfree(encoder->patterns);
    int_map_free(&encoder->pattern_by_path);
}

uint64_t encoder_runs(const struct encoder *encoder, size_t index) {
    return encoder->patterns[index]->runs;
}

void encoder_turn_page(struct encoder *encoder) {
    if (encoder->player)
        encoder->player->leave_page(encoder->player->context);
    else
        relay_send(encoder->script, false);
    start_page(encoder);
}

void encoder_play_here(struct encoder *encoder, const struct player *player) {
    encoder_turn_page(encoder);
    relay_await_reader(encoder->script);
    encoder->player = player;
}

void encoder_add_cue(struct encoder *encoder, struct cue cue) {
    if (encoder->player)
        encoder->player->play(encoder->player->context, encoder->page, NULL, &cue);
    else
        arrput(encoder->page->cues, cue);
}

/* Only between stretches. A batch then seldom meets the page's end. */
static void keep_room(struct encoder *encoder, size_t requests) {
    const struct page *page = encoder->page;
    if ((page->request_count && page->request_count + requests > PAGE_REQUESTS) ||
        arrlenu(page->cues) >= PAGE_CUES || arrlenu(page->values) >= PAGE_REQUESTS)
        encoder_turn_page(encoder);
}

static void add_stretch(struct encoder *encoder, const struct draft *draft) {
    struct cue cue = {CUE_STRETCH, draft->batch->thread->number, .stretch = draft->stretch};
    cue.stretch.count = (uint32_t)encoder->page->request_count - cue.stretch.first;
    encoder_add_cue(encoder, cue);
}

static void measure_reuse(struct encoder *encoder, const struct stretch *stretch) {
    const struct page *page = encoder->page;
    if (!encoder->player)
        reuse_add(encoder->reuse, stretch->space, whole_time(stretch->begin), page->requests + stretch->first,
                  page->request_count - stretch->first);
}

/* A batch that outgrows its page is cut. The earlier parts take no time, so that cues stay in order. */
static void add_part(struct encoder *encoder, struct draft *draft) {
    struct draft part = {draft->batch,
                         {draft->stretch.space, draft->stretch.first, .begin = draft->stretch.begin,
                          .end = draft->stretch.begin}};
    add_stretch(encoder, &part);
    measure_reuse(encoder, &part.stretch);
}

static bool is_within_extent(struct encoder *encoder, const struct memtick_batch *batch) {
    const struct extent *extent = &encoder->extent;
    uint64_t before = encoder->references;
    encoder->references += batch->instruction_count + batch->address_count;
    if (before < extent->skip)
        return false;
    if (before - extent->skip < extent->warm_up)
        return true;
    if (!encoder->is_counting)
        end_warm_up(encoder);
    return !extent->limit || before - extent->skip - extent->warm_up < extent->limit;
}

static bool write_draft(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                        struct draft *draft) {
    if (!batch->step_count || !is_within_extent(encoder, batch))
        return false;
    keep_room(encoder, batch->address_count + 2 * batch->step_count);
    draft->batch = batch;
    draft->repeats = 0;
    draft->finish_part = add_part;
    draft->stretch = (struct stretch){batch->thread->space, (uint32_t)encoder->page->request_count,
                                      .begin = (double)begin, .work.instructions = batch->instruction_count};
    put_steps(encoder, draft);
    measure_reuse(encoder, &draft->stretch);
    return true;
}

static bool join_to_last(struct page *page, const struct draft *draft) {
    struct cue *last = arrlenu(page->cues) ? &arrlast(page->cues) : NULL;
    if (!last || last->kind != CUE_STRETCH || last->thread != draft->batch->thread->number ||
        last->stretch.count >= JOINED_REQUESTS || last->stretch.end != draft->stretch.begin)
        return false;
    last->stretch.count = (uint32_t)page->request_count - last->stretch.first;
    last->stretch.end = draft->stretch.end;
    work_add(&last->stretch.work, &draft->stretch.work);
    return true;
}

uint64_t encode_from(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                     bool is_alone) {
    struct draft draft;
    uint64_t duration = batch->instruction_count ? batch->instruction_count : batch->step_count;
    if (!write_draft(encoder, batch, begin, &draft))
        return duration;
    duration += draft.repeats;
    draft.stretch.end = (double)(begin + duration);
    draft.stretch.is_alone = is_alone;
    if (!is_alone || !join_to_last(encoder->page, &draft))
        add_stretch(encoder, &draft);
    return duration;
}

/* Finds the requests that carry the batch's own stamps. Any before or after those are given them too. */
static void find_stamped(const struct memtick_batch *batch, struct stretch *stretch, uint32_t count) {
    uint32_t index = 0;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        if (!path->user)
            return;
        index += ((const struct pattern *)path->user)->fetch_count;
        for (uint32_t j = 0; j < path->site_count; j++, index++) {
            if (index < count && path->sites[j].flags & MEMTICK_SITE_AT_BEGIN && !stretch->tail)
                stretch->head = index + 1;
            else if (index < count && path->sites[j].flags & MEMTICK_SITE_AT_END && !stretch->tail)
                stretch->tail = count - index;
        }
    }
}

void encode_between(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                    uint64_t end) {
    struct draft draft;
    if (!write_draft(encoder, batch, begin, &draft))
        return;
    draft.stretch.end = (double)end;
    find_stamped(batch, &draft.stretch, (uint32_t)encoder->page->request_count - draft.stretch.first);
    add_stretch(encoder, &draft);
}

void encode_event(struct encoder *encoder, uint32_t thread, uint64_t time,
                  const struct memtick_event *event) {
    if (event->kind < EVENT_FRAMES && event->kind != MEMTICK_EVENT_SYSCALL &&
        event->kind != MEMTICK_EVENT_SYSCALL_END)
        return;
    struct cue cue = {CUE_EVENT, thread,
                      .event = {(double)time, event->tsc, event->kind, 0, event->value_count}};
    if (encoder->player)
        return encoder->player->play(encoder->player->context, encoder->page, event->values, &cue);
    keep_room(encoder, 0);
    cue.event.first_value = keep_values(&encoder->page->values, event);
    encoder_add_cue(encoder, cue);
}

void encode_record(struct encoder *encoder, uint64_t time, struct memtick_record *copy) {
    keep_room(encoder, 0);
    encoder_add_cue(encoder, (struct cue){CUE_RECORD, copy->thread, .record = {(double)time, copy}});
}
