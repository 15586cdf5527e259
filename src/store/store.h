/* The directory that keeps translated images. It holds executable code, so it is private to its owner. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct store;

struct content_hash {
    uint8_t bytes[16]; /* XXH3-128, in canonical byte order */
};

/* $MEMTICK_STORE, or memtick under $XDG_CACHE_HOME or ~/.cache, as an absolute path. The caller frees it. */
char *store_default_path(struct error *error);

/* Creates the directory if need be. Refuses one that is not writable, or that others own or can write. */
struct store *store_open(const char *path, struct error *error);

/* If `grew`, first drops the least recently used images until the store is under its cap. */
void store_close(struct store *store, bool grew);

/* Hashes the file, or recalls the hash by device, inode, size, mtime and ctime. */
bool store_hash_file(struct store *store, int fd, const char *name, struct content_hash *hash,
                     struct error *error);

/* A module whose file goes during a run is kept like an image of this mode, for its names. */
#define COPY_MODE "copy"

/* Where the default store would have that. The caller frees it; NULL if there is no such store. */
char *store_copy_path(const struct content_hash *hash);

/* The absolute path of the image for this content and mode (engine version and options), whether or not
 * it exists. Counts as a use. `source` is the module's path, for `store list`. The caller frees the result.
 */
char *store_image_path(struct store *store, const struct content_hash *hash, const char *mode,
                       const char *source);
