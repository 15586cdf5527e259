#include "cli/filter.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "names/names.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_ADDR = 512, OPTION_TID, OPTION_PID, OPTION_TIME, OPTION_TSC, OPTION_FUNCTION };

static const struct argp_option options[] = {
    {"addr", OPTION_ADDR, "LO-HI", 0, "accesses that start from LO up to, but not at, HI; in hex", 0},
    {"tid", OPTION_TID, "TID", 0, "one thread", 0},
    {"thread", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"pid", OPTION_PID, "PID", 0, "one process", 0},
    {"time", OPTION_TIME, "FROM-TO", 0, "seconds into the run, or with a unit: 1.5-2, 20ms-, -300us", 0},
    {"tsc", OPTION_TSC, "FROM-TO", 0, "the same in clock ticks, as the tsc column has them", 0},
    {"function", OPTION_FUNCTION, "NAME", 0, "code of this function, also where inlined; * and ? match", 0},
    {0},
};

/* Leaves `value` alone if no number is there. */
static bool take_number(char **text, int base, uint64_t *value) {
    errno = 0;
    if (isxdigit((unsigned char)**text))
        *value = strtoull(*text, text, base);
    return errno == 0;
}

/* Either end may be left out. */
static bool parse_range(char *text, int base, uint64_t *from, uint64_t *to) {
    *from = 0;
    *to = UINT64_MAX;
    return take_number(&text, base, from) && *text++ == '-' && take_number(&text, base, to) && !*text &&
           *from < *to;
}

static char *take_seconds(char *text, double *seconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}};
    if (!isdigit((unsigned char)*text) && *text != '.')
        return text;
    *seconds = strtod(text, &text);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strncasecmp(text, units[i].name, strlen(units[i].name)) == 0) {
            *seconds *= units[i].seconds;
            return text + strlen(units[i].name);
        }
    }
    return text;
}

static bool parse_seconds(char *text, struct filter *filter) {
    filter->has_seconds = true;
    filter->from_seconds = 0;
    filter->to_seconds = 1e30;
    text = take_seconds(text, &filter->from_seconds);
    return *text == '-' && !*take_seconds(text + 1, &filter->to_seconds) &&
           filter->from_seconds < filter->to_seconds;
}

static uint32_t parse_id(char *text, struct argp_state *state) {
    uint64_t id = 0;
    if (!take_number(&text, 10, &id) || *text || !id || id > UINT32_MAX)
        argp_error(state, "--pid and --tid take a number; `memtick info --json=-` lists them");
    return (uint32_t)id;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct filter *filter = state->input;
    switch (key) {
    case OPTION_ADDR:
        if (!parse_range(value, 16, &filter->options.from_address, &filter->options.to_address))
            argp_error(state, "--addr takes two hex addresses, the lower first, such as 0x1000-0x2000");
        return 0;
    case OPTION_TID:
        filter->options.tid = parse_id(value, state);
        return 0;
    case OPTION_PID:
        filter->pid = parse_id(value, state);
        return 0;
    case OPTION_TIME:
        if (!parse_seconds(value, filter))
            argp_error(state, "--time takes two times, the earlier first, such as 0.5-2 or 10ms-20ms");
        return 0;
    case OPTION_TSC:
        if (!parse_range(value, 10, &filter->from_tsc, &filter->to_tsc))
            argp_error(state, "--tsc takes two counts of ticks, the lower first, such as 1000-2000");
        return 0;
    case OPTION_FUNCTION:
        filter->function = value;
        return 0;
    case ARGP_KEY_END:
        if (filter->has_seconds && filter->to_tsc)
            argp_error(state, "give --time or --tsc, not both");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp filter_parser = {.options = options, .parser = parse_option};

static uint64_t tsc_after(const struct memtick_summary *clock, double seconds) {
    double ticks = seconds * clock->ticks_per_second;
    return ticks < (double)INT64_MAX ? clock->first_tsc + (uint64_t)ticks : UINT64_MAX;
}

bool filter_prepare(struct filter *filter, const struct memtick_summary *clock) {
    if (filter->has_seconds && clock->ticks_per_second <= 0) {
        say("the file does not say how fast its clock ran; use --tsc in place of --time");
        return false;
    }
    if (filter->has_seconds) {
        filter->from_tsc = tsc_after(clock, filter->from_seconds);
        filter->to_tsc = tsc_after(clock, filter->to_seconds);
    }
    filter->options.size = sizeof filter->options;
    filter->options.from_tsc = filter->from_tsc;
    filter->options.to_tsc = filter->to_tsc;
    return true;
}

bool filter_passes_time(const struct filter *filter, uint64_t tsc) {
    return tsc >= filter->from_tsc && (!filter->to_tsc || tsc < filter->to_tsc);
}

bool filter_passes_thread(const struct filter *filter, uint32_t pid, uint32_t tid) {
    return (!filter->pid || filter->pid == pid) && (!filter->options.tid || filter->options.tid == tid);
}

static bool is_in_function(const struct code_name *name, const char *pattern) {
    for (uint32_t i = 0; i < name->frame_count; i++)
        if (strcmp(pattern, name->frames[i].function) == 0 ||
            fnmatch(pattern, name->frames[i].function, 0) == 0)
            return true;
    return false;
}

bool filter_passes_code(struct filter *filter, struct names *names, uint32_t space, uint64_t pc) {
    if (!filter->function)
        return true;
    code_handle code = names_code_at(names, space, pc);
    uint64_t verdict = int_map_get(&filter->verdicts, code);
    if (!verdict) {
        verdict = 1U + is_in_function(names_describe_code(names, code), filter->function);
        int_map_put(&filter->verdicts, code, verdict);
    }
    return verdict == 2;
}

void filter_free(struct filter *filter) {
    int_map_free(&filter->verdicts);
}
