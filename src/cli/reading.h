/* The steps that every command takes around a reader. */
#pragma once

#include "memtick/memtick.h"

#include <argp.h>

struct names;

/* An argp child that takes exactly one operand, a trace. Its input is where to put the path. */
extern const struct argp trace_operand_parser;

/* Prints why and exits with EXIT_BAD_FILE if it cannot. */
struct memtick_reader *open_or_exit(const char *path, const struct memtick_options *options);

/* Shows how far reading has got, on a terminal. It is cheap enough to call for every item. */
void show_reading(struct memtick_reader *reader);

/* At the end: prints the warnings, or the failure. False if the result is void. */
bool report_reading(struct memtick_reader *reader);
void report_naming(const struct names *names);

/* The summary of a trace's records alone, which gives its clock before its logs are read. Another tool's text
 * has none. */
struct memtick_summary read_ahead(const char *path);
