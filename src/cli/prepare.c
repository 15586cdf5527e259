/* memtick prepare: translates programs ahead of time. */
#include "cli/commands.h"

#include "base/terminal.h"
#include "cli/running.h"
#include "engine/supervisor/prepare.h"

#include <stdlib.h>
#include <string.h>

enum { OPTION_TOOL = 256, OPTION_UNDEFINED_ERRORS };

struct request {
    struct run_options run;
    const char *tool_name;
    char **programs;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_TOOL:
        parse_tool(value, &request->run.tool, state);
        request->tool_name = value;
        return 0;
    case OPTION_UNDEFINED_ERRORS:
        request->run.check.settings.ignores_undefined = strcasecmp(value, "no") == 0;
        if (!request->run.check.settings.ignores_undefined && strcasecmp(value, "yes") != 0)
            argp_error(state, "--undef-value-errors takes yes or no");
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->run;
        return 0;
    case ARGP_KEY_ARGS:
        request->programs = &state->argv[state->next];
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a program, as in `memtick prepare python3`");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = (const struct argp_option[]){{"tool", OPTION_TOOL, "TOOL", 0,
                                             "record (the default), sim, heap or check", 0},
                                            {"undef-value-errors", OPTION_UNDEFINED_ERRORS, "yes|no", 0,
                                             "as the runs of check will have it", 0},
                                            {0}},
    .parser = parse_option,
    .args_doc = "PROGRAM...",
    .doc = "Translate programs and the libraries that they link to, so that even their first runs are fast.\v"
           "This is optional: a run translates what it meets, and keeps it. Name a library's path to prepare "
           "one that is loaded with dlopen.\n\n"
           "Example: memtick prepare python3",
    .children = (const struct argp_child[]){{&time_parser, 0, NULL, 0}, {0}},
};

static void show_progress(const char *module, uint64_t done, uint64_t total) {
    progress_show(basename(module), done, total);
}

static bool prepare(struct preparation *preparation, const struct request *request, int *exit_code,
                    struct error *error) {
    for (char **program = request->programs; *program; program++)
        if (!prepare_add(preparation, *program, exit_code, error))
            return false;
    struct prepare_totals totals;
    *exit_code = EXIT_OWN_FAILURE;
    bool prepared = prepare_all(preparation, show_progress, &totals, error);
    progress_clear();
    if (prepared)
        say("translated %s blocks; the images of %s modules take %s. Next, `memtick %s -- %s`",
            grouped(totals.blocks_translated).text, grouped(totals.modules).text,
            in_bytes(totals.image_bytes).text, request->tool_name, request->programs[0]);
    return prepared;
}

int command_prepare(int argc, char **argv) {
    struct request request = {.run.tool = TOOL_RECORD, .tool_name = "record"};
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &request);
    struct error error;
    int exit_code = EXIT_OWN_FAILURE;
    struct preparation *preparation = prepare_open(&request.run, &error);
    bool prepared = preparation && prepare(preparation, &request, &exit_code, &error);
    if (preparation)
        prepare_close(preparation);
    if (!prepared)
        say("%s", error.text);
    return prepared ? 0 : exit_code;
}
