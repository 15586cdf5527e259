/* memtick info: says what a trace holds. */
#include "cli/commands.h"

#include "analysis/stats/statistics.h"
#include "base/terminal.h"
#include "cli/reading.h"
#include "output/event_text.h"
#include "output/file.h"

#include <argp.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

enum { OPTION_JSON = 256, OPTION_ALL };
enum { ROWS_SHOWN = 8 };

struct request {
    const char *path, *json;
    size_t rows;
};

static const struct argp_option options[] = {
    {"json", OPTION_JSON, "OUT", 0, "also write everything as JSON to OUT; - prints it in place of the text",
     0},
    {"all", OPTION_ALL, NULL, 0, "list every process, module, gap and system call", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &request->path;
    else if (key == OPTION_JSON)
        request->json = value;
    else if (key == OPTION_ALL)
        request->rows = SIZE_MAX;
    else if (key == ARGP_KEY_END && is_same_file(request->json, request->path))
        argp_error(state, "--json would replace the trace; name another file");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .doc = "Say what a trace holds, and how its run ended.\vExample: memtick info --json=ls.json ls.mtk",
    .children = (const struct argp_child[]){{.argp = &trace_operand_parser}, {0}},
};

static double in_seconds(const struct memtick_summary *summary, uint64_t ticks) {
    return summary->ticks_per_second > 0 ? (double)ticks / summary->ticks_per_second : 0;
}

static const char *time_mode(const struct memtick_summary *summary) {
    if (summary->flags & MEMTICK_RUN_IMPORTED)
        return "imported";
    return summary->flags & MEMTICK_RUN_EXACT_TIME ? "exact" : "interpolated";
}

static void print_run(const struct statistics *statistics, const struct memtick_summary *summary) {
    printf("Command       ");
    for (size_t i = 0; i < arrlenu(statistics->arguments); i++) {
        putchar(' ');
        put_safe(stdout, statistics->arguments[i]);
    }
    char date[32] = "";
    struct tm local;
    if (summary->realtime_ns && localtime_r(&(time_t){(time_t)(summary->realtime_ns / 1000000000)}, &local))
        strftime(date, sizeof date, "%F %T, ", &local);
    printf("\nRecorded       %s%.3f s, %s times", date,
           in_seconds(summary, summary->last_tsc - summary->first_tsc), time_mode(summary));
    printf("\nTrace          %s%s%s\n", summary->complete ? "complete" : "INCOMPLETE",
           summary->flags & MEMTICK_RUN_WINDOWED || summary->capped || summary->tail_only
               ? ", of part of the run"
               : "",
           summary->flags & MEMTICK_RUN_NO_ACCESSES ? ", events only" : "");
}

static void print_totals(const struct statistics *statistics, const struct memtick_summary *summary) {
    uint64_t accesses = statistics->counts.reads + statistics->counts.writes;
    printf("Size           %s", in_bytes(summary->bytes_in_all).text);
    if (accesses)
        printf(", %.2f bytes an access", (double)summary->bytes_in_all / (double)accesses);
    printf("\nInstructions   %s\n", grouped(statistics->counts.instructions).text);
    printf("Reads          %s\n", grouped(statistics->counts.reads).text);
    printf("Writes         %s\n", grouped(statistics->counts.writes).text);
    printf("Threads        %s\n", grouped(arrlenu(statistics->threads)).text);
    printf("Signals        %s handled\n", grouped(statistics->events.signals).text);
    printf("Translated     %s blocks during the run\n", grouped(statistics->blocks_translated).text);
    printf("Waited         %.3f s for memtick, over all threads\n",
           in_seconds(summary, statistics->events.stalled_ticks));
}

/* Prints a list's heading, and returns how many of its rows to show. */
static size_t begin_list(const char *title, size_t count, size_t rows) {
    if (count > rows)
        printf("\n%s (%zu of %s; --all lists them)\n", title, rows, grouped(count).text);
    else if (count)
        printf("\n%s (%s)\n", title, grouped(count).text);
    return count < rows ? count : rows;
}

static struct words ending_of(const struct statistics_process *process) {
    return process->has_ended ? describe_ending(process->wait_status) : (struct words){"had not ended"};
}

static void print_line_ending_with(const char *text) {
    put_safe(stdout, text ? text : "");
    putchar('\n');
}

static void print_lists(const struct statistics *statistics, size_t rows) {
    for (size_t i = 0, shown = begin_list("Processes", arrlenu(statistics->processes), rows); i < shown;
         i++) {
        const struct statistics_process *process = &statistics->processes[i];
        printf("  %7u  %-22s %15s accesses  ", process->pid, ending_of(process).text,
               grouped(process->counts.reads + process->counts.writes).text);
        print_line_ending_with(process->program);
    }
    for (size_t i = 0, shown = begin_list("Gaps", arrlenu(statistics->gaps), rows); i < shown; i++) {
        printf("  %7u  ", statistics->gaps[i].pid);
        print_line_ending_with(statistics->gaps[i].reason);
    }
    for (size_t i = 0, shown = begin_list("Modules", shlenu(statistics->modules), rows); i < shown; i++) {
        printf("  ");
        print_line_ending_with(statistics->modules[i].key);
    }
}

struct syscall_row {
    uint64_t number, calls;
};

static int most_called_first(const void *one, const void *other) {
    const struct syscall_row *a = one, *b = other;
    return a->calls != b->calls ? (a->calls < b->calls) - (a->calls > b->calls)
                                : (int)a->number - (int)b->number;
}

static size_t rank_syscalls(const struct statistics *statistics, struct syscall_row *ranked) {
    size_t count = 0;
    for (uint64_t number = 0; number < SYSCALL_NUMBER_LIMIT; number++)
        if (statistics->events.syscalls[number])
            ranked[count++] = (struct syscall_row){number, statistics->events.syscalls[number]};
    qsort(ranked, count, sizeof *ranked, most_called_first);
    return count;
}

static struct words row_name(const struct memtick_summary *summary, const struct syscall_row *row) {
    return row->number == SYSCALL_NUMBER_LIMIT - 1 ? (struct words){"other"}
                                                   : syscall_name(summary->machine, row->number);
}

static void print_statistics(const struct statistics *statistics, const struct memtick_summary *summary,
                             size_t rows) {
    print_run(statistics, summary);
    print_totals(statistics, summary);
    print_lists(statistics, rows);
    struct syscall_row ranked[SYSCALL_NUMBER_LIMIT];
    for (size_t i = 0, shown = begin_list("System calls", rank_syscalls(statistics, ranked), rows); i < shown;
         i++)
        printf("  %11s  %s\n", grouped(ranked[i].calls).text, row_name(summary, &ranked[i]).text);
    puts("\n`memtick dump FILE` lists the accesses, and `memtick sim FILE` simulates caches on them.");
}

static json_t *with_counts(json_t *object, const struct counts *counts) {
    json_object_set_new(object, "instructions", json_count(counts->instructions));
    json_object_set_new(object, "reads", json_count(counts->reads));
    json_object_set_new(object, "writes", json_count(counts->writes));
    return object;
}

static json_t *process_json(const struct statistics_process *process) {
    int status = process->wait_status;
    return with_counts(
        json_pack(
            "{sI so sI sb so so}", "pid", (json_int_t)process->pid, "program", json_text(process->program),
            "threads", (json_int_t)process->thread_count, "ended", process->has_ended, "exit_code",
            status != -1 && WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null(), "signal",
            status != -1 && WIFSIGNALED(status) ? json_integer(WTERMSIG(status)) : json_null()),
        &process->counts);
}

static json_t *add_list(json_t *object, const char *key) {
    json_t *list = json_array();
    json_object_set_new(object, key, list);
    return list;
}

static void add_lists(json_t *object, const struct statistics *statistics) {
    json_t *list = add_list(object, "command");
    for (size_t i = 0; i < arrlenu(statistics->arguments); i++)
        json_array_append_new(list, json_text(statistics->arguments[i]));
    list = add_list(object, "process_list");
    for (size_t i = 0; i < arrlenu(statistics->processes); i++)
        json_array_append_new(list, process_json(&statistics->processes[i]));
    list = add_list(object, "thread_list");
    for (size_t i = 0; i < arrlenu(statistics->threads); i++) {
        const struct statistics_thread *thread = &statistics->threads[i];
        json_t *ids = json_pack("{sI sI}", "pid", (json_int_t)thread->pid, "tid", (json_int_t)thread->tid);
        json_array_append_new(list, with_counts(ids, &thread->counts));
    }
    list = add_list(object, "modules");
    for (size_t i = 0; i < shlenu(statistics->modules); i++)
        json_array_append_new(list, json_pack("{so so}", "path", json_text(statistics->modules[i].key),
                                              "loads", json_count(statistics->modules[i].value)));
    list = add_list(object, "gaps");
    for (size_t i = 0; i < arrlenu(statistics->gaps); i++)
        json_array_append_new(list, json_pack("{sI sI so}", "pid", (json_int_t)statistics->gaps[i].pid, "tid",
                                              (json_int_t)statistics->gaps[i].tid, "reason",
                                              json_text(statistics->gaps[i].reason)));
}

static json_t *syscalls_json(const struct statistics *statistics, const struct memtick_summary *summary) {
    struct syscall_row ranked[SYSCALL_NUMBER_LIMIT];
    json_t *syscalls = json_object();
    for (size_t i = 0, count = rank_syscalls(statistics, ranked); i < count; i++)
        json_object_set_new(syscalls, row_name(summary, &ranked[i]).text, json_count(ranked[i].calls));
    return syscalls;
}

static json_t *statistics_json(const struct statistics *statistics, struct memtick_reader *reader) {
    const struct memtick_summary *summary = memtick_summary(reader);
    json_t *object = json_pack("{sb so so so}", "complete", summary->complete, "processes",
                               json_count(arrlenu(statistics->processes)), "threads",
                               json_count(arrlenu(statistics->threads)), "blocks_translated",
                               json_count(statistics->blocks_translated));
    json_object_update_new(
        with_counts(object, &statistics->counts),
        json_pack("{ss sb sb sb so so so so sf sf sf so so so}", "time", time_mode(summary), "windowed",
                  (summary->flags & MEMTICK_RUN_WINDOWED) != 0, "capped", summary->capped, "tail_only",
                  summary->tail_only, "file_bytes", json_count(summary->bytes_in_all), "log_bytes",
                  json_count(summary->log_bytes), "first_tsc", json_count(summary->first_tsc), "last_tsc",
                  json_count(summary->last_tsc), "ticks_per_second", summary->ticks_per_second, "seconds",
                  in_seconds(summary, summary->last_tsc - summary->first_tsc), "stalled_seconds",
                  in_seconds(summary, statistics->events.stalled_ticks), "clamped_stamps",
                  json_count(summary->clamped_stamps), "signals", json_count(statistics->events.signals),
                  "syscalls", syscalls_json(statistics, summary)));
    add_lists(object, statistics);
    json_t *warnings = add_list(object, "warnings");
    const char *warning;
    for (size_t i = 0; (warning = memtick_warning(reader, i)); i++)
        json_array_append_new(warnings, json_text(warning));
    return object;
}

static int refuse(const char *reason) {
    say("%s", reason);
    return EXIT_BAD_FILE;
}

static int present(const struct request *request, const struct statistics *statistics,
                   struct memtick_reader *reader, struct output *json) {
    struct error error;
    if (!report_reading(reader))
        return EXIT_BAD_FILE;
    bool prints_json = json->file == stdout;
    if (request->json && !output_commit_json(json, statistics_json(statistics, reader), &error))
        return refuse(error.text);
    if (!prints_json)
        print_statistics(statistics, memtick_summary(reader), request->rows);
    return flush_stdout() ? 0 : EXIT_BAD_FILE;
}

int command_info(int argc, char **argv) {
    struct request request = {.rows = ROWS_SHOWN};
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &request);
    struct error error;
    struct output json = {0};
    if (request.json && !output_open(&json, request.json, &error))
        return refuse(error.text);
    struct statistics statistics;
    struct memtick_error refusal;
    struct memtick_reader *reader = statistics_take(&statistics, request.path, show_reading, &refusal);
    int code = reader ? present(&request, &statistics, reader, &json) : refuse(refusal.text);
    output_abandon(&json);
    statistics_free(&statistics);
    memtick_close(reader);
    return code;
}
