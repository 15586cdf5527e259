/* Divides a file's logs between readers of batches, one for each core that the file is worth. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

enum { SHARE_LIMIT = 16 };

/* Returns how many it opened, or 0. */
uint32_t shares_open(const char *path, struct memtick_reader *readers[SHARE_LIMIT],
                     struct memtick_error *error);

/* Closes one that has reached its end, and adds the troubles that it met to the first one's summary. */
void share_close(struct memtick_reader *share, struct memtick_reader *first);
