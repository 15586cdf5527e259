/* Records and small pieces, packed one after another: the payload of a CHUNK_BUNDLE. */
#pragma once

#include "base/buffer.h"
#include "base/scanner.h"
#include "format/sink.h"

/* Pieces up to this size share a chunk: alone, they would cost more to frame than to copy. */
enum { SMALL_PIECE_LIMIT = 16 << 10 };

void bundle_add_record(struct buffer *bundle, const struct record *record);
void bundle_add_piece(struct buffer *bundle, const struct piece *piece);

enum bundle_entry { BUNDLE_END, BUNDLE_RECORD, BUNDLE_PIECE, BUNDLE_DAMAGED };

/* Fills in one of the two, with pointers into the scanner's bytes. Passes over kinds that it does not know.
 */
enum bundle_entry bundle_next(struct scanner *in, struct record *record, struct piece *piece);
