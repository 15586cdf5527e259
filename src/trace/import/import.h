/* Reads another tool's text trace as if it were a run: see docs/import-export.md. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

/* `fd` is a file, a pipe, or a folder with a file for each thread. Takes it over, also on failure. */
struct memtick_reader *import_open(int fd, const char *name, const struct memtick_options *options,
                                   struct error *error);
