/* memtick heap: who allocates, who leaks, what makes the peak, and what is never used. */
#include "cli/heap_input.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "output/file.h"
#include "output/heap/exports.h"

#include <argp.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum format { FORMAT_JSON, FORMAT_PPROF, FORMAT_DHAT, FORMAT_FOLDED, FORMATS };
enum {
    OPTION_OUTPUT = 256,
    OPTION_ACCESSES = OPTION_OUTPUT + FORMATS,
    OPTION_DIFF,
    OPTION_TOP,
    OPTION_WEIGHT,
    OPTION_WRAPPER,
    OPTION_DEBUGINFOD
};
enum { SUMMARY_ROWS = 4, LONG_ROWS = 20 };

struct request {
    struct input input;
    struct heap_settings settings;
    const char *paths[FORMATS], *earlier;
    enum heap_count weight;
    size_t top; /* 0 for the default */
};

static const struct argp_option options[] = {

    {"accesses", OPTION_ACCESSES, NULL, 0, "also count reads and writes in each block (slower)", 0},
    {"wrapper", OPTION_WRAPPER, "FUNCTION", 0,
     "blame FUNCTION's callers for what it allocates; a shell pattern, and repeatable", 0},
    {"diff", OPTION_DIFF, "EARLIER", 0,
     "show what changed since EARLIER: a trace, a memprof stream, or the output of --json", 0},
    {"debuginfod", OPTION_DEBUGINFOD, NULL, 0, "fetch missing debug files from $DEBUGINFOD_URLS", 0},
    {NULL, 0, NULL, 0, "Output (- is stdout):", 1},
    {"top", OPTION_TOP, "N", 0, "show N sites in each table", 0},
    {"json", OPTION_OUTPUT + FORMAT_JSON, "OUT", 0, "write every site as JSON", 0},
    {"pprof", OPTION_OUTPUT + FORMAT_PPROF, "OUT", 0, "write a profile for `go tool pprof`", 0},
    {"dhat", OPTION_OUTPUT + FORMAT_DHAT, "OUT", 0, "write a profile for Valgrind's dh_view.html", 0},
    {"folded", OPTION_OUTPUT + FORMAT_FOLDED, "OUT", 0, "write folded stacks for a flame graph", 0},
    {"weight", OPTION_WEIGHT, "WHAT", 0,
     "weigh folded stacks by bytes (the default), allocations, peak or leaked", 0},
    {0},
};

static enum heap_count parse_weight(const char *word, struct argp_state *state) {
    static const char *const words[] = {[COUNT_ALLOCATIONS] = "allocations",
                                        [COUNT_BYTES] = "bytes",
                                        [COUNT_PEAK_BYTES] = "peak",
                                        [COUNT_LEAKED_BYTES] = "leaked"};
    for (enum heap_count count = 0; count < COUNT_OF(words); count++)
        if (words[count] && strcasecmp(word, words[count]) == 0)
            return count;
    argp_error(state, "--weight takes bytes, allocations, peak or leaked");
    return COUNT_BYTES;
}

static size_t parse_top(const char *text, struct argp_state *state) {
    char *end;
    long long top = strtoll(text, &end, 10);
    if (*end || top < 1)
        argp_error(state, "--top takes a number of sites, such as 20");
    return (size_t)top;
}

static void check_request(const struct request *request, struct argp_state *state) {
    const struct input *input = &request->input;
    if (input_misuse(input))
        argp_error(state, "%s", input_misuse(input));
    if (input->path && input->run.pools)
        argp_error(state, "--pool is for a running program; for a trace, give it to `memtick record`");
    for (size_t i = 0; i < FORMATS; i++) {
        const char *path = request->paths[i];
        input_protect(input, path, state);
        for (size_t other = 0; path && other < i; other++)
            if (request->paths[other] && strcmp(path, request->paths[other]) == 0)
                argp_error(state, "two outputs have one name; give each its own");
    }
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_OUTPUT ... OPTION_OUTPUT + FORMATS - 1:
        request->paths[key - OPTION_OUTPUT] = value;
        return 0;
    case OPTION_ACCESSES:
        request->settings.wants_accesses = true;
        return 0;
    case OPTION_DEBUGINFOD:
        request->settings.names.debuginfod = true;
        return 0;
    case OPTION_WRAPPER:
        arrput(request->settings.wrappers, value);
        return 0;
    case OPTION_DIFF:
        request->earlier = value;
        return 0;
    case OPTION_TOP:
        request->top = parse_top(value, state);
        return 0;
    case OPTION_WEIGHT:
        request->weight = parse_weight(value, state);
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->input.run;
        return 0;
    case ARGP_KEY_ARG:
        if (request->input.path)
            argp_error(state, "name one FILE, or put `--` before a program");
        request->input.path = value;
        return 0;
    case ARGP_KEY_END:
        arrput(request->settings.wrappers, NULL);
        check_request(request, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&pool_parser, 0, NULL, 0}, {0}},
    .args_doc = "-- PROGRAM [ARGUMENT...]\nFILE",
    .doc = "Show who allocates, who leaks, what makes the peak, and what is never used.\v"
           "FILE is a trace from `memtick record`, or a memprof stream from Tarantool's LuaJIT.\n\n"
           "Example: memtick heap --pprof=heap.pb.gz -- sqlite3 :memory: 'select 1'",
};

struct report {
    const struct request *request;
    struct heap_profile profile;
    json_t *json; /* if it is written, or compared */
    struct output outputs[FORMATS];
};

static bool write_output(struct report *report, enum format format, struct error *error) {
    struct output *output = &report->outputs[format];
    if (format == FORMAT_JSON)
        return output_commit_json(output, json_incref(report->json), error);
    if (format == FORMAT_DHAT)
        return output_commit_json(output, heap_dhat_json(&report->profile), error);
    if (format == FORMAT_FOLDED) {
        heap_write_folded(report->profile.model, report->request->weight, output->file);
    } else if (!heap_write_pprof(report->profile.model, output->file)) {
        output_abandon(output);
        return fail(error, "out of memory while writing %s", output->name);
    }
    return output_commit(output, error);
}

static void print_report(const struct report *report) {
    const struct request *request = report->request;
    FILE *out = input_report_stream(&request->input);
    bool has_files = false;
    for (size_t i = 0; i < FORMATS; i++) {
        has_files |= request->paths[i] != NULL;
        if (request->paths[i] && strcmp(request->paths[i], "-") == 0)
            out = stderr;
    }
    size_t top = request->top                                             ? request->top
                 : request->earlier || report->profile.model->knows_frees ? LONG_ROWS
                                                                          : SUMMARY_ROWS;
    if (request->earlier)
        heap_print_diff(json_object_get(report->json, "diff"), top, out);
    else
        heap_print_summary(&report->profile, top, out);
    if (request->paths[FORMAT_PPROF])
        fputs("\nNext: `go tool pprof -top FILE` reads the pprof file.\n", out);
    else if (!has_files)
        fputs("\nNext: --top=20 shows more sites; --pprof, --dhat and --folded write every call stack.\n",
              out);
}

static bool write_report(struct report *report, const json_t *earlier) {
    if (earlier || report->request->paths[FORMAT_JSON])
        report->json = heap_json(&report->profile);
    if (earlier)
        json_object_set_new(report->json, "diff", heap_diff(earlier, report->json));
    bool is_written = true;
    for (enum format format = 0; format < FORMATS; format++) {
        struct error error;
        if (report->request->paths[format] && !write_output(report, format, &error)) {
            say("%s", error.text);
            is_written = false;
        }
    }
    print_report(report);
    json_decref(report->json);
    return is_written;
}

static bool open_outputs(struct report *report, struct error *error) {
    for (size_t i = 0; i < FORMATS; i++) {
        if (!report->request->paths[i] || output_open(&report->outputs[i], report->request->paths[i], error))
            continue;
        while (i--)
            if (report->request->paths[i])
                output_abandon(&report->outputs[i]);
        return false;
    }
    return true;
}

int command_heap(int argc, char **argv) {
    struct request request = {
        .input.run.warn = warn_user, .settings.names.forgets_inherited_blocks = true, .weight = COUNT_BYTES};
    struct input *input = &request.input;
    argc = input_split(input, argc, argv);
    argp_err_exit_status = input->run.arguments ? EXIT_OWN_FAILURE : EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &request);

    struct error error;
    struct report report = {.request = &request};
    request.settings.failure_code = input_failure_code(input);
    json_t *earlier = request.earlier ? heap_load_earlier(request.earlier, &request.settings, &error) : NULL;
    if ((request.earlier && !earlier) || !open_outputs(&report, &error)) {
        say("%s", error.text);
        exit(input_failure_code(input));
    }
    report.profile = heap_load(input, &request.settings);
    int code = write_report(&report, earlier) ? 0 : input_failure_code(input);
    heap_unload(&report.profile);
    json_decref(earlier);
    arrfree(request.settings.wrappers);
    free(input->run.pools);
    input_exit(input, code);
}
