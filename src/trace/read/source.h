/* Where a reader's input comes from: a file, a live run, or another tool's text. */
#pragma once

#include "format/sink.h"
#include "memtick/memtick.h"

/* A piece that waits to be decoded. */
struct queued_piece {
    struct queued_piece *next;
    struct piece piece;  /* without `bytes` until the source has loaded it */
    uint64_t offset;     /* for the source's own use */
    uint64_t floor_tsc;  /* the last time of the thread's earlier pieces */
    uint64_t number;     /* among all of the trace's pieces */
    uint64_t log_before; /* the bytes of the thread's earlier pieces */
    uint8_t copy[];
};

struct unpacker;

struct source {
    /* Passes a little more to the reader. False once there is none. */
    bool (*fetch)(struct source *source, struct memtick_reader *reader);
    /* For a piece that came without its bytes: sets them, `release` and `owner`. False if they are damaged.
     */
    bool (*load)(struct source *source, struct queued_piece *queued);
    /* The same for any thread, into room for LOG_PIECE_LIMIT bytes. It leaves the piece as it is. */
    bool (*load_into)(const struct source *source, const struct queued_piece *queued,
                      struct unpacker *unpacker, uint8_t *bytes);
    /* Whether `fetch` would not wait. NULL if it never does. */
    bool (*has_news)(struct source *source);
    /* Before the reader gives up its pieces, and after. Only `close` is required. */
    void (*stop)(struct source *source);
    void (*close)(struct source *source);
};

/* Fills in the defaults. False if `given` sets members that this version does not know. */
bool reader_options(const struct memtick_options *given, struct memtick_options *options,
                    struct error *error);

/* The reader takes the source over. */
struct memtick_reader *reader_create(struct source *source, const struct memtick_options *options);

/* The calls of a source's `fetch`. */
void reader_take_record(struct memtick_reader *reader, const struct record *record);
void reader_take_piece(struct memtick_reader *reader, struct queued_piece *queued); /* from malloc */
void reader_take_watermark(struct memtick_reader *reader, uint64_t tsc);
void reader_fail(struct memtick_reader *reader, const char *reason);
void reader_warn(struct memtick_reader *reader, const char *warning); /* replaces the last one */
bool reader_wants_times(const struct memtick_reader *reader, uint64_t first_tsc, uint64_t last_tsc);

/* What a source knows of its own state. */
struct memtick_summary *reader_summary(struct memtick_reader *reader);
/* For the event that memtick_next has just given: a number that rises from each piece to the next. */
uint64_t reader_piece_number(const struct memtick_reader *reader);
void reader_note_whole(struct memtick_reader *reader);

struct queued_piece *queued_piece_holding(const struct piece *piece);
struct queued_piece *queued_piece_copying(const struct piece *piece); /* leaves the original unreleased */
uint64_t queued_piece_start(const struct queued_piece *queued);
void queued_piece_free(struct queued_piece *queued);
