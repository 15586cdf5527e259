/* Files that a live run holds open, for a reader that may come to them only after they have been deleted. Any
 * thread may call these. */
#pragma once

#include "store/store.h"

/* Keeps a descriptor of its own. */
void lend_file(const struct content_hash *hash, int fd);
void withdraw_file(const struct content_hash *hash);

/* A new descriptor, or -1. */
int borrow_file(const struct content_hash *hash);
