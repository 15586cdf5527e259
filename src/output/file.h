/* Result files that appear whole or not at all. */
#pragma once

#include "base/error.h"
#include "base/files.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

struct output {
    FILE *file;
    const char *name;
    char *target; /* the file to replace, or NULL when writing straight to a pipe or device */
    char *temporary;
};

/* "-" is stdout. Open before the work, so that a bad path costs nothing. An existing file is left alone
 * until output_commit. */
bool output_open(struct output *output, const char *path, struct error *error);
bool output_commit(struct output *output, struct error *error);
void output_abandon(struct output *output);

/* Writes the value, which it takes over, and commits. */
bool output_commit_json(struct output *output, json_t *value, struct error *error);

json_t *json_text(const char *text); /* any bytes: invalid UTF-8 is escaped; NULL gives null */
json_t *json_address(uint64_t address);
json_t *json_count(uint64_t count);
