/* Options that every command that runs a program can take, as argp children whose input is a struct
 * run_options. */
#pragma once

#include "engine/supervisor/run.h"

#include <argp.h>

extern const struct argp time_parser;   /* --time */
extern const struct argp window_parser; /* --only-in and the like */

extern const struct argp pool_parser; /* --pool; free `pools` afterwards */

/* Reads a value of --tool. Returns the command's name. */
const char *parse_tool(const char *name, enum tool *tool, struct argp_state *state);

/* For run_options.warn. */
void warn_user(const char *text);

/* Frees what window_parser has gathered. */
void free_window_options(struct window_options *window);
