/* memtick record: runs a program and stores its trace. */
#include "cli/commands.h"

#include "api/open.h"
#include "base/exit.h"
#include "base/size.h"
#include "base/terminal.h"
#include "cli/running.h"
#include "output/file.h"
#include "trace/write/writer.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPTION_REFERENCE = 256, OPTION_MAX_SIZE, OPTION_KEEP_LAST, OPTION_SMALL };

struct request {
    struct run_options run;
    struct trace_writer_options file;
    const char *output;
    bool quiet;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "the trace to write (default memtick.mtk)", 0},
    {"quiet", 'q', NULL, 0, "say nothing but warnings and errors", 0},
    {"max-size", OPTION_MAX_SIZE, "SIZE", 0, "stop logging when the file reaches SIZE, such as 500M", 0},
    {"keep-last", OPTION_KEEP_LAST, "SIZE", 0, "keep only the last SIZE of the trace, as before a crash", 0},
    {"small", OPTION_SMALL, NULL, 0, "compress with zstd: about half the size, and slower", 0},
    {"reference", OPTION_REFERENCE, NULL, 0, "log every address in full: slow, and for checking memtick", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    uint64_t *size = key == OPTION_MAX_SIZE ? &request->file.size_limit : &request->file.keep_last;
    switch (key) {
    case 'o':
        request->output = value;
        return 0;
    case 'q':
        request->quiet = true;
        return 0;
    case OPTION_SMALL:
        request->file.is_small = true;
        return 0;
    case OPTION_REFERENCE:
        request->run.reference = true;
        return 0;
    case OPTION_MAX_SIZE:
    case OPTION_KEEP_LAST:
        if (!parse_size(value, size) || !*size)
            argp_error(state, "--max-size and --keep-last take a size, such as 64M or 2G");
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[1] = state->child_inputs[2] = &request->run;
        return 0;
    case ARGP_KEY_ARG:
        request->run.arguments = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a program to run, as in `memtick record -- ls -l`");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-- PROGRAM [ARG...]",
    .doc = "Run a program and record every memory access of its threads and child processes.\v"
           "memtick ends as the program does. It exits 125 for a failure of its own, 126 if the program "
           "cannot be "
           "run and 127 if it is not found.\n\n"
           "Example: memtick record -o xz.mtk -- xz -T2 -k FILE",
    .children = (const struct argp_child[]){{&time_parser, 0, NULL, 0},
                                            {&pool_parser, 0, NULL, 0},
                                            {&window_parser, 0, "Logging only a part:", 0},
                                            {0}},
};

static void summarise(const struct request *request, const struct trace_writer_totals *totals) {
    if (totals->capped)
        say("%s reached its --max-size, so the rest of the run is not in it", request->output);
    /* A script that reads the program's stderr should find only the program's words there. */
    if (!request->quiet && isatty(STDERR_FILENO))
        say("wrote %s (%s); next, `memtick info %s`", request->output, in_bytes(totals->file_bytes).text,
            request->output);
}

/* Returns whether the trace is whole. */
static bool record(const struct request *request, struct run *run, int *wait_status, struct error *error) {
    if (is_program_file(request->output, request->run.arguments))
        return fail(error, "%s is the program itself; give -o another name", request->output);
    /* Chunks come and go by the thousand. Handing their pages back each time would cost more than packing
     * them. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    struct trace_writer *writer = trace_writer_open(request->output, &request->file, error);
    if (!writer)
        return false;
    struct trace_writer_totals totals;
    struct error unused;
    bool ran = run_execute(run, trace_writer_sink(writer), wait_status, error);
    struct stat status;
    if (stat(request->output, &status) != 0 || !S_ISREG(status.st_mode))
        unblock_ending_signals(); /* a pipe's reader may never take the rest */
    if (!trace_writer_close(writer, &totals, ran ? error : &unused) || !ran)
        return false;
    summarise(request, &totals);
    return true;
}

int command_record(int argc, char **argv) {
    struct request request = {.run = {.tool = TOOL_RECORD, .warn = warn_user}, .output = "memtick.mtk"};
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &request);
    request.run.window.may_stop = request.file.size_limit;
    struct error error;
    int exit_code = EXIT_OWN_FAILURE, wait_status = 0;
    struct run *run = run_create(&request.run, &exit_code, &error);
    bool recorded = run && record(&request, run, &wait_status, &error);
    if (run)
        run_destroy(run);
    free_window_options(&request.run.window);
    free(request.run.pools);
    if (recorded)
        exit_like(wait_status);
    say("%s", error.text);
    return exit_code;
}
