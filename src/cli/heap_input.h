/* Makes a heap profile from a running program, a trace or a memprof stream. */
#pragma once

#include "cli/input.h"
#include "output/heap/profile.h"

struct heap_settings {
    struct names_options names;
    const char **wrappers; /* NULL-terminated */
    bool wants_accesses;
    int failure_code; /* to exit with if a file is refused */
};

/* Loading exits if the input is refused, and unloading prints the warnings about names. */
struct heap_profile heap_load(struct input *input, const struct heap_settings *settings);
void heap_unload(struct heap_profile *profile);
json_t *heap_load_earlier(const char *path, const struct heap_settings *settings, struct error *error);
