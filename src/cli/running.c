#include "cli/running.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "engine/supervisor/allocator_table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    OPTION_TIME = 0x4000,
    OPTION_ONLY_IN,
    OPTION_MODULE,
    OPTION_SKIP,
    OPTION_MOST,
    OPTION_PAUSED,
    OPTION_POOL
};

void warn_user(const char *text) {
    say("%s", text);
}

const char *parse_tool(const char *name, enum tool *tool, struct argp_state *state) {
    static const struct {
        const char *name;
        enum tool tool;
    } tools[] = {{"record", TOOL_RECORD}, {"sim", TOOL_RECORD}, {"heap", TOOL_HEAP}, {"check", TOOL_CHECK}};
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcasecmp(name, tools[i].name) == 0) {
            *tool = tools[i].tool;
            return tools[i].name;
        }
    }
    argp_error(state, "no such tool; --help lists them");
    return NULL;
}

static error_t parse_time_option(int key, char *value, struct argp_state *state) {
    struct run_options *options = state->input;
    if (key != OPTION_TIME)
        return ARGP_ERR_UNKNOWN;
    options->exact_time = strcasecmp(value, "exact") == 0;
    if (!options->exact_time && strcasecmp(value, "interpolated") != 0)
        argp_error(state, "--time takes interpolated or exact");
    return 0;
}

const struct argp time_parser = {
    .options = (const struct argp_option[]){{"time", OPTION_TIME, "MODE", 0,
                                             "interpolated (the default) reads the clock about every 256 "
                                             "accesses; exact reads it at each, and is much slower",
                                             0},
                                            {0}},
    .parser = parse_time_option,
};

static void add_text(const char ***list, const char *text, struct argp_state *state) {
    size_t count = 0;
    while (*list && (*list)[count])
        count++;
    if (!*text)
        argp_error(state, "--only-in and --module each take a name");
    *list = reallocate(*list, count + 2, sizeof **list);
    (*list)[count] = text;
    (*list)[count + 1] = NULL;
}

void free_window_options(struct window_options *window) {
    free(window->only_in);
    free(window->modules);
}

/* Counts are decimal, unlike sizes: 5M is five million. */
static uint64_t parse_count(const char *text, struct argp_state *state) {
    static const char units[] = "kmgt";
    char *end;
    long double count = strtold(text, &end);
    const char *unit = *end ? strchr(units, *end | 0x20) : NULL;
    for (const char *power = units; unit && power <= unit; power++)
        count *= 1000;
    if (end == text || end[unit != NULL] || !(count >= 0 && count < 0x1p63L))
        argp_error(state, "give a count of instructions, such as 500000, 20M or 1e9");
    return (uint64_t)(count + 0.5L);
}

static error_t parse_window_option(int key, char *value, struct argp_state *state) {
    struct window_options *window = &((struct run_options *)state->input)->window;
    switch (key) {
    case OPTION_ONLY_IN:
        add_text(&window->only_in, value, state);
        return 0;
    case OPTION_MODULE:
        add_text(&window->modules, value, state);
        return 0;
    case OPTION_SKIP:
        window->skip_instructions = parse_count(value, state);
        return 0;
    case OPTION_MOST:
        window->instruction_limit = parse_count(value, state);
        if (!window->instruction_limit)
            argp_error(state, "--max-instructions must be at least 1");
        return 0;
    case OPTION_PAUSED:
        window->start_paused = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option window_options[] = {
    {"only-in", OPTION_ONLY_IN, "FUNCTION", 0,
     "log a thread only from a call of FUNCTION to its return; may be repeated", 0},
    {"module", OPTION_MODULE, "PATTERN", 0,
     "log only code in files whose names match, such as 'libsqlite3*'; may be repeated", 0},
    {"skip-instructions", OPTION_SKIP, "N", 0, "start logging after about N instructions", 0},
    {"max-instructions", OPTION_MOST, "N", 0, "stop logging after about N logged instructions", 0},
    {"start-paused", OPTION_PAUSED, NULL, 0,
     "log nothing until MEMTICK_START() or `memtick window PID start`", 0},
    {0},
};

const struct argp window_parser = {.options = window_options, .parser = parse_window_option};

static error_t parse_pool_option(int key, char *value, struct argp_state *state) {
    union allocator_signature signature;
    struct error error;
    if (key != OPTION_POOL)
        return ARGP_ERR_UNKNOWN;
    if (!parse_pool(value, &signature, &error))
        argp_error(state, "%s", error.text);
    add_text(&((struct run_options *)state->input)->pools, value, state);
    return 0;
}

static const struct argp_option pool_options[] = {
    {"pool", OPTION_POOL, "FUNCTION[:ARGUMENTS]", 0,
     "treat FUNCTION as an allocator whose arguments are each size, block or _, as in get:_,size and "
     "put:_,block; may be repeated",
     0},
    {0},
};

const struct argp pool_parser = {.options = pool_options, .parser = parse_pool_option};
