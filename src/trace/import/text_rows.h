/* Recognises and parses the lines of other tools' text traces: see docs/import-export.md. */
#pragma once

#include "memtick/memtick.h"
#include "trace/import/line_reader.h"

enum dialect { DIALECT_NONE, DIALECT_LACKEY, DIALECT_DINERO, DIALECT_OLD_DINERO, DIALECT_TABLE };

enum column {
    COLUMN_KIND,
    COLUMN_SIZE,
    COLUMN_ADDRESS,
    COLUMN_PC,
    COLUMN_TSC,
    COLUMN_PID,
    COLUMN_TID,
    COLUMN_INTERPOLATED,
    COLUMN_ATOMIC,
    COLUMN_COUNT,
};

struct layout {
    enum dialect dialect;
    uint8_t places[COLUMN_COUNT]; /* each column's, counted from 1, or 0 */
    uint8_t field_count;          /* of a table, or 0 */
    char separator;      /* of a table with a header, whose cells may be empty; else 0 for runs of any */
    bool is_past_titles; /* by a header or a row */
};

enum row_kind {
    ROW_READ = 1,
    ROW_WRITE = 2,
    ROW_MODIFY = 3,
    ROW_FETCH,
    ROW_FLUSH, /* Dinero's copy-back and invalidation */
    ROW_NONE,  /* a blank line, a comment or a header */
    ROW_BAD,
};

enum { FETCH_SIZE_LIMIT = 512 };

struct text_row {
    enum row_kind kind;
    uint64_t values[COLUMN_COUNT]; /* 0 where the layout has no such column */
    const char *problem;           /* of a bad one */
};

/* Judges by the whole lines in `start`. */
struct layout recognise_layout(struct span start);
void parse_row(struct layout *layout, struct span line, struct text_row *row);
