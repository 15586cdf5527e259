/*
 * Lets other threads decode pieces that wait in a reader's queue. Each has a deputy, with paths and generated
 * code of its own. This is no part of libmemtick's interface.
 */
#pragma once

#include "trace/source.h"
#include "trace/tap.h"

/* ---- For the reader's own thread ---- */

/* Pieces in a row of one thread. They must not be read or skipped while a deputy has them. */
struct loan {
    struct memtick_thread thread;
    const struct entry_table *entries;
    const struct queued_piece *first, *last;
};

/* The first and the last of the thread's pieces that have not been begun, or NULL for both. */
struct loan lane_backlog(const struct memtick_reader *reader, uint32_t thread);

/* Whether its next batch would begin a piece. */
bool lane_is_between_pieces(const struct memtick_reader *reader, uint32_t thread);

/* While it is between pieces, and the loan's are next. */
void lane_skip(struct memtick_reader *reader, const struct loan *loan);

/* Whether memtick_fetch would bring more, and without waiting for a live program. */
bool reader_has_news(struct memtick_reader *reader);

/* ---- For one other thread ---- */

/* Its paths last until it is destroyed, which may be after the reader is closed. */
struct deputy *deputy_create(struct memtick_reader *reader);
void deputy_destroy(struct deputy *deputy);

void deputy_borrow(struct deputy *deputy, const struct loan *loan);

enum deputy_place { DEPUTY_AT_CODE, DEPUTY_AT_OTHER, DEPUTY_AT_END, DEPUTY_AT_TROUBLE };

/* Trouble is whatever the reader would warn of. Only the reader itself can count that. At code, the view is
 * what tap_peek would give. */
enum deputy_place deputy_peek(struct deputy *deputy, struct tap_view *view);

/* As tap_read, at code. At anything else `tap` is NULL, and the batch has an event or nothing. */
const struct memtick_batch *deputy_read(struct deputy *deputy, struct tap *tap);
