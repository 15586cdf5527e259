/* memtick dump: lists the accesses of a trace. */
#include "cli/commands.h"

#include "api/open.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "cli/filter.h"
#include "cli/reading.h"
#include "names/names.h"
#include "output/event_text.h"
#include "output/export/rows.h"
#include "output/listing.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_FORMAT = 256, OPTION_INSTRUCTIONS, OPTION_EVENTS };
enum format { FORMAT_TEXT, FORMAT_CSV, FORMAT_MEMTRACE, FORMAT_LACKEY };

static const struct {
    const char *name;
    row_writer *write;
} formats[] = {
    [FORMAT_TEXT] = {"text", NULL},
    [FORMAT_CSV] = {"csv", write_csv_row},
    [FORMAT_MEMTRACE] = {"memtrace", write_memtrace_row},
    [FORMAT_LACKEY] = {"lackey", write_lackey_row},
};

struct dump {
    const char *path;
    enum format format;
    bool shows_instructions, shows_events;
    struct filter filter;
    struct memtick_summary clock;
    struct names *names;            /* NULL unless needed */
    struct memtick_access *fetches; /* for Lackey: each thread's latest, until it is printed; an stb array */
    struct listing listing;
    uint32_t machine;
    uint64_t shown;
};

static const struct argp_option options[] = {
    {"format", OPTION_FORMAT, "NAME", 0, "text (the default), csv, memtrace or lackey", 0},
    {"instructions", OPTION_INSTRUCTIONS, NULL, 0, "also list each instruction, as kind i (text and csv)", 0},
    {"events", OPTION_EVENTS, NULL, 0, "also list system calls, signals, allocations and loads (text)", 0},
    {0},
};

static enum format parse_format(const char *name, struct argp_state *state) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            return (enum format)i;
    argp_error(state, "--format takes text, csv, memtrace or lackey; `memtick export` has others");
    return FORMAT_TEXT;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct dump *dump = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &dump->filter, state->child_inputs[1] = &dump->path;
    else if (key == OPTION_FORMAT)
        dump->format = parse_format(value, state);
    else if (key == OPTION_INSTRUCTIONS)
        dump->shows_instructions = true;
    else if (key == OPTION_EVENTS)
        dump->shows_events = true;
    else if (key == ARGP_KEY_END && dump->shows_events && dump->format != FORMAT_TEXT)
        argp_error(state, "--events goes with --format=text");
    else if (key == ARGP_KEY_END && dump->shows_instructions && dump->format == FORMAT_MEMTRACE)
        argp_error(state, "memtrace has no lines for instructions; use another --format");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .doc =
        "List the accesses of a trace, in time order across threads.\v"
        "In text, ~ marks a time that was interpolated, and * an atomic access. `memtick export` writes the "
        "formats of simulators and viewers.\n\n"
        "Example: memtick dump --function='str*' --time=0-5ms ls.mtk",
    .children = (const struct argp_child[]){{&filter_parser, 0, "Keep only:", 1},
                                            {.argp = &trace_operand_parser},
                                            {0}},
};

static void print_event_line(const struct dump *dump, uint64_t tsc, uint32_t tid, const char *text) {
    if (*text && filter_passes_time(&dump->filter, tsc))
        list_event(&dump->listing, tsc, tid, text);
}

static void print_fetch(struct dump *dump, uint32_t thread, bool is_wanted) {
    if (thread >= arrlenu(dump->fetches))
        return;
    if (is_wanted && dump->fetches[thread].size)
        write_lackey_row(stdout, NULL, &dump->fetches[thread]);
    dump->fetches[thread].size = 0;
}

static bool lists_idle_instructions(const struct dump *dump) {
    return dump->shows_instructions || !dump->filter.options.to_address;
}

/* Lackey's lines name no thread, so an instruction is printed only when its accesses can follow it. */
static void print_as_lackey(struct dump *dump, const struct memtick_thread *thread,
                            const struct memtick_access *access) {
    bool is_fetch = access->kind == MEMTICK_FETCH;
    print_fetch(dump, thread->number, !is_fetch || lists_idle_instructions(dump));
    extend_to(dump->fetches, thread->number);
    if (is_fetch)
        dump->fetches[thread->number] = *access;
    else
        write_lackey_row(stdout, thread, access);
}

static void take_accesses(struct dump *dump, const struct memtick_item *item) {
    for (size_t i = 0; i < item->access_count; i++) {
        const struct memtick_access *access = &item->accesses[i];
        if (!filter_passes_time(&dump->filter, access->tsc) ||
            !filter_passes_code(&dump->filter, dump->names, item->thread->space, access->pc))
            continue;
        dump->shown++;
        if (dump->format == FORMAT_TEXT)
            list_access(&dump->listing, item->thread, access);
        else if (dump->format == FORMAT_LACKEY)
            print_as_lackey(dump, item->thread, access);
        else
            formats[dump->format].write(stdout, item->thread, access);
    }
}

static void take_record(struct dump *dump, const struct memtick_record *record) {
    if (record->kind == MEMTICK_THREAD_END)
        print_fetch(dump, record->thread, lists_idle_instructions(dump));
    if (dump->shows_events && (!record->tid || filter_passes_thread(&dump->filter, record->pid, record->tid)))
        print_event_line(dump, record->tsc, record->tid, describe_record(record).text);
}

static void take_item(struct dump *dump, const struct memtick_item *item) {
    if (item->record) {
        dump->machine = item->record->machine;
        take_record(dump, item->record);
        return;
    }
    if (!filter_passes_thread(&dump->filter, item->thread->pid, item->thread->tid))
        return;
    if (item->event && dump->shows_events)
        print_event_line(dump, item->event->tsc, item->thread->tid,
                         describe_event(dump->machine, item->event).text);
    take_accesses(dump, item);
}

static struct memtick_reader *open_filtered(struct dump *dump) {
    struct memtick_options wanted = dump->filter.options;
    if (dump->shows_instructions || dump->format == FORMAT_LACKEY)
        wanted.detail = MEMTICK_DETAIL_INSTRUCTIONS;
    if (dump->format == FORMAT_TEXT || dump->filter.function) {
        wanted.flags |= MEMTICK_WITH_NAMES;
        wanted.tid = 0; /* another thread may have named the generated code that this one runs */
    }
    return open_or_exit(dump->path, &wanted);
}

static bool list(struct dump *dump, struct memtick_reader *reader) {
    bool is_watched = isatty(STDOUT_FILENO);
    if (dump->format == FORMAT_CSV)
        fputs(CSV_HEADER, stdout);
    else if (dump->format == FORMAT_TEXT)
        list_heading(&dump->listing);
    for (const struct memtick_item *item; !ferror_unlocked(stdout) && (item = memtick_next(reader));) {
        take_item(dump, item);
        if (!is_watched)
            show_reading(reader);
    }
    for (uint32_t thread = 0; thread < arrlenu(dump->fetches); thread++)
        print_fetch(dump, thread, lists_idle_instructions(dump));
    if (!flush_stdout() || !report_reading(reader))
        return false;
    if (!dump->shown && dump->filter.function)
        say("no access was made in a function that matches %s; try a pattern such as '*%s*'",
            dump->filter.function, dump->filter.function);
    return true;
}

int command_dump(int argc, char **argv) {
    static char buffer[1 << 16];
    struct dump dump = {0};
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &dump);
    if (dump.format == FORMAT_TEXT || dump.filter.has_seconds)
        dump.clock = read_ahead(dump.path);
    if (!filter_prepare(&dump.filter, &dump.clock))
        return EXIT_BAD_USAGE;
    setvbuf(stdout, buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof buffer);
    struct memtick_reader *reader = open_filtered(&dump);
    dump.names = reader_names(reader);
    dump.listing = (struct listing){.clock = &dump.clock, .names = dump.names};
    bool listed = list(&dump, reader);
    memtick_close(reader);
    listing_free(&dump.listing);
    filter_free(&dump.filter);
    arrfree(dump.fetches);
    return listed ? 0 : EXIT_BAD_FILE;
}
