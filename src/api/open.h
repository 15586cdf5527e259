/* What the commands need of libmemtick beyond its public calls. */
#pragma once

#include "engine/supervisor/run.h"
#include "memtick/memtick.h"

/* The names of a reader that has MEMTICK_WITH_NAMES, for their handles; else NULL. */
struct names *reader_names(const struct memtick_reader *reader);
void start_naming(struct memtick_reader *reader, bool with_allocations);

/* As against other tools' text, a pipe, or a folder: it can be opened several times, and has a clock. */
bool is_trace_file(const char *path);

/* Runs the program from a new thread. Until it has ended, all other threads must block all signals. */
struct memtick_reader *reader_run(const struct run_options *run, const struct memtick_options *options,
                                  int *exit_code, struct error *error);

/* Whether it is the file that running these arguments starts, or that file's interpreter. They may be NULL.
 */
bool is_program_file(const char *path, char *const *arguments);
