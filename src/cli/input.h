/* What an analysis reads: `FILE`, or `-- PROGRAM ARGS...` run live. */
#pragma once

#include "engine/supervisor/run.h"
#include "memtick/memtick.h"

#include <argp.h>
#include <stdio.h>

struct input {
    const char *path;       /* set by the command's own parser, from its one operand */
    struct run_options run; /* `arguments` is set by input_split; the command sets the rest */
    struct memtick_options options;
    struct memtick_reader *reader; /* set by input_open */
};

/* Call before argp_parse: takes `-- PROGRAM ARGS...` off the end, and returns the count that is left. */
int input_split(struct input *input, int argc, char **argv);

/* For the parser's ARGP_KEY_END: what is wrong with the operands, or NULL. */
const char *input_misuse(const struct input *input);

/* For the same: refuses an output, if it is not NULL, that would replace the file or the program. */
void input_protect(const struct input *input, const char *output, struct argp_state *state);

/* Where the report goes: stdout for a file, stderr beside a running program. */
FILE *input_report_stream(const struct input *input);

/* The exit code for a failure of the command's own: 1 with a file, 125 with a program. */
int input_failure_code(const struct input *input);

/* Opens the file or starts the program; else prints why and exits. Until input_finish, a live run has the
 * calling thread's signals blocked, and threads that it starts inherit that. Start no process meanwhile. */
struct memtick_reader *input_open(struct input *input);

/* Shows how far reading has got, on a terminal. It is cheap enough to call for every item. */
void input_progress(struct input *input);

/* Call when reading has ended, before reporting: prints the warnings, and exits if the result is void. */
void input_finish(struct input *input);

/* Closes the reader. Exits with `code` if that is not 0; else as the program did, or with 0 for a file. */
_Noreturn void input_exit(struct input *input, int code);
