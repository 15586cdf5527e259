#include "cli/input.h"
#include "output/file.h"

#include "api/open.h"
#include "base/exit.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/running.h"

#include <stdlib.h>
#include <string.h>

int input_split(struct input *input, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            input->run.arguments = argv + i + 1;
            argv[i] = NULL;
            return i;
        }
    }
    return argc;
}

const char *input_misuse(const struct input *input) {
    if (input->run.arguments && !input->run.arguments[0])
        return "name a program after --";
    if (input->path && input->run.arguments)
        return "give a trace file or `-- PROGRAM`, not both";
    return input->path || input->run.arguments ? NULL : "give a trace file, or `-- PROGRAM ARGS...`";
}

void input_protect(const struct input *input, const char *output, struct argp_state *state) {
    if (is_same_file(output, input->path) || is_program_file(output, input->run.arguments))
        argp_error(state, "an output would replace the %s; name another file",
                   input->path ? "input" : "program");
}

FILE *input_report_stream(const struct input *input) {
    return input->run.arguments ? stderr : stdout;
}

int input_failure_code(const struct input *input) {
    return input->run.arguments ? EXIT_OWN_FAILURE : EXIT_BAD_FILE;
}

struct memtick_reader *input_open(struct input *input) {
    input->options.size = sizeof input->options;
    if (!input->run.arguments)
        return input->reader = open_or_exit(input->path, &input->options);
    struct error error;
    int exit_code = EXIT_OWN_FAILURE;
    input->run.warn = warn_user;
    input->reader = reader_run(&input->run, &input->options, &exit_code, &error);
    if (!input->reader) {
        say("%s", error.text);
        exit(exit_code);
    }
    return input->reader;
}

void input_progress(struct input *input) {
    show_reading(input->reader);
}

void input_finish(struct input *input) {
    if (!report_reading(input->reader))
        input_exit(input, input_failure_code(input));
}

void input_exit(struct input *input, int code) {
    int wait_status = input->reader ? memtick_summary(input->reader)->wait_status : -1;
    memtick_close(input->reader);
    input->reader = NULL;
    if (!flush_stdout() && !code)
        code = input_failure_code(input);
    if (code || wait_status == -1)
        exit(code);
    exit_like(wait_status);
}
