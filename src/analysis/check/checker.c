#include "analysis/check/state.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "engine/translate/backend.h"

#include <fnmatch.h>
#include <signal.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { WATERMARK_INTERVAL_US = 100000 };

static void on_record(struct sink *sink, const struct record *record) {
    struct checker *checker = (struct checker *)sink;
    code_map_record(checker->code, record);
    take_task_record(checker, record);
}

static enum sink_state on_piece(struct sink *sink, const struct piece *piece) {
    (void)sink;
    piece->release(piece->owner);
    return SINK_OPEN;
}

static struct finding *describe(struct checker *checker, const struct thread *thread,
                                const struct check_message *message) {
    struct finding *finding = finding_create(message, checker->code, thread->space, thread->number);
    finding->pid = thread->process->pid;
    finding->tid = thread->tid;
    finding->suppressed_by = suppressions_match(checker->options->suppressions, finding);
    return finding;
}

static uint64_t context_key(const struct thread *thread, const struct check_message *message) {
    return (uint64_t)thread->space << 32 | message->context;
}

static struct finding *add_finding(struct process *process, struct finding *finding) {
    uint64_t count = finding->count;
    struct finding *kept = report_add(process->report, finding);
    count_finding(&process->counts, kept, count, kept->count == count);
    return kept;
}

/* The hardware gives the address, and the instruction the size. */
static uint64_t size_of_fault(const struct check_message *message) {
    struct instruction instruction;
    struct operation *steps = NULL;
    uint64_t size = 1;
    decode_with_accesses(message->instruction, sizeof message->instruction, 0, &instruction, &steps);
    for (size_t i = 0; i < arrlenu(steps); i++)
        size = steps[i].code < OP_ADD ? steps[i].size : size;
    arrfree(steps);
    return size;
}

static uint64_t on_error(struct checker *checker, const struct thread *thread,
                         struct check_message *message) {
    const struct check_options *options = checker->options;
    if ((message->kind == CHECK_READ || message->kind == CHECK_WRITE) && !message->size)
        message->size = size_of_fault(message);
    struct finding *finding = describe(checker, thread, message);
    if (message->kind == CHECK_MISMATCHED_FREE && message->other && !is_sure_mismatch(finding)) {
        finding_destroy(finding);
        return 0;
    }
    finding = add_finding(thread->process, finding);
    int_map_put(&checker->finding_by_context, context_key(thread, message), (uintptr_t)finding);
    if (finding->suppressed_by)
        return 0;
    bool stops =
        options->stopping_error >= 0 && thread->process->counts.contexts >= (uint64_t)options->stopping_error;
    return (options->exits_on_first_error ? (uint64_t)options->error_exit_code + 1 : 0) |
           (stops ? REPLY_STOP_FOR_DEBUGGER : 0);
}

static void on_repeats(struct checker *checker, const struct thread *thread,
                       const struct check_message *message) {
    struct finding *finding =
        (struct finding *)int_map_get(&checker->finding_by_context, context_key(thread, message));
    if (!finding)
        return;
    finding->count += message->count;
    count_finding(&thread->process->counts, finding, message->count, false);
}

static bool on_leak(struct checker *checker, const struct thread *thread,
                    const struct check_message *message) {
    struct finding *leak = describe(checker, thread, message);
    leak->is_error = checker->options->error_leaks & 1 << leak->leak;
    leak->leak_key = ((uint64_t)message->context + 1) * LEAK_KINDS + message->leak;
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

static bool is_sought(uint64_t purpose, uint64_t before, uint64_t now) {
    return purpose == SEARCH_FOR_ADDED     ? now > before
           : purpose == SEARCH_FOR_CHANGED ? now != before
                                           : purpose != SEARCH_FOR_NEW || !before;
}

static void drop_known_leaks(struct process *process, uint64_t purpose) {
    struct int_map before = process->leaked;
    struct finding **found = process->leaks;
    process->leaked = (struct int_map){0};
    process->leaks = NULL;
    for (size_t i = 0; i < arrlenu(found); i++) {
        uint64_t now = 1 + found[i]->size + found[i]->indirect_bytes;
        int_map_put(&process->leaked, found[i]->leak_key, now);
        if (is_sought(purpose, int_map_get(&before, found[i]->leak_key), now))
            arrput(process->leaks, found[i]);
        else
            finding_destroy(found[i]);
    }
    int_map_free(&before);
    arrfree(found);
}

/* The largest comes last, where a terminal still shows it. Children with nothing to show stay quiet. */
static void on_leaks_end(struct checker *checker, struct process *process,
                         const struct check_message *message) {
    struct report *report = process->report;
    drop_known_leaks(process, message->other);
    size_t count = arrlenu(process->leaks);
    bool at_exit = message->other == SEARCH_AT_EXIT,
         summarises = !at_exit || report->pid == process->pid || checker->options->is_valgrind;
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
        add_finding(process, process->leaks[i]);
    }
    arrfree(process->leaks);
    if (summarises)
        text_leak_summary(report, process->pid, &message->totals);
}

/* A child that is merely told to stop is no news. */
static void on_fatal_signal(struct checker *checker, const struct thread *thread,
                            const struct check_message *message) {
    const struct check_options *options = checker->options;
    struct report *report = thread->process->report;
    int signal = (int)(message->size % 128);
    bool is_crash = message->other || (signal == SIGABRT && !options->is_valgrind);
    struct frame *stack = code_map_stack(checker->code, thread->space, &message->stack);
    char *text = format_text("Process terminating with default action of signal %d (SIG%s)", signal,
                             sigabbrev_np(signal) ? sigabbrev_np(signal) : "RT");
    if (is_crash || (!options->quiet && (options->is_valgrind || report->pid == thread->process->pid)))
        text_remark(report, thread->process->pid, text, stack);
    if (is_crash || report->pid == thread->process->pid)
        xml_fatal_signal(report, thread->number, signal, stack);
    free(text);
    arrfree(stack);
}

static bool is_unsound(const struct checker *checker) {
    bool unsound = !checker->coverages;
    for (size_t i = 0; i < arrlenu(checker->coverages); i++) {
        const struct coverage *each = checker->coverages[i];
        unsound |= each->has_failed ||
                   (each->pid == checker->coverages[0]->pid && !each->is_checked && !each->is_skipped);
    }
    return unsound;
}

static uint64_t on_end(struct checker *checker, struct process *process, bool is_early) {
    const struct check_options *options = checker->options;
    bool is_first = process == checker->processes[0];
    if (process->coverage && is_early)
        coverage_explain(process->coverage, format_text("it was ended at its first error"));
    else if (process->coverage)
        process->coverage->is_searched = options->settings.finds_leaks && process->coverage->is_checked;
    if (options->is_valgrind && process->report)
        text_error_summary(process->report, process->pid, process->counts);
    conclude_process(checker, process);
    if (!options->is_valgrind || !options->error_exit_code)
        return 0;
    return is_first && is_unsound(checker) ? RUNTIME_FAILURE + 1
           : process->counts.errors        ? (uint64_t)options->error_exit_code + 1
                                           : 0;
}

static bool matches_any(const char *patterns, const char *text) {
    char *copy = format_text("%s", patterns ?: ""), *rest = patterns ? copy : NULL;
    bool matches = false;
    for (const char *pattern; (pattern = strsep(&rest, ","));)
        matches |= fnmatch(pattern, text, 0) == 0;
    free(copy);
    return matches;
}

static bool is_skipped(const struct check_options *options, const struct check_message *message) {
    const char *text = message->text, *end = text + sizeof message->text;
    bool skipped = matches_any(options->skipped_children, text);
    for (uint64_t i = 0; i < message->count && (text += strlen(text) + 1) < end; i++)
        skipped |= matches_any(options->skipping_arguments, text);
    return skipped;
}

static void on_departure(struct process *process, const struct check_message *message) {
    coverage_destroy(process->departure);
    process->departure = NULL;
    if (message->kind == CHECK_RETURN)
        return;
    process->departure = coverage_create(process->pid, message->text);
    process->departure->is_skipped = message->other;
    coverage_give_up(process->departure,
                     format_text(message->other ? "--trace-children leaves it out" : "it cannot be traced"));
}

/* Takes the reason over. */
static void on_unchecked(struct process *process, char *reason, bool is_failure) {
    say("process %u: %s", process->pid, reason);
    if (!process->coverage)
        return free(reason);
    process->coverage->has_failed |= is_failure;
    coverage_give_up(process->coverage, reason);
}

static void on_unfollowed(struct checker *checker, const struct thread *thread,
                          const struct check_message *message) {
    struct frame *stack = code_map_stack(checker->code, thread->space, &message->stack);
    on_unchecked(thread->process,
                 format_text("its blocks from %s are not checked; build it with the C library's malloc",
                             stack ? stack->function : "another allocator"),
                 false);
    arrfree(stack);
}

static void on_debugger(const struct process *process, const struct check_message *message) {
    if (message->other)
        say("process %u has stopped; attach with gdb -ex 'target remote %s'", process->pid, message->text);
    else
        say("process %u cannot make %s for gdb, and goes on; set TMPDIR to a folder that it can write",
            process->pid, message->text);
}

static void on_print(struct checker *checker, const struct thread *thread, struct check_message *message) {
    struct frame *stack = code_map_stack(checker->code, thread->space, &message->stack);
    xml_from_program(thread->process->report, thread->number, message->text, stack);
    text_from_program(thread->process->report, thread->process->pid, message->text, stack);
    arrfree(stack);
}

static uint64_t on_report(struct checker *checker, const struct thread *thread,
                          struct check_message *message) {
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
        return checker->options->stopping_error >= 0 && (message->other || message->size == SIGABRT)
                   ? REPLY_STOP_FOR_DEBUGGER
                   : 0;
    case CHECK_DEBUGGER:
        on_debugger(thread->process, message);
        return 0;
    case CHECK_NOTICE:
        say("process %u: %s", thread->process->pid, message->text);
        return 0;
    case CHECK_PRINT:
        on_print(checker, thread, message);
        return 0;
    case CHECK_COUNT_ERRORS:
        return thread->process->counts.errors;
    default:
        return on_error(checker, thread, message);
    }
}

uint64_t checker_receive(struct checker *checker, uint32_t number, struct check_message *message) {
    const struct thread *thread = number < arrlenu(checker->threads) ? &checker->threads[number] : NULL;
    if (!thread || !thread->process || !check_message_clean(message))
        return 0;
    switch (message->kind) {
    case CHECK_END:
        return on_end(checker, thread->process, message->other);
    case CHECK_EXEC:
        return is_skipped(checker->options, message);
    case CHECK_DEPARTURE:
    case CHECK_RETURN:
        on_departure(thread->process, message);
        return 0;
    case CHECK_NO_MALLOC:
        on_unchecked(thread->process,
                     format_text("no malloc was found by name, so its heap was not checked; keep its "
                                 "symbols, or link it dynamically"),
                     false);
        return 0;
    case CHECK_UNFOLLOWED:
        on_unfollowed(checker, thread, message);
        return 0;
    case CHECK_FAILURE:
        on_unchecked(thread->process, format_text("%s, so errors may be missed", message->text), true);
        return 0;
    default:
        return thread->process->report ? on_report(checker, thread, message) : 0;
    }
}

struct checker *checker_create(const struct check_options *options) {
    struct checker *checker = allocate(1, sizeof *checker);
    checker->sink =
        (struct sink){.record = on_record, .piece = on_piece, .watermark_interval_us = WATERMARK_INTERVAL_US};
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
    struct check_results results = {.reports = checker->reports,
                                    .coverages = checker->coverages,
                                    .totals = checker->totals,
                                    .is_unsound = is_unsound(checker),
                                    .finds_leaks = checker->options->settings.finds_leaks};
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
        int_map_free(&process->leaked);
        coverage_destroy(process->departure);
        free(process);
    }
    for (size_t i = 0; i < arrlenu(checker->coverages); i++)
        coverage_destroy(checker->coverages[i]);
    arrfree(checker->coverages);
    free(checker->next_program);
    arrfree(checker->reports);
    arrfree(checker->processes);
    arrfree(checker->threads);
    int_map_free(&checker->live_by_pid);
    int_map_free(&checker->finding_by_context);
    code_map_destroy(checker->code);
    free(checker);
}
