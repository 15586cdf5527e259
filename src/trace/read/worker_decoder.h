/*
 * Lets other threads decode pieces that wait in a reader's queue. Each has a worker decoder, with paths and
 * generated code of its own, and a cursor for each log that it reads. This is no part of libmemtick's
 * interface.
 */
#pragma once

#include "trace/read/plugin.h"
#include "trace/read/source.h"

/* ---- For the reader's own thread ---- */

/* Pieces in a row of one thread. They must not be read or skipped while a worker decoder has them. */
struct piece_range {
    struct memtick_thread thread;
    const struct entry_table *entries;
    const struct queued_piece *first, *last;
};

/* The thread's pieces that have not been begun. If there are none, `first` and `last` are NULL. */
struct piece_range lane_backlog(const struct memtick_reader *reader, uint32_t thread);

/* The piece that the thread is in, and how many of its bytes are unread; or NULL. */
const struct queued_piece *lane_current_piece(const struct memtick_reader *reader, uint32_t thread,
                                              size_t *unread);

/* Whether its next batch would begin a piece. */
bool lane_is_between_pieces(const struct memtick_reader *reader, uint32_t thread);

/* While it is between pieces, and the piece range's are next. */
void lane_skip(struct memtick_reader *reader, const struct piece_range *piece_range);

/* Whether memtick_fetch would bring more, and without waiting for a live program. */
bool reader_has_news(struct memtick_reader *reader);
bool reader_is_live(const struct memtick_reader *reader);

/* From now on, memtick_fetch shows the listener each piece that it queues. NULL stops that. */
typedef void piece_listener(void *context, const struct queued_piece *queued);
void reader_listen(struct memtick_reader *reader, piece_listener *listener, void *context);

/* ---- For one other thread ---- */

/* Its paths last until it is destroyed, which may be after the reader is closed. */
struct worker_decoder *worker_decoder_create(struct memtick_reader *reader);
void worker_decoder_destroy(struct worker_decoder *worker_decoder);

/* Whether it has met, since the last call, what the reader would warn of. Only the reader can count that. */
bool worker_decoder_met_damage(struct worker_decoder *worker_decoder);

/* For the piece range's thread. It reads none of the piece range's pieces by itself. */
struct cursor *cursor_create(struct worker_decoder *worker_decoder, const struct piece_range *piece_range);
void cursor_destroy(struct cursor *cursor);

/* The piece's bytes, if it has any, must last until the cursor has read them. */
void cursor_start(struct cursor *cursor, const struct queued_piece *queued);

bool cursor_is_done(const struct cursor *cursor); /* with its piece */
size_t cursor_unread(const struct cursor *cursor);
uint64_t cursor_tsc(const struct cursor *cursor);
uint64_t cursor_stack_pointer(const struct cursor *cursor);

/* As plugin_peek. */
bool cursor_peek(const struct cursor *cursor, struct plugin_view *view);

/* The second takes it back to the place of the first, in the same piece. */
void cursor_mark(struct cursor *cursor);
void cursor_rewind(struct cursor *cursor);

/* As plugin_read; or, if `plugin` is NULL, as memtick_thread_read. It must not be done. */
const struct memtick_batch *cursor_read(struct cursor *cursor, struct plugin *plugin);
