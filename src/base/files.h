/* Questions about files. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool is_same_inode(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Whether both name one existing file. Either may be NULL. */
static inline bool is_same_file(const char *path, const char *other) {
    struct stat one, two;
    return path && other && stat(path, &one) == 0 && stat(other, &two) == 0 && is_same_inode(&one, &two);
}
