/* Turns single accesses into the units and logs that a reader takes. */
#pragma once

#include "base/int_map.h"
#include "trace/import/text_rows.h"

struct import_log {
    struct memtick_reader *reader;
    struct imported_thread *threads; /* an stb array, by number - 1 */
    struct imported_space *spaces;   /* likewise */
    struct int_map thread_of_ids, space_of_pid;
    uint32_t *unflushed; /* an stb array of threads' numbers */
    uint32_t unit_count;
    uint64_t last_tsc;
};

/* `row` has a time, a pid and a tid. Unless `is_timed`, its time is only its place in the file. False if
 * the file has more threads or instructions than the reader takes. */
bool import_log_add(struct import_log *log, const struct text_row *row, bool is_timed);
void import_log_flush(struct import_log *log);
void import_log_end(struct import_log *log);
void import_log_free(struct import_log *log);
