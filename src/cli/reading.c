#include "cli/reading.h"

#include "api/open.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "names/names.h"

#include <stdlib.h>

enum { CALLS_PER_LOOK = 256 };

static error_t parse_operand(int key, char *value, struct argp_state *state) {
    const char **path = state->input;
    if (key != ARGP_KEY_ARG && key != ARGP_KEY_NO_ARGS)
        return ARGP_ERR_UNKNOWN;
    if (*path || key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name one trace file");
    *path = value;
    return 0;
}

const struct argp trace_operand_parser = {.parser = parse_operand, .args_doc = "FILE"};

struct memtick_reader *open_or_exit(const char *path, const struct memtick_options *options) {
    struct memtick_error error;
    struct memtick_reader *reader = memtick_open(path, options, &error);
    if (!reader) {
        say("%s", error.text);
        exit(EXIT_BAD_FILE);
    }
    return reader;
}

void show_reading(struct memtick_reader *reader) {
    static unsigned calls;
    if (calls++ % CALLS_PER_LOOK)
        return;
    const struct memtick_summary *summary = memtick_summary(reader);
    if (summary->bytes_in_all)
        progress_show("Reading", summary->bytes_read, summary->bytes_in_all);
    else
        progress_show("Log read:", summary->log_bytes, 0);
}

bool report_reading(struct memtick_reader *reader) {
    progress_clear();
    const char *failure = memtick_summary(reader)->failure, *warning;
    if (failure)
        say("%s", failure);
    for (size_t i = 0; !failure && (warning = memtick_warning(reader, i)); i++)
        say("warning: %s", warning);
    return !failure;
}

void report_naming(const struct names *names) {
    const char *warning;
    for (size_t i = 0; (warning = names_warning(names, i)); i++)
        say("warning: %s", warning);
}

struct memtick_summary read_ahead(const char *path) {
    if (!is_trace_file(path))
        return (struct memtick_summary){.flags = MEMTICK_RUN_IMPORTED};
    struct memtick_options options = {.size = sizeof options, .detail = MEMTICK_DETAIL_RECORDS};
    struct memtick_reader *reader = open_or_exit(path, &options);
    while (memtick_next(reader))
        continue;
    struct memtick_summary summary = *memtick_summary(reader);
    summary.failure = NULL;
    memtick_close(reader);
    return summary;
}
