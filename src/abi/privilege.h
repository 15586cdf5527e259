/* A program that gains privileges runs untraced. The supervisor decides for the first, and the runtime for
 * later ones. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Whether an exec of the file would change these effective IDs. */
static inline bool changes_identity(const struct stat *file, uid_t user, gid_t group) {
    return ((file->st_mode & S_ISUID) && file->st_uid != user) ||
           ((file->st_mode & S_ISGID) && (file->st_mode & S_IXGRP) && file->st_gid != group);
}
