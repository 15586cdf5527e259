/* What lies behind libmemtick's opening calls, for the commands that need their further options. */
#pragma once

#include "engine/supervisor/run.h"
#include "memtick/memtick.h"

struct memtick_reader *reader_open(const char *path, const struct memtick_options *options,
                                   struct error *error);

/* As against other tools' text, a pipe, or a folder: it can be opened several times, and has a clock. */
bool is_trace_file(const char *path);

/* Runs the program from a new thread. Until it has ended, all other threads must block all signals. */
struct memtick_reader *reader_run(const struct run_options *run, const struct memtick_options *options,
                                  int *exit_code, struct error *error);
