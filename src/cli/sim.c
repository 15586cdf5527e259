/* memtick sim: which data misses, where, why, and what to change. */
#include "cli/commands.h"

#include "analysis/cache/this_machine.h"
#include "base/terminal.h"
#include "cli/reading.h"
#include "cli/sim_settings.h"
#include "output/cache/results.h"

#include <stdlib.h>
#include <string.h>

enum { OPTION_JSON = 256, OPTION_CALLGRIND, OPTION_TOP, OPTION_GATE };
enum { EXIT_FALSE_SHARING = 3 };
enum { JSON_ROWS = 10000, JSON_FINDINGS = 1000 };

struct command {
    struct sim_settings settings;
    const char *json, *callgrind;
    bool is_quiet;
    uint64_t top;
    bool has_gate;
    uint64_t gate;
    struct simulation *simulation; /* is left to the exit, which frees it sooner */
};

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"json", OPTION_JSON, "OUT", 0, "Also write everything as JSON to OUT (- is stdout)", 0},
    {"callgrind", OPTION_CALLGRIND, "OUT", 0, "Also write a profile for callgrind_annotate or KCachegrind",
     0},
    {"top", OPTION_TOP, "N", 0, "Show N rows of each table, and N findings in full", 0},
    {"fail-on-false-sharing", OPTION_GATE, "N", 0,
     "Exit 3 if findings of false sharing have more than N misses", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct command *command = state->input;
    struct error error;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &command->settings;
        return 0;
    case OPTION_JSON:
        command->json = value;
        return 0;
    case OPTION_CALLGRIND:
        command->callgrind = value;
        return 0;
    case OPTION_TOP:
        if (!parse_quantity("--top", value, &command->top, &error) || !command->top)
            argp_error(state, "--top takes a number of rows, such as 20");
        return 0;
    case OPTION_GATE:
        command->has_gate = true;
        if (!parse_quantity("--fail-on-false-sharing", value, &command->gate, &error))
            argp_error(state, "--fail-on-false-sharing takes a number of misses, such as 1000");
        return 0;
    case ARGP_KEY_END:
        input_protect(&command->settings.input, command->json, state);
        input_protect(&command->settings.input, command->callgrind, state);
        if (command->json && command->callgrind && strcmp(command->json, command->callgrind) == 0)
            argp_error(state, "two outputs have one name; give each its own");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-- PROGRAM [ARGUMENT...]\nFILE",
    .doc = "Simulate coherent caches, and name the data that misses or is shared.\v"
           "With a program, no trace file is written. FILE is a trace, or another tool's text.\n\n"
           "Example: memtick sim -L1D_size 48K -L1D_assoc 12 -- xz -T2 -k big.txt",
    .children = (const struct argp_child[]){{.argp = &sim_settings_parser}, {0}},
};

static struct result_request limits_for(const struct command *command) {
    size_t shown = command->top ? command->top : SUMMARY_ROWS;
    if (!command->json)
        return (struct result_request){shown, shown, false};
    return (struct result_request){shown > JSON_ROWS ? shown : JSON_ROWS,
                                   shown > JSON_FINDINGS ? shown : JSON_FINDINGS, true};
}

struct outputs {
    struct output json, callgrind;
};

static bool open_outputs(const struct command *command, struct outputs *outputs, struct error *error) {
    return (!command->json || output_open(&outputs->json, command->json, error)) &&
           (!command->callgrind || output_open(&outputs->callgrind, command->callgrind, error));
}

static bool write_outputs(struct outputs *outputs, const struct simulation *simulation, json_t *results,
                          struct error *error) {
    if (outputs->json.file && !output_commit_json(&outputs->json, results, error))
        return false;
    if (!outputs->callgrind.file)
        return true;
    sim_write_callgrind(simulation, outputs->callgrind.file);
    return output_commit(&outputs->callgrind, error);
}

static int refuse(const struct command *command, struct outputs *outputs, const struct error *error) {
    say("%s", error->text);
    output_abandon(&outputs->json);
    output_abandon(&outputs->callgrind);
    return input_failure_code(&command->settings.input);
}

static int check_gate(const struct command *command, uint64_t misses) {
    if (!command->has_gate || misses <= command->gate)
        return 0;
    say("false sharing caused %s misses, and only %s are allowed", grouped(misses).text,
        grouped(command->gate).text);
#if HAS_ENGINE
    fail_attached_program(EXIT_FALSE_SHARING);
#endif
    return EXIT_FALSE_SHARING;
}

static int simulate(struct command *command) {
    struct sim_settings *settings = &command->settings;
    struct error error;
    struct outputs outputs = {0};
    if (!open_outputs(command, &outputs, &error))
        return refuse(command, &outputs, &error);
    bool is_stdout_taken = outputs.json.file == stdout || outputs.callgrind.file == stdout;
    FILE *out = is_stdout_taken ? stderr : input_report_stream(&settings->input);
    struct names *names = names_create(&settings->names);
    settings->simulation.skips_work_by_code = !outputs.json.file && !outputs.callgrind.file;
    struct simulation *simulation = command->simulation = sim_simulate(settings, names);
    struct sim_result result = sim_conclude(settings, simulation, limits_for(command));
    json_t *results = outputs.json.file ? sim_json(&result, settings->input.reader) : NULL;
    report_naming(names);
    bool written = write_outputs(&outputs, simulation, results, &error);
    if (!command->is_quiet) {
        sim_print_summary(&result, command->top, out);
        fputs("Next: --top=20 shows more; `memtick report -o run.html` draws it all.\n", out);
        fflush(out);
    }
    int code = written ? check_gate(command, result.own_false_misses) : refuse(command, &outputs, &error);
    sim_result_free(&result);
    input_exit(&settings->input, code);
}

int command_sim(int argc, char **argv) {
    static struct command command;
    sim_parse_arguments(&parser, argc, argv, &command.settings);
    return simulate(&command);
}

int export_callgrind(const char *trace, const char *output) {
    static struct command command = {.is_quiet = true};
    command.callgrind = output;
    command.settings.input.path = trace;
    command.settings.simulation.geometries[0] = this_machine_geometry();
    command.settings.simulation.geometry_count = 1;
    return simulate(&command);
}
