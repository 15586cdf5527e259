#include "analysis/cache/speculation/slice.h"

#include "analysis/cache/probing.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "format/log.h"

#include <stdlib.h>

enum { STAMP_SIZE = 1 + sizeof(uint64_t) };

struct worker {
    struct probing probing;
    struct worker_decoder *worker_decoder;
    struct cursor *cursor; /* NULL until its first slice */
    const struct geometry *geometry;
    struct machine *machine; /* NULL until its first slice */
    struct encoder encoder;
    bool counts_runs;
    struct slice *slice;
    struct requester requester;
    uint64_t left_in_window;
    _Alignas(64) struct site_map site_map; /* the true machine's thread writes this */
};

static struct access_result *exchange_page(void *context, size_t count) {
    struct slice *slice = ((struct worker *)context)->slice;
    slice->has_failed |= slice->result_count + count > SLICE_RESULT_LIMIT;
    slice->result_count += slice->has_failed ? 0 : (uint32_t)count;
    return slice->results + slice->result_count;
}

static void keep_definition(void *context, const struct path_definition *definition) {
    arrput(((struct worker *)context)->slice->patterns, *definition);
}

static void run_requests(void *context, const request *requests, const uint32_t *sites, size_t count) {
    struct worker *worker = context;
    worker->requester.requests = requests;
    worker->requester.sites = sites;
    machine_run(worker->machine, &worker->requester, count);
}

struct worker *worker_create(struct worker_decoder *worker_decoder, const struct geometry *geometry,
                             bool counts_runs) {
    struct worker *worker = allocate_aligned(1, sizeof *worker);
    worker->worker_decoder = worker_decoder;
    worker->geometry = geometry;
    worker->counts_runs = counts_runs;
    worker->encoder.client = (struct encoder_client){worker, keep_definition, run_requests};
    return worker;
}

void worker_destroy(struct worker *worker) {
    if (worker->machine)
        machine_destroy(worker->machine);
    cursor_destroy(worker->cursor);
    int_map_free(&worker->probing.probes.inline_caches);
    encoder_free(&worker->encoder);
    arrfree(worker->site_map.sites);
    arrfree(worker->site_map.patterns);
    arrfree(worker->site_map.unnamed);
    free(worker);
}

static void begin_slice(struct worker *worker, struct slice *slice) {
    const struct piece_range *piece_range = &slice->piece_range;
    worker->slice = slice;
    slice->site_map = &worker->site_map;
    if (!worker->machine) {
        worker->machine =
            machine_for_slices(worker->geometry, (struct machine_observer){worker, exchange_page});
        probing_init(&worker->probing, worker->machine, &worker->encoder, worker->counts_runs);
        worker->probing.probes.marks_stamps = true;
    }
    machine_flush(worker->machine); /* to turn to this slice's page */
    worker->machine->recent.residencies = &slice->residencies;
    if (worker->requester.thread != piece_range->thread.number) {
        cursor_destroy(worker->cursor);
        worker->cursor = cursor_create(worker->worker_decoder, piece_range);
    }
    worker->requester =
        (struct requester){.space = piece_range->thread.space, .thread = piece_range->thread.number};
    worker->probing.probes.plugin.runs_to_limit = false; /* the interpreter leaves no marks */
    worker->left_in_window = slice->window;
}

static void add_segment(struct worker *worker, struct segment segment) {
    struct slice *slice = worker->slice;
    segment.result_end = slice->result_count + (uint32_t)machine_result_count(worker->machine);
    segment.mark_end = (uint32_t)arrlenu(slice->marks);
    arrput(slice->segments, segment);
}

static void run_code(struct worker *worker) {
    struct slice *slice = worker->slice;
    struct probing *probing = &worker->probing;
    uint32_t first_tick = worker->machine->clock + 1;
    arrsetcap(slice->marks, arrlenu(slice->marks) + LOG_PIECE_LIMIT / STAMP_SIZE);
    probing->probes.next_mark = slice->marks + arrlenu(slice->marks);
    struct plugin *plugin = probing_begin(probing, &worker->requester, worker->left_in_window, UINT64_MAX);
    struct timed_work done = probing_end(probing, cursor_read(worker->cursor, plugin));
    stbds_header(slice->marks)->length = (size_t)(probing->probes.next_mark - slice->marks);
    add_segment(worker, (struct segment){done, first_tick});
    if (done.duration < worker->left_in_window) {
        worker->left_in_window -= done.duration;
    } else { /* as recent_replay_window needs */
        recent_forget_all(&worker->machine->recent);
        worker->left_in_window = slice->window;
    }
}

static void read_piece(struct worker *worker, const struct queued_piece *piece) {
    struct slice *slice = worker->slice;
    cursor_start(worker->cursor, piece);
    while (!cursor_is_done(worker->cursor) && !slice->has_failed && !slice->is_cancelled) {
        struct plugin_view view;
        const struct memtick_event *event = NULL;
        if (cursor_peek(worker->cursor, &view))
            run_code(worker);
        else if ((event = cursor_read(worker->cursor, NULL)->event))
            add_segment(worker, (struct segment){.is_event = true, keep_event(event, &slice->values)});
    }
    slice->has_failed |= worker_decoder_met_damage(worker->worker_decoder) || !cursor_is_done(worker->cursor);
}

static void hand_over_runs(const struct worker *worker) {
    for (uint32_t i = 0; worker->counts_runs && i < arrlenu(worker->encoder.patterns); i++) {
        struct pattern *pattern = worker->encoder.patterns[i];
        if (pattern->runs) {
            arrput(worker->slice->runs, ((struct pattern_runs){i, pattern->runs}));
            pattern->runs = 0;
        }
    }
}

void worker_run_slice(struct worker *worker, struct slice *slice) {
    begin_slice(worker, slice);
    for (const struct queued_piece *piece = slice->piece_range.first; !slice->has_failed;
         piece = piece->next) {
        read_piece(worker, piece);
        if (piece == slice->piece_range.last)
            break;
    }
    machine_flush(worker->machine);
    slice->has_failed |= !machine_end_slice(worker->machine, &slice->ending);
    hand_over_runs(worker);
}
