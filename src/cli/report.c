/* memtick report: a run's caches, sharing and heap on one page. */
#include "cli/commands.h"

#include "analysis/heap/feed.h"
#include "base/terminal.h"
#include "cli/reading.h"
#include "cli/sim_settings.h"
#include "output/cache/page.h"

enum { PAGE_ROWS = 300, PAGE_FINDINGS = 40 };

struct command {
    struct sim_settings settings;
    const char *output;
};

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"output", 'o', "OUT.html", 0, "Write the page here (default memtick.html; - is stdout)", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct command *command = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &command->settings;
    else if (key == 'o')
        command->output = value;
    else if (key == ARGP_KEY_END)
        input_protect(&command->settings.input, command->output, state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-- PROGRAM [ARGUMENT...]\nFILE",
    .doc = "Draw a run's cache misses, sharing and heap on one page, which needs no network.\v"
           "The page quotes the source lines that miss most.\n\n"
           "Example: memtick report -o xz.html -- xz -T2 -k big.txt",
    .children = (const struct argp_child[]){{.argp = &sim_settings_parser}, {0}},
};

int command_report(int argc, char **argv) {
    static struct command command = {.output = "memtick.html"};
    struct sim_settings *settings = &command.settings;
    sim_parse_arguments(&parser, argc, argv, settings);
    struct error error;
    struct output page;
    if (!output_open(&page, command.output, &error)) {
        say("%s", error.text);
        return input_failure_code(&settings->input);
    }
    struct heap_model *heap = heap_model_create(&settings->names);
    settings->simulation.wants_timeline = true;
    settings->simulation.live_heap_bytes = &heap->blocks.live.bytes;
    struct simulation *simulation = sim_simulate(settings, heap->names);
    heap_feed_end(heap);
    struct sim_result result =
        sim_conclude(settings, simulation, (struct result_request){PAGE_ROWS, PAGE_FINDINGS, true});
    json_t *results = sim_json(&result, settings->input.reader);
    sim_result_free(&result);
    bool is_file = page.target;
    sim_write_page(results, simulation, heap, page.file);
    report_naming(heap->names);
    bool written = output_commit(&page, &error);
    if (!written)
        say("%s", error.text);
    else if (is_file)
        say("wrote %s. Next: open it in a browser", command.output);
    json_decref(results);
    simulation_destroy(simulation);
    heap_model_destroy(heap);
    sim_settings_free(settings);
    input_exit(&settings->input, written ? 0 : input_failure_code(&settings->input));
}
