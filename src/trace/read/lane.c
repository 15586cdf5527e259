/* Reads one thread's queued pieces, batch by batch. */
#include "trace/read/reader.h"

#include "base/memory.h"
#include "trace/read/numbered.h"
#include "trace/read/worker_decoder.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct queued_piece *queued_piece_holding(const struct piece *piece) {
    struct queued_piece *queued = allocate(1, sizeof *queued);
    queued->piece = *piece;
    return queued;
}

struct queued_piece *queued_piece_copying(const struct piece *piece) {
    struct queued_piece *queued = reallocate(NULL, 1, sizeof *queued + piece->size);
    *queued = (struct queued_piece){.piece = *piece};
    queued->piece.release = NULL;
    queued->piece.bytes = piece->size ? memcpy(queued->copy, piece->bytes, piece->size) : queued->copy;
    return queued;
}

void queued_piece_free(struct queued_piece *queued) {
    if (queued->piece.release)
        queued->piece.release(queued->piece.owner);
    free(queued);
}

static void drop_oldest(struct lane *lane) {
    struct queued_piece *queued = lane->oldest;
    lane->oldest = queued->next;
    lane->is_decoding = false;
    queued_piece_free(queued);
}

void lane_free(struct memtick_reader *reader, struct lane *lane) {
    while (lane->oldest)
        drop_oldest(lane);
    reader->lanes[lane->thread.number] = NULL;
    decoder_free(&lane->decoder);
    space_drop(lane->space);
    free(lane);
}

uint64_t queued_piece_start(const struct queued_piece *queued) {
    return greater(queued->floor_tsc, queued->piece.first_tsc);
}

enum memtick_thread_state lane_peek(struct memtick_reader *reader, struct lane *lane, uint64_t *tsc) {
    lane->is_lent = false;
    if (lane->oldest) {
        *tsc = lane->is_decoding ? lane->decoder.now : queued_piece_start(lane->oldest);
        return MEMTICK_THREAD_READY;
    }
    if (!lane->has_ended && !reader->is_exhausted)
        return MEMTICK_THREAD_IDLE;
    lane_free(reader, lane);
    return MEMTICK_THREAD_DONE;
}

/* False if its bytes are damaged. */
static bool start_piece(struct memtick_reader *reader, struct lane *lane) {
    struct queued_piece *queued = lane->oldest;
    lane->decoder.now = queued_piece_start(queued);
    if (!queued->piece.bytes && !reader->source->load(reader->source, queued)) {
        reader->summary.damaged_chunks++;
        return false;
    }
    decoder_start(&lane->decoder, queued->piece.bytes, queued->piece.size, queued->piece.last_tsc);
    return lane->is_decoding = true;
}

const struct memtick_batch *lane_read(struct memtick_reader *reader, struct lane *lane) {
    assert(lane->oldest);
    struct decoder *decoder = &lane->decoder;
    struct memtick_batch *batch = &decoder->batch;
    lane->is_lent = true;
    if (lane->is_decoding) {
        decoder_next(decoder);
    } else { /* an empty batch leads up to the first stamp, so that it begins when lane_peek said */
        uint64_t begin = queued_piece_start(lane->oldest);
        bool started = start_piece(reader, lane);
        *batch = (struct memtick_batch){&lane->thread, begin, decoder->now, .cpu = batch->cpu};
        if (!started) {
            drop_oldest(lane);
            return batch;
        }
    }
    lane->thread.cpu = batch->cpu;
    if (decoder_is_done(decoder))
        drop_oldest(lane);
    if (batch->event && reader->observer)
        reader->observer->event(reader->observer, &lane->thread, batch->event);
    return batch;
}

enum memtick_thread_state memtick_thread_peek(struct memtick_reader *reader, uint32_t thread, uint64_t *tsc) {
    struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    return lane && !reader->is_broken ? lane_peek(reader, lane, tsc) : MEMTICK_THREAD_DONE;
}

const struct memtick_batch *memtick_thread_read(struct memtick_reader *reader, uint32_t thread) {
    struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    uint64_t tsc;
    return lane && lane_peek(reader, lane, &tsc) == MEMTICK_THREAD_READY
               ? GUARDED(reader, lane_read(reader, lane))
               : NULL;
}

bool plugin_peek(struct memtick_reader *reader, uint32_t thread, struct plugin_view *view) {
    const struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    if (!lane || !lane->is_decoding || !decoder_is_at_code(&lane->decoder))
        return false;
    *view = decoder_view(&lane->decoder, lane->oldest->log_before);
    return true;
}

const struct memtick_batch *plugin_read(struct memtick_reader *reader, uint32_t thread,
                                        struct plugin *plugin) {
    struct lane *lane = reader->lanes[thread];
    lane->decoder.plugin = plugin;
    const struct memtick_batch *batch = lane_read(reader, lane);
    lane->decoder.plugin = NULL;
    return batch;
}

struct piece_range lane_backlog(const struct memtick_reader *reader, uint32_t thread) {
    const struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    if (!lane)
        return (struct piece_range){0};
    const struct queued_piece *first = lane->is_decoding ? lane->oldest->next : lane->oldest;
    return (struct piece_range){lane->thread, &lane->space->entries, first, first ? lane->newest : NULL};
}

const struct queued_piece *lane_current_piece(const struct memtick_reader *reader, uint32_t thread,
                                              size_t *unread) {
    const struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    if (!lane || !lane->is_decoding)
        return NULL;
    *unread = (size_t)(lane->decoder.end - lane->decoder.at);
    return lane->oldest;
}

bool lane_is_between_pieces(const struct memtick_reader *reader, uint32_t thread) {
    const struct lane *lane = NUMBERED_AT(reader->lanes, thread);
    return lane && lane->oldest && !lane->is_decoding;
}

void lane_skip(struct memtick_reader *reader, const struct piece_range *piece_range) {
    assert(lane_is_between_pieces(reader, piece_range->thread.number));
    assert(reader->lanes[piece_range->thread.number]->oldest == piece_range->first);
    struct lane *lane = reader->lanes[piece_range->thread.number];
    for (const struct queued_piece *end = piece_range->last->next; lane->oldest != end;)
        drop_oldest(lane);
}
