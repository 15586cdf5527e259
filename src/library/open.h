/* What lies behind libmemtick's opening calls, for the commands that need their further options. */
#pragma once

#include "host/run.h"
#include "memtick/memtick.h"

struct memtick_reader *reader_open(const char *path, const struct memtick_options *options,
                                   struct error *error);

/* Runs the program from a new thread. Until it has ended, all other threads must block all signals. */
struct memtick_reader *reader_run(const struct run_options *run, const struct memtick_options *options,
                                  int *exit_code, struct error *error);

/* Returns `reader`; if that is NULL, copies the reason for the client. */
struct memtick_reader *explained(struct memtick_reader *reader, const struct error *reason,
                                 struct memtick_error *error);
