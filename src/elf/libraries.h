/* The files that the kernel and ld.so load for a program before it starts. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct library_list {
    char **paths; /* the interpreter first; neither the program nor the vDSO; none for a static program */
    size_t count;
};

/* `path` is a program or a shared library. Asks ld.so, which maps the files but runs none of their code, so
 * the answer honours run paths, LD_LIBRARY_PATH, LD_PRELOAD and the cache. Starts and reaps one child.
 * Fails, naming it, if a library is missing. */
bool list_libraries(const char *path, struct library_list *list, struct error *error);
void library_list_free(struct library_list *list);
