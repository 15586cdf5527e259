/* memtick export: writes a trace in another tool's format. */
#include "cli/commands.h"

#include "api/open.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "cli/filter.h"
#include "cli/reading.h"
#include "memtick/batches.h"
#include "names/names.h"
#include "output/export/exporter.h"
#include "output/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPTION_FORMAT = 256, OPTION_MODULE };

static const struct format {
    const char *name;
    const struct exporter *exporter; /* NULL for callgrind, which is the simulator's */
    bool needs_code;   /* so it is binary, takes no filter on addresses, and cannot come from text */
    bool is_whole_run; /* not a list of accesses */
} formats[] = {
    {"bolt", &bolt_exporter, .is_whole_run = true},
    {"callgrind", NULL, .is_whole_run = true},
    {"champsim", &champsim_exporter, .needs_code = true},
    {"dinero", &dinero_exporter, .needs_code = false},
    {"drmemtrace", &drmemtrace_exporter, .needs_code = true},
    {"perfetto", &perfetto_exporter, .is_whole_run = true},
    {"ramulator", &ramulator_exporter, .needs_code = false},
    {"ramulator2", &ramulator2_exporter, .needs_code = false},
};

struct destination {
    struct export export;
    struct output output;
    char *path;
};

struct job {
    const char *path, *target, *module;
    const struct format *format;
    bool is_split;
    struct filter filter;
    struct memtick_summary clock;
    struct names *names;               /* NULL unless needed */
    struct destination **destinations; /* an stb array: by thread if split, else one */
    uint32_t first_thread;
    bool has_many_threads;
    uint64_t extra_records;
    struct error error;
};

static const struct argp_option options[] = {
    {"format", OPTION_FORMAT, "NAME", 0,
     "bolt, callgrind, champsim, dinero, drmemtrace, perfetto, ramulator or ramulator2", 0},
    {"output", 'o', "OUT", 0, "a file, - for stdout, or a folder (ending in /) for a file per thread", 0},
    {"module", OPTION_MODULE, "NAME", 0, "bolt: the file to profile, if not the first program; * and ? match",
     0},
    {0},
};

static const struct format *parse_format(const char *name, struct argp_state *state) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    argp_error(state, "--format takes %s; `memtick dump` has others", options[0].doc);
    return NULL;
}

static const char *misuse(struct job *job) {
    struct stat status;
    if (!job->path || !job->format || !job->target || !*job->target)
        return "give --format=NAME, -o OUT and one trace file";
    job->is_split =
        strchr(job->target, 0)[-1] == '/' || (stat(job->target, &status) == 0 && S_ISDIR(status.st_mode));
    if (is_same_file(job->path, job->target))
        return "-o would replace the trace; name another file";
    if (job->module && job->format->exporter != &bolt_exporter)
        return "--module goes with --format=bolt";
    if (job->format->is_whole_run && (job->is_split || job->filter.function))
        return "this format is one file about the whole run, so it takes neither a folder nor --function";
    if ((job->format->is_whole_run || job->format->needs_code) && job->filter.options.to_address)
        return "--addr does not go with this format";
    if (!job->format->exporter && (job->filter.from_tsc || job->filter.to_tsc || job->filter.has_seconds ||
                                   job->filter.pid || job->filter.options.tid))
        return "callgrind takes no filter; `memtick sim --callgrind=OUT` has -skip_refs and -sim_refs";
    if (job->format->needs_code && strcmp(job->target, "-") == 0 && isatty(STDOUT_FILENO))
        return "this format is binary; send it to a file or a pipe";
    return NULL;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct job *job = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &job->filter;
    else if (key == OPTION_FORMAT)
        job->format = parse_format(value, state);
    else if (key == OPTION_MODULE)
        job->module = value;
    else if (key == 'o')
        job->target = value;
    else if (key == ARGP_KEY_ARG && !job->path)
        job->path = value;
    else if (key == ARGP_KEY_END && misuse(job))
        argp_error(state, "%s", misuse(job));
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "--format=NAME -o OUT FILE",
    .doc = "Write a trace in a simulator's or viewer's format.\v"
           "Example: memtick export --format=champsim -o - ls.mtk | xz > ls.champsim.xz",
    .children = (const struct argp_child[]){{&filter_parser, 0, "Keep only:", 1}, {0}},
};

/* Takes over `path`. */
static bool open_destination(struct job *job, size_t index, char *path) {
    struct destination *destination = allocate(1, sizeof *destination);
    if (!output_open(&destination->output, path, &job->error)) {
        free(destination);
        free(path);
        return false;
    }
    destination->path = path;
    destination->export = (struct export){destination->output.file, &job->clock, job->module,
                                          .state = allocate(1, job->format->exporter->state_size + 1)};
    extend_to(job->destinations, index);
    job->destinations[index] = destination;
    return true;
}

static struct destination *destination_at(const struct job *job, size_t index) {
    return index < arrlenu(job->destinations) ? job->destinations[index] : NULL;
}

static bool close_destination(struct job *job, size_t index, bool keeps) {
    struct destination *destination = destination_at(job, index);
    if (!destination)
        return keeps;
    if (job->format->exporter->finish)
        job->format->exporter->finish(&destination->export);
    if (keeps && *destination->export.failure.text)
        keeps = fail(&job->error, "%s", destination->export.failure.text);
    keeps = keeps && output_commit(&destination->output, &job->error);
    output_abandon(&destination->output);
    job->extra_records += destination->export.extra_records;
    job->destinations[index] = NULL;
    free(destination->export.state);
    free(destination->path);
    free(destination);
    return keeps;
}

static bool deliver(struct job *job, const struct memtick_item *item) {
    const struct memtick_thread *thread = item->thread;
    if (thread) {
        job->first_thread = job->first_thread ? job->first_thread : thread->tid;
        job->has_many_threads |= thread->tid != job->first_thread;
    }
    if (job->is_split && !thread)
        return item->record->kind != MEMTICK_THREAD_END || close_destination(job, item->record->thread, true);
    size_t index = job->is_split ? thread->number : 0;
    if (job->is_split && !destination_at(job, index) &&
        !open_destination(job, index,
                          format_text("%s/%s.%u.%u.%04u.trace", job->target, job->format->name, thread->pid,
                                      thread->tid, thread->number)))
        return false;
    struct destination *destination = job->destinations[index];
    job->format->exporter->take(&destination->export, item);
    return !ferror_unlocked(destination->output.file) || close_destination(job, index, true);
}

static bool deliver_accesses(struct job *job, const struct memtick_item *item) {
    struct memtick_item run = {.thread = item->thread};
    for (size_t i = 0; i <= item->access_count; i++) {
        const struct memtick_access *access = &item->accesses[i];
        if (i < item->access_count && filter_passes_time(&job->filter, access->tsc) &&
            filter_passes_code(&job->filter, job->names, item->thread->space, access->pc)) {
            run.accesses = run.access_count++ ? run.accesses : access;
        } else if (run.access_count) {
            if (!deliver(job, &run))
                return false;
            run.access_count = 0;
        }
    }
    return true;
}

static bool take_item(struct job *job, const struct memtick_item *item) {
    if (item->record)
        return deliver(job, item);
    if (!filter_passes_thread(&job->filter, item->thread->pid, item->thread->tid))
        return true;
    if (item->access_count)
        return deliver_accesses(job, item);
    uint64_t tsc = item->batch ? item->batch->begin_tsc : item->event->tsc;
    return !filter_passes_time(&job->filter, tsc) || job->filter.function || deliver(job, item);
}

static bool open_target(struct job *job) {
    if (!job->is_split)
        return open_destination(job, 0, format_text("%s", job->target));
    struct rlimit files; /* each living thread has one open */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return mkdir(job->target, 0777) == 0 || errno == EEXIST ||
           fail(&job->error, "cannot make %s: %s; choose another place for it", job->target, strerror(errno));
}

static bool export_all(struct job *job, struct memtick_reader *reader) {
    bool is_sound = open_target(job);
    for (const struct memtick_item *item; is_sound && (item = memtick_next(reader)); show_reading(reader))
        is_sound = take_item(job, item);
    is_sound = is_sound && report_reading(reader);
    for (size_t i = 0; i < arrlenu(job->destinations); i++)
        is_sound = close_destination(job, i, is_sound);
    if (*job->error.text)
        say("%s", job->error.text);
    return is_sound;
}

static void advise(const struct job *job) {
    if (job->extra_records)
        say("%s records repeat a string or vector instruction, to hold all its accesses",
            grouped(job->extra_records).text);
    if (job->has_many_threads && !job->is_split && job->format->needs_code)
        say("several threads are interleaved in one file; `-o FOLDER/` writes one for each");
}

int command_export(int argc, char **argv) {
    struct job job = {0};
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    if (!job.format->exporter)
        return export_callgrind(job.path, job.target);
    job.clock = read_ahead(job.path);
    if (!filter_prepare(&job.filter, &job.clock))
        return EXIT_BAD_USAGE;
    struct memtick_options wanted = job.filter.options;
    wanted.detail = job.format->exporter->detail;
    wanted.flags |= MEMTICK_MERGE_ELEMENTS | (job.filter.function ? MEMTICK_WITH_NAMES : 0U);
    struct memtick_reader *reader = open_or_exit(job.path, &wanted);
    bool lacks_code =
        job.clock.flags & MEMTICK_RUN_IMPORTED && (job.format->needs_code || job.format->is_whole_run);
    if (lacks_code)
        say("%s needs the code and the clock, which text lacks; export a trace from `memtick record`",
            job.format->name);
    job.names = reader_names(reader);
    bool exported = !lacks_code && export_all(&job, reader);
    if (exported)
        advise(&job);
    memtick_close(reader);
    filter_free(&job.filter);
    arrfree(job.destinations);
    return exported ? 0 : EXIT_BAD_FILE;
}
