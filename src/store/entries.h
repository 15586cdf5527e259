/* Lists and removes images. Other runs may be using them meanwhile: files are only ever unlinked, so a run
 * keeps what it has open, and the next one translates again. */
#pragma once

#include "store/store.h"

#include <time.h>

struct store_entry {
    char *stem;          /* the hashes of the content and of the mode, as in the files' names */
    char *mode, *source; /* empty if the label is lost */
    uint64_t bytes;      /* on disk, with its label and any unfinished file */
    struct timespec used;
    bool has_image;
    char **files; /* stb_ds array of names */
};

/* An stb_ds array, most recently used first. */
bool store_list(struct store *store, struct store_entry **entries, struct error *error);
void store_free_entries(struct store_entry *entries);

/* The cap, from MEMTICK_STORE_LIMIT. */
uint64_t store_limit(const struct store *store);

struct prune_options {
    uint64_t limit;     /* drop the least recently used images until the rest fit */
    time_t used_before; /* and those last used before this time */
    bool outdated;      /* and those whose source is gone or has other contents */
};

struct prune_result {
    size_t removed, kept;
    uint64_t removed_bytes, kept_bytes;
};

bool store_prune(struct store *store, const struct prune_options *options, struct prune_result *result,
                 struct error *error);
