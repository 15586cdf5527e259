/* Shared by the files that keep the store's directory. docs/store.md gives the layout. */
#pragma once

#include "store/store.h"

/* An entry's files are named CONTENT-MODE.SUFFIX, from two hashes in hex. */
enum { CONTENT_DIGITS = 32, MODE_DIGITS = 16, STEM_LENGTH = CONTENT_DIGITS + 1 + MODE_DIGITS };
#define IMAGE_SUFFIX ".image"
#define LABEL_SUFFIX ".label" /* holds the mode, a NUL and the source; its mtime is the last use */

struct store {
    char *images_path;
    int images_fd;
    int hashes_fd;    /* -1 if hashes cannot be remembered */
    uint64_t boot_id; /* device and inode numbers mean nothing on another machine, or after a restart */
    uint64_t limit;
};

struct stem {
    char text[STEM_LENGTH + 1];
};

/* store.c */
struct stem store_stem(const struct content_hash *hash, const char *mode);

/* hashes.c */
void store_open_hashes(struct store *store);
