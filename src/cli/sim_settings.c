#include "cli/sim_settings.h"

#include "analysis/cache/this_machine.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "base/threads.h"
#include "cli/commands.h"
#include "cli/running.h"

#include <errno.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTION_ORDER = 0x1000,
    OPTION_REUSE,
    OPTION_PADDED,
    OPTION_DEBUGINFOD,
    OPTION_ALSO,
    OPTION_SKIP,
    OPTION_WARM_UP,
    OPTION_LIMIT,
    OPTION_NO_COHERENCE,
    OPTION_IGNORED,           /* and a few above */
    OPTION_GEOMETRY = 0x1100, /* and above: passed on by name */
};

#define GEOMETRY(name, value, flags, text) \
    { name, OPTION_GEOMETRY + __COUNTER__, value, flags, text, 0 }
#define SETTING(name, value, text) GEOMETRY(name, value, 0, text)
#define SWITCH(name, text) GEOMETRY(name, "BOOL", OPTION_ARG_OPTIONAL, text)
#define UNLISTED(name) GEOMETRY(name, "VALUE", OPTION_HIDDEN, NULL)

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "How the run is simulated:", 2},
    {"order", OPTION_ORDER, "ORDER", 0,
     "parallel (the default): threads advance in step, on ideal cores; observed: by timestamp", 0},
    {"reuse", OPTION_REUSE, "MODE", 0, "Reuse distances are sampled (the default) or exact (slower)", 0},
    {"what-if-padded", OPTION_PADDED, "OBJECT", 0,
     "Give the misses that would remain if this variable, or this function's blocks, were padded", 0},
    {"skip_refs", OPTION_SKIP, "N", 0, "Leave out the first N instructions and accesses", 0},
    {"warmup_refs", OPTION_WARM_UP, "N", 0, "After any skipped, simulate N without counting them", 0},
    {"sim_refs", OPTION_LIMIT, "N", 0, "Count only N instructions and accesses", 0},
    {"debuginfod", OPTION_DEBUGINFOD, NULL, 0, "Fetch missing debug files from $DEBUGINFOD_URLS", 0},
    {NULL, 0, NULL, 0, "Geometry (this machine's by default; drcachesim's names, with one dash or two):", 3},
    SETTING("cores", "N", "1 to 256; by default each thread has its own"),
    SETTING("line_size", "BYTES", "Of every cache"),
    SETTING("page_size", "BYTES", "Of every page: 4K or 2M"),
    SETTING("L1D_size", "BYTES", "Likewise L1I_size, L2_size (0 for none) and LL_size"),
    SETTING("L1D_assoc", "WAYS", "Likewise for L1I, L2, LL, TLB_L1I, TLB_L1D and TLB_L2"),
    SETTING("TLB_L1D_entries", "N", "Likewise for TLB_L1I, and TLB_L2 (0 for none)"),
    SETTING("replace_policy", "NAME",
            "LRU, PLRU, BIT_PLRU, FIFO, LFU or RRIP; for one cache, as in LL_replace_policy"),
    SETTING("TLB_replace_policy", "NAME", "The same for the TLBs"),
    SETTING("data_prefetcher", "NAME", "none (the default), nextline or stride"),
    SETTING("config_file", "FILE", "Read a drcachesim configuration file; other flags change it"),
    SWITCH("LL_inclusive", "Evict from the cores what the last level evicts; likewise L2_inclusive"),
    SWITCH("coherence", "On by default"),
    SWITCH("conflicts", "Tell conflict misses from capacity misses (slower)"),
    {"also", OPTION_ALSO, "CHANGES", 0,
     "Simulate another geometry in the same run, as in --also=L1D_size=64K,L2_size=0; repeatable", 0},
    {"no_coherence", OPTION_NO_COHERENCE, NULL, OPTION_HIDDEN, NULL, 0},
    {"cpu_scheduling", OPTION_IGNORED, NULL, OPTION_HIDDEN, NULL, 0},
    {"use_physical", OPTION_IGNORED + 1, NULL, OPTION_HIDDEN, NULL, 0},
    {"warmup_fraction", OPTION_IGNORED + 2, "F", OPTION_HIDDEN, NULL, 0},
    GEOMETRY("L2_inclusive", "BOOL", OPTION_HIDDEN | OPTION_ARG_OPTIONAL, NULL),
    UNLISTED("L1I_size"),
    UNLISTED("L2_size"),
    UNLISTED("LL_size"),
    UNLISTED("L1I_assoc"),
    UNLISTED("L2_assoc"),
    UNLISTED("LL_assoc"),
    UNLISTED("TLB_L1I_entries"),
    UNLISTED("TLB_L2_entries"),
    UNLISTED("TLB_L1I_assoc"),
    UNLISTED("TLB_L1D_assoc"),
    UNLISTED("TLB_L2_assoc"),
    UNLISTED("L1I_replace_policy"),
    UNLISTED("L1D_replace_policy"),
    UNLISTED("L2_replace_policy"),
    UNLISTED("LL_replace_policy"),
    {0},
};

static const char *name_of(int key) {
    const struct argp_option *option = options;
    while (option->key != key && (option->name || option->doc))
        option++;
    return option->name;
}

static bool read_config(const char *path, struct geometry *geometry, struct extent *extent,
                        struct error *error) {
    FILE *file = fopen(path, "re");
    char *text = allocate(CONFIG_SIZE_LIMIT + 1, 1);
    size_t size = file ? fread(text, 1, CONFIG_SIZE_LIMIT + 1, file) : 0;
    struct config_notes notes;
    struct error cause;
    bool parsed = file && !ferror(file) ? config_parse(text, size, geometry, extent, &notes, &cause)
                                        : fail(&cause, "%s", strerror(errno));
    if (file)
        fclose(file);
    free(text);
    if (parsed && notes.ignored[0])
        say("%s: not modelled, and ignored: %s", path, notes.ignored);
    return parsed || fail(error, "cannot use %s: %s", path, cause.text);
}

/* Files come first, wherever they stand. */
static bool apply_changes(const char **changes, struct geometry *geometry, struct extent *extent,
                          struct error *error) {
    for (size_t i = 0; i < arrlenu(changes); i += 2)
        if (is_same_name(changes[i], "config_file") && !read_config(changes[i + 1], geometry, extent, error))
            return false;
    for (size_t i = 0; i < arrlenu(changes); i += 2)
        if (!is_same_name(changes[i], "config_file") &&
            !geometry_set(geometry, changes[i], changes[i + 1], error))
            return false;
    return geometry_finish(geometry, error);
}

static bool apply_list(const char *list, struct geometry *geometry, struct error *error) {
    char *copy = format_text("%s", list), *rest = copy;
    const char **changes = NULL;
    for (char *value; (value = strsep(&rest, ","));) {
        value += strspn(value, " -");
        arrput(changes, strsep(&value, "="));
        arrput(changes, value ? value : "true");
    }
    bool applied = apply_changes(changes, geometry, &(struct extent){0}, error);
    arrfree(changes);
    free(copy);
    return applied;
}

static bool build_geometries(struct sim_settings *settings, struct error *error) {
    struct simulation_options *simulation = &settings->simulation;
    struct extent *extent = &simulation->extent, from_file = {0};
    simulation->geometries[0] = this_machine_geometry();
    simulation->geometry_count = 1 + arrlenu(settings->also);
    if (simulation->geometry_count > GEOMETRY_LIMIT)
        return fail(error, "there are too many geometries; give --also at most %d times", GEOMETRY_LIMIT - 1);
    if (!apply_changes(settings->changes, simulation->geometries, &from_file, error))
        return false;
    *extent = (struct extent){extent->skip ?: from_file.skip, extent->warm_up ?: from_file.warm_up,
                              extent->limit ?: from_file.limit};
    for (size_t i = 1; i < simulation->geometry_count; i++) {
        simulation->geometries[i] = simulation->geometries[0];
        if (!apply_list(settings->also[i - 1], &simulation->geometries[i], error))
            return false;
    }
    return true;
}

/* True for the second word. */
static bool choose(int key, const char *value, const char *first, const char *second,
                   struct argp_state *state) {
    if (!is_same_name(value, first) && !is_same_name(value, second))
        argp_error(state, "--%s takes %s or %s", name_of(key), first, second);
    return is_same_name(value, second);
}

static void refuse(const struct error *error) {
    say("%s", error->text);
    exit(argp_err_exit_status);
}

static void check_settings(struct sim_settings *settings, struct argp_state *state) {
    struct error error;
    if (input_misuse(&settings->input))
        argp_error(state, "%s", input_misuse(&settings->input));
    const struct run_options *run = &settings->input.run;
    if (settings->input.path && run->exact_time)
        say("--time has no effect on a file; give it to `memtick record`");
    if (settings->input.path &&
        (run->window.only_in || run->window.modules || run->window.skip_instructions ||
         run->window.instruction_limit || run->window.start_paused))
        argp_error(state,
                   "a window is chosen when the program runs; for a file, use -skip_refs and -sim_refs");
    if (!build_geometries(settings, &error))
        refuse(&error);
}

static void take_count(int key, const char *value, uint64_t *count) {
    struct error error;
    if (!parse_quantity(name_of(key), value, count, &error))
        refuse(&error);
}

static void add_change(struct sim_settings *settings, const char *name, const char *value) {
    arrput(settings->changes, name);
    arrput(settings->changes, value ? value : "true");
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct sim_settings *settings = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->child_inputs[1] = state->child_inputs[2] = &settings->input.run;
    else if (key >= OPTION_GEOMETRY && name_of(key))
        add_change(settings, name_of(key), value);
    else if (key == OPTION_NO_COHERENCE)
        add_change(settings, "coherence", "false");
    else if (key >= OPTION_IGNORED && name_of(key))
        say("not modelled, and ignored: %s", name_of(key));
    else if (key == OPTION_ORDER)
        settings->simulation.order = choose(key, value, "parallel", "observed", state);
    else if (key == OPTION_REUSE)
        settings->simulation.reuse = choose(key, value, "sampled", "exact", state);
    else if (key == OPTION_PADDED)
        arrput(settings->padded, value);
    else if (key == OPTION_ALSO)
        arrput(settings->also, value);
    else if (key == OPTION_DEBUGINFOD)
        settings->names.debuginfod = true;
    else if (key == OPTION_SKIP)
        take_count(key, value, &settings->simulation.extent.skip);
    else if (key == OPTION_WARM_UP)
        take_count(key, value, &settings->simulation.extent.warm_up);
    else if (key == OPTION_LIMIT)
        take_count(key, value, &settings->simulation.extent.limit);
    else if (key == ARGP_KEY_ARG && settings->input.path)
        argp_error(state, "name one FILE, or put `--` before a program");
    else if (key == ARGP_KEY_ARG)
        settings->input.path = value;
    else if (key == ARGP_KEY_END)
        check_settings(settings, state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp sim_settings_parser = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&time_parser, 0, "With a program:", 4},
                                            {&window_parser, 0, "Simulating only a part of it:", 5},
                                            {&pool_parser, 0, "Naming its own allocator's blocks:", 6},
                                            {0}},
};

void sim_parse_arguments(const struct argp *parser, int argc, char **argv, struct sim_settings *settings) {
    argc = input_split(&settings->input, argc, argv);
    argp_err_exit_status = settings->input.run.arguments ? EXIT_OWN_FAILURE : EXIT_BAD_USAGE;
    argp_parse(parser, argc, argv, ARGP_LONG_ONLY, NULL, settings);
}

static void show_progress(void *input) {
    input_progress(input);
}

struct simulation *sim_simulate(struct sim_settings *settings, struct names *names) {
    struct input *input = &settings->input;
    struct error error;
    settings->simulation.spare_cores = usable_cores() - 1;
    struct simulation *simulation = simulation_create(&settings->simulation, names);
    input->run.tool = TOOL_RECORD;
    input->options.detail = MEMTICK_DETAIL_BATCHES;
    if (!simulation_run(simulation, input_open(input), (struct progress){show_progress, input}, &error)) {
        say("%s", error.text);
        input_exit(input, input_failure_code(input));
    }
    input_finish(input);
    if (memtick_summary(input->reader)->flags & MEMTICK_RUN_NO_ACCESSES)
        say("the trace holds no accesses, so nothing was simulated; make one with `memtick record`");
    return simulation;
}

void sim_settings_free(struct sim_settings *settings) {
    arrfree(settings->changes);
    arrfree(settings->also);
    arrfree(settings->padded);
    free(settings->input.run.pools);
    free_window_options(&settings->input.run.window);
}

struct sim_result sim_conclude(const struct sim_settings *settings, struct simulation *simulation,
                               struct result_request wanted) {
    wanted.also = settings->also;
    wanted.padded = settings->padded;
    struct sim_result result = sim_result_of(simulation, memtick_summary(settings->input.reader), wanted);
    for (size_t i = 0; i < arrlenu(result.paddings); i++)
        if (!result.paddings[i].lines)
            say("no contended line holds '%s', so padding changes nothing; name a variable or an allocating "
                "function",
                result.paddings[i].object);
    return result;
}
