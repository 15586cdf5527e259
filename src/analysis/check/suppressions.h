/* Valgrind's suppression files. */
#pragma once

#include "analysis/check/finding.h"
#include "base/error.h"

#include <stdio.h>

struct frame_pattern {
    enum { PATTERN_FUNCTION, PATTERN_OBJECT, PATTERN_SOURCE, PATTERN_ANY_FRAMES } kind;
    char *glob;    /* for fnmatch */
    uint32_t line; /* 0 for any */
};

struct suppression {
    char *name, *origin; /* "FILE:LINE" */
    char *kind;          /* "Addr4" */
    char *parameter;     /* of a Param */
    uint8_t leak_kinds;
    struct frame_pattern *frames; /* stb_ds array */
};

/* Append to an stb_ds array. Entries for other tools, or for errors that are not looked for, are skipped. */
bool suppressions_read(struct suppression **list, FILE *file, const char *name, struct error *error);
bool suppressions_load(struct suppression **list, const char *path, struct error *error);
void suppressions_free(struct suppression *list);

/* The first that matches, or NULL. */
const struct suppression *suppressions_match(const struct suppression *list, const struct finding *finding);

/* The lines of an entry that matches the finding, between its name and its closing brace: an stb_ds array of
 * strings, which the caller frees with suppression_free_lines. */
char **suppression_lines(const struct finding *finding);
void suppression_free_lines(char **lines);
