/* A finished heap profile, for the terminal and as JSON. */
#pragma once

#include "analysis/heap/sites.h"

#include <jansson.h>
#include <stdio.h>

struct heap_profile {
    struct heap_model *model;
    struct heap_site *sites;
    bool is_complete;
};

/* summary.c: at most `top` rows a table. */
void heap_print_summary(const struct heap_profile *profile, size_t top, FILE *out);

/* "grow (src/list.c:12)" without the folders; safe for a terminal. The caller frees it. */
char *heap_place_text(const char *function, const char *file, uint64_t line);

/* json.c */
json_t *heap_json(const struct heap_profile *profile);
json_t *heap_dhat_json(const struct heap_profile *profile);

/* diff.c: both profiles are as heap_json makes them. */
bool heap_json_is_valid(const json_t *profile);
json_t *heap_diff(const json_t *before, const json_t *after);
void heap_print_diff(const json_t *diff, size_t top, FILE *out);
