/* drcachesim's configuration files. */
#pragma once

#include "analysis/cache/model/geometry.h"

enum { CONFIG_SIZE_LIMIT = 1 << 20 };

/* Which references are simulated and counted. Instructions and data accesses are one reference each. */
struct extent {
    uint64_t skip, warm_up;
    uint64_t limit; /* how many are counted after those; 0 for all */
};

struct config_notes {
    char ignored[128]; /* the keys that were accepted but have no effect, as a list for the user */
};

/* Replaces the caches of `geometry` with the file's. Errors name the line where there is one. */
bool config_parse(const char *text, size_t size, struct geometry *geometry, struct extent *extent,
                  struct config_notes *notes, struct error *error);
