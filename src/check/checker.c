#include "check/checker.h"

#include "base/memory.h"
#include "cli/terminal.h"
#include "x86/instruction.h"

#include <fnmatch.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct process {
    uint32_t pid, threads;
    struct report *report;  /* NULL while it is silent */
    struct finding **leaks; /* stb_ds array: of the search under way */
};

struct thread {
    struct process *process;
    uint32_t space, tid, number;
};

struct checker {
    struct sink sink;
    const struct check_options *options;
    struct code_map *code;
    struct report **reports;    /* stb_ds array */
    struct process **processes; /* stb_ds array */
    struct thread *threads;     /* stb_ds array, by number */
    struct int_map live_by_pid, finding_by_context;
    struct check_totals totals;
    bool has_failed;
    struct error failure;
};

static struct report *report_for(struct checker *checker, uint32_t pid, uint32_t parent_pid) {
    if (checker->reports && !reports_are_separate(checker->options))
        return checker->reports[0];
    struct error error;
    unsigned sequence = (unsigned)arrlenu(checker->reports) + 1;
    struct report *report = report_open(checker->options, pid, parent_pid, sequence, &error);
    if (report)
        arrput(checker->reports, report);
    else if (!checker->has_failed)
        checker->failure = error;
    checker->has_failed |= !report;
    return report;
}

static struct process *process_for(struct checker *checker, const struct record_thread *thread) {
    struct process *process = (struct process *)int_map_get(&checker->live_by_pid, thread->pid);
    if (process && process->pid)
        return process;
    const struct process *parent =
        thread->creator < arrlenu(checker->threads) ? checker->threads[thread->creator].process : NULL;
    process = allocate(1, sizeof *process);
    process->pid = thread->pid;
    if (!parent || !checker->options->silent_after_fork)
        process->report = report_for(checker, thread->pid, parent ? parent->pid : (uint32_t)getpid());
    arrput(checker->processes, process);
    int_map_put(&checker->live_by_pid, thread->pid, (uintptr_t)process);
    return process;
}

static void start_thread(struct checker *checker, const struct record_thread *record) {
    struct process *process = process_for(checker, record);
    if (record->continues) {
        process->threads = 0;
        if (!process->report)
            process->report = report_for(checker, record->pid, 0);
    }
    while (arrlenu(checker->threads) <= record->thread)
        arrput(checker->threads, (struct thread){0});
    checker->threads[record->thread] =
        (struct thread){process, record->space, record->tid, ++process->threads};
}

static void close_report(struct checker *checker, struct report *report) {
    struct error error;
    if (!report_close(report, &error) && !checker->has_failed) {
        checker->failure = error;
        checker->has_failed = true;
    }
}

static void end_process(struct checker *checker, uint32_t pid) {
    struct process *process = (struct process *)int_map_get(&checker->live_by_pid, pid);
    if (!process)
        return;
    process->pid = 0; /* the number may be used again */
    if (process->report && reports_are_separate(checker->options))
        close_report(checker, process->report);
}

static void on_record(struct sink *sink, const struct record *record) {
    struct checker *checker = (struct checker *)sink;
    code_map_record(checker->code, record);
    if (record->kind == RECORD_THREAD_START)
        start_thread(checker, &record->thread);
    else if (record->kind == RECORD_PROCESS_END)
        end_process(checker, record->process_end.pid);
}

static enum sink_state on_piece(struct sink *sink, const struct piece *piece) {
    (void)sink;
    piece->release(piece->owner);
    return SINK_OPEN;
}

static struct finding *describe(struct checker *checker, const struct thread *thread,
                                const struct check_message *message) {
    struct finding *finding = finding_create(message, checker->code, thread->space);
    finding->pid = thread->process->pid;
    finding->tid = thread->tid;
    finding->thread = thread->number;
    finding->suppressed_by = suppressions_match(checker->options->suppressions, finding);
    return finding;
}

static uint64_t context_key(const struct thread *thread, const struct check_message *message) {
    return (uint64_t)thread->space << 32 | message->context;
}

static uint64_t on_error(struct checker *checker, const struct thread *thread,
                         const struct check_message *message) {
    const struct check_options *options = checker->options;
    struct finding *finding = report_add(thread->process->report, describe(checker, thread, message));
    int_map_put(&checker->finding_by_context, context_key(thread, message), (uintptr_t)finding);
    return options->exits_on_first_error && !finding->suppressed_by ? (uint64_t)options->error_exit_code + 1
                                                                    : 0;
}

static void on_repeats(struct checker *checker, const struct thread *thread,
                       const struct check_message *message) {
    struct finding *finding =
        (struct finding *)int_map_get(&checker->finding_by_context, context_key(thread, message));
    if (finding)
        finding->count += message->count;
}

static bool on_leak(struct checker *checker, const struct thread *thread,
                    const struct check_message *message) {
    struct finding *leak = describe(checker, thread, message);
    leak->is_error = checker->options->error_leaks & 1 << leak->leak;
    arrput(thread->process->leaks, leak);
    return leak->suppressed_by;
}

static int compare_leaks(const void *left, const void *right) {
    const struct finding *one = *(struct finding *const *)left, *other = *(struct finding *const *)right;
    uint64_t one_size = one->size + one->indirect_bytes, other_size = other->size + other->indirect_bytes;
    return (one_size > other_size) - (one_size < other_size);
}

static void add_amount(struct check_amount *sum, struct check_amount more) {
    sum->bytes += more.bytes;
    sum->blocks += more.blocks;
}

static void add_totals(struct check_totals *sum, const struct check_totals *more) {
    for (size_t kind = 0; kind < LEAK_KINDS; kind++)
        add_amount(&sum->leaks[kind], more->leaks[kind]);
    add_amount(&sum->suppressed, more->suppressed);
    add_amount(&sum->allocated, more->allocated);
    sum->frees += more->frees;
}

/* The largest comes last, where a terminal still shows it. Children with nothing to show stay quiet. */
static void on_leaks_end(struct checker *checker, struct process *process,
                         const struct check_message *message) {
    struct report *report = process->report;
    size_t count = arrlenu(process->leaks);
    bool at_exit = message->other, summarises = !at_exit || report->pid == process->pid;
    for (size_t i = 0; i < count; i++)
        summarises |= !process->leaks[i]->suppressed_by;
    if (at_exit)
        add_totals(&checker->totals, &message->totals);
    if (at_exit && summarises)
        text_heap_summary(report, process->pid, &message->totals);
    if (count)
        qsort(process->leaks, count, sizeof *process->leaks, compare_leaks);
    for (size_t i = 0; i < count; i++) {
        finding_number_leak(process->leaks[i], i + 1, count);
        report_add(report, process->leaks[i]);
    }
    arrfree(process->leaks);
    if (summarises)
        text_leak_summary(report, process->pid, &message->totals);
}

/* The hardware gives the address, and the instruction the size. */
static void report_fault(struct checker *checker, const struct thread *thread,
                         struct check_message *message) {
    struct instruction instruction;
    struct step *steps = NULL;
    x86_decode((const uint8_t *)message->text, INSTRUCTION_LENGTH_LIMIT, 0, &instruction, &steps);
    message->kind = message->other ? CHECK_WRITE : CHECK_READ;
    message->size = 1;
    for (size_t i = 0; i < arrlenu(steps); i++)
        message->size = steps[i].operation < OP_ADD ? steps[i].size : message->size;
    arrfree(steps);
    report_add(thread->process->report, describe(checker, thread, message));
}

static void on_fatal_signal(struct checker *checker, const struct thread *thread,
                            struct check_message *message) {
    int signal = (int)(message->size % 128);
    if (message->count)
        report_fault(checker, thread, message);
    struct frame *stack = code_map_stack(checker->code, thread->space, &message->stack);
    char *text = format_text("Process terminating with default action of signal %d (SIG%s)", signal,
                             sigabbrev_np(signal) ? sigabbrev_np(signal) : "RT");
    if (!checker->options->quiet || message->count)
        text_remark(thread->process->report, thread->process->pid, text, stack);
    xml_fatal_signal(thread->process->report, thread->number, signal, stack);
    free(text);
    arrfree(stack);
}

static bool is_skipped(const struct check_options *options, const char *path) {
    char *patterns = format_text("%s", options->skipped_children), *rest = patterns;
    bool skipped = false;
    for (const char *pattern; (pattern = strsep(&rest, ","));)
        skipped |= fnmatch(pattern, path, 0) == 0;
    free(patterns);
    return skipped;
}

uint64_t checker_receive(struct checker *checker, uint32_t number, struct check_message *message) {
    const struct thread *thread = number < arrlenu(checker->threads) ? &checker->threads[number] : NULL;
    if (!thread || !thread->process || !check_message_clean(message))
        return 0;
    if (message->kind == CHECK_EXEC)
        return checker->options->skipped_children && is_skipped(checker->options, message->text);
    if (!thread->process->report)
        return 0;
    switch (message->kind) {
    case CHECK_REPEATS:
        on_repeats(checker, thread, message);
        return 0;
    case CHECK_LEAK:
        return on_leak(checker, thread, message);
    case CHECK_LEAKS_END:
        on_leaks_end(checker, thread->process, message);
        return 0;
    case CHECK_FATAL_SIGNAL:
        on_fatal_signal(checker, thread, message);
        return 0;
    case CHECK_NOTICE:
        say("process %u: %s", thread->process->pid, message->text);
        return 0;
    case CHECK_COUNT_ERRORS:
        return report_counts(thread->process->report).errors;
    default:
        return on_error(checker, thread, message);
    }
}

struct checker *checker_create(const struct check_options *options) {
    struct checker *checker = allocate(1, sizeof *checker);
    checker->sink = (struct sink){.record = on_record, .piece = on_piece, .watermark_interval_us = 1000000};
    checker->options = options;
    checker->code = code_map_create(&options->naming);
    return checker;
}

struct sink *checker_sink(struct checker *checker) {
    return &checker->sink;
}

bool checker_finish(struct checker *checker, struct error *error) {
    const char *warning = NULL;
    for (size_t i = 0; (warning = code_map_warning(checker->code, i)); i++)
        say("%s", warning);
    for (size_t i = 0; i < arrlenu(checker->reports); i++)
        close_report(checker, checker->reports[i]);
    *error = checker->failure;
    return !checker->has_failed;
}

struct check_results checker_results(const struct checker *checker) {
    struct check_results results = {.reports = checker->reports, .totals = checker->totals};
    for (size_t i = 0; i < arrlenu(checker->reports); i++) {
        struct error_counts counts = report_counts(checker->reports[i]);
        results.counts.errors += counts.errors;
        results.counts.contexts += counts.contexts;
        results.counts.suppressed += counts.suppressed;
        results.counts.suppressed_contexts += counts.suppressed_contexts;
    }
    return results;
}

void checker_destroy(struct checker *checker) {
    for (size_t i = 0; i < arrlenu(checker->reports); i++)
        report_destroy(checker->reports[i]);
    for (size_t i = 0; i < arrlenu(checker->processes); i++) {
        struct process *process = checker->processes[i];
        for (size_t leak = 0; leak < arrlenu(process->leaks); leak++)
            finding_destroy(process->leaks[leak]);
        arrfree(process->leaks);
        free(process);
    }
    arrfree(checker->reports);
    arrfree(checker->processes);
    arrfree(checker->threads);
    int_map_free(&checker->live_by_pid);
    int_map_free(&checker->finding_by_context);
    code_map_destroy(checker->code);
    free(checker);
}
