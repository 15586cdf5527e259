/* Formats with a line of text for each access. */
#pragma once

#include "memtick/memtick.h"

#include <stdio.h>

typedef void row_writer(FILE *out, const struct memtick_thread *thread, const struct memtick_access *access);

#define CSV_HEADER "tsc,pid,tid,pc,kind,size,addr,interpolated,atomic\n"

row_writer write_csv_row, write_memtrace_row, write_lackey_row;

static inline char access_letter(const struct memtick_access *access) {
    return "?rwi"[access->kind];
}
