/* The parts of `memtick heap`. */
#pragma once

#include "cli/input.h"
#include "heap/sites.h"

#include <jansson.h>
#include <stdio.h>

struct heap_profile {
    struct heap_model *model;
    struct heap_site *sites;
    bool is_complete;
};

struct heap_settings {
    struct names_options names;
    const char **wrappers; /* NULL-terminated */
    bool wants_accesses;
    int failure_code; /* to exit with if a file is refused */
};

/* heap_input.c. Loading exits if the input is refused, and unloading prints the warnings about names. */
struct heap_profile heap_load(struct input *input, const struct heap_settings *settings);
void heap_unload(struct heap_profile *profile);
json_t *heap_load_earlier(const char *path, const struct heap_settings *settings, struct error *error);

/* heap_summary.c: at most `top` rows a table. */
void heap_print_summary(const struct heap_profile *profile, size_t top, FILE *out);

/* "grow (src/list.c:12)" without the folders; safe for a terminal. The caller frees it. */
char *heap_place_text(const char *function, const char *file, uint64_t line);

/* heap_json.c */
json_t *heap_json(const struct heap_profile *profile);
json_t *heap_dhat_json(const struct heap_profile *profile);

/* heap_diff.c: both profiles are as heap_json makes them. */
bool heap_json_is_valid(const json_t *profile);
json_t *heap_diff(const json_t *before, const json_t *after);
void heap_print_diff(const json_t *diff, size_t top, FILE *out);
